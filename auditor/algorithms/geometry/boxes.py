"""Searches among axis-aligned boxes.

A box is a row of its low corner followed by its exclusive high corner, and is never empty. Axis 0 is
a group number, one unit wide, so unrelated sets of boxes are searched in one call and never meet.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from auditor.algorithms.arrays import Bools, Ints, offsets
from auditor.algorithms.geometry import routines

Boxes = Ints
Allowed = Callable[[Ints, Ints], NDArray[np.uint8]]

_FAN_OUT = 8
_STEPS_PER_SEARCH = 30


def spatial_order(boxes: Boxes) -> Ints:
    """An order by group in which neighbours lie close. It does not depend on the boxes of other groups."""
    sizes = np.ones((boxes[:, 0].max(initial=0) + 1, boxes.shape[1] // 2), np.int64)
    keys = np.empty(len(boxes), np.int64)
    routines.sort_keys(boxes, sizes, keys, steps=boxes.size)
    return np.argsort(keys, kind="stable")


class BoxIndex:
    """Boxes in spatial order, under a tree of bounds. Say `is_sorted` if they are in that order already."""

    def __init__(self, boxes: Boxes, is_sorted: bool = False) -> None:
        self._order = np.arange(len(boxes)) if is_sorted else spatial_order(boxes)
        self._boxes = boxes if is_sorted else boxes.take(self._order, axis=0)
        sizes = [len(boxes)]
        while sizes[-1] > 1:
            sizes.append(-(-sizes[-1] // _FAN_OUT))
        levels = np.append(0, offsets(np.array(sizes[1:], np.int64)))
        tree = np.empty((levels[-1], boxes.shape[1]), np.int64)
        below = self._boxes
        for start, stop in pairwise(levels[1:]):
            routines.bound_groups(below, tree[start:stop], steps=below.size)
            below = tree[start:stop]
        self._tree = self._boxes, tree, levels[:-1]

    def shared_volume(self, boxes: Boxes) -> Ints:
        """For each box, the summed volume of its intersections with the indexed boxes."""
        volumes = np.zeros(len(boxes), np.int64)
        routines.sum_overlaps(*self._tree, boxes, self._starts(boxes), volumes, steps=_STEPS_PER_SEARCH * len(boxes))
        return volumes

    def partners(self) -> tuple[Ints, Ints]:
        """The indexed boxes that overlap another, and one such other for each."""
        found = np.empty(len(self._boxes), np.int64)
        routines.find_partners(*self._tree, self._starts(self._boxes), found, steps=_STEPS_PER_SEARCH * len(found))
        return self._order[found >= 0], self._order[found[found >= 0]]

    def holes(self, boxes: Boxes, most_cuts: int = 1 << 62) -> Boxes:
        """For each box, one part that no indexed box covers, or a row of zeros. It ends in -1 after `most_cuts`."""
        holes, starts = np.zeros(boxes.shape, np.int64), self._starts(boxes)
        done, depth = 0, 256
        while done < len(boxes):
            stack, resume = np.empty((depth, boxes.shape[1]), np.int64), np.empty(depth, np.int64)
            rest = boxes[done:], starts, stack, resume, holes[done:], most_cuts
            done += routines.find_holes(*self._tree, *rest, steps=_STEPS_PER_SEARCH * len(boxes))
            depth *= 8
        return holes

    def pairs(self, sources: Bools, limits: Ints, tags: Ints, allowed: Allowed, stride: int) -> tuple[Ints, Ints]:
        """Overlapping pairs of one of the `sources` and a target, at most `limits[target]` for each target.

        `allowed(sources, targets)` is asked about `stride` sources at a time, a multiple of 8, and answers
        with a row of bits for each target. So the pairs that it rules out cost a bit each and are never listed.

        `tags` has a row for each box: its wrap, then any number of times a family and a variant. Boxes of one wrap are
        no pair, and neither are different variants of one family. Boxes are named by their place in the indexed array.
        """
        chosen = np.flatnonzero(sources[self._order])
        index = BoxIndex(self._boxes.take(chosen, axis=0), is_sorted=True)
        chosen, starts = self._order[chosen], index._starts(self._boxes)
        room = np.where(np.diff(starts)[self._boxes[:, 0]] > 0, limits[self._order], 0)
        most, near = room.max(initial=0), np.empty(len(room), np.int64)
        found = [np.empty((0, 2), np.int64)]
        for first in range(0, len(chosen), stride):
            stop = min(first + stride, len(chosen))
            some = index._boxes[first:stop]
            count = routines.list_near(*self._tree, some, some[:1].copy(), room, near, steps=4 * len(some))
            if not count:
                continue
            rows, pairs = near[:count], np.empty((count * most, 2), np.int64)
            targets = self._boxes, self._order, rows, allowed(chosen[first:stop], self._order[rows]), room
            steps = _STEPS_PER_SEARCH * count
            count = routines.match_allowed(
                *index._tree, chosen, starts, first, stop, *targets, tags, pairs, steps=steps
            )
            found.append(pairs[:count].copy())
        pairs = np.concatenate(found)
        return pairs[:, 0], pairs[:, 1]

    def _starts(self, others: Boxes) -> Ints:
        """Where each group starts among the indexed boxes, up to the last group of `others`."""
        return offsets(np.bincount(self._boxes[:, 0], minlength=others[:, 0].max(initial=0) + 1))

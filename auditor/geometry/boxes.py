"""Searches among axis-aligned boxes.

A box is a row of its low corner followed by its exclusive high corner, and is never empty. Axis 0 is
a group number, one unit wide, so unrelated sets of boxes are searched in one call and never meet.
"""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from auditor.arrays import Ints
from auditor.geometry import kernels

Boxes = Ints
Allowed = Callable[[Ints, Ints], NDArray[np.uint8]]

_FAN_OUT = 8
_STEPS_PER_SEARCH = 30


class BoxIndex:
    """Boxes sorted by their low corner, under a tree of bounds. Ties keep the order given."""

    def __init__(self, boxes: Boxes) -> None:
        axes = boxes.shape[1] // 2
        self._size = len(boxes)
        corners = pl.DataFrame({str(axis): boxes[:, axis] for axis in range(axes)})
        order = corners.select(pl.arg_sort_by(corners.columns, maintain_order=True)).to_series()
        self._order = order.cast(pl.Int64).to_numpy(writable=True)
        layers = [boxes.take(self._order, axis=0)]
        while len(layers[-1]) > 1:
            layers.append(_bounds(layers[-1]))
        self._tree = np.concatenate(layers)
        self._levels = np.cumsum([0] + [len(layer) for layer in layers[:-1]])

    def shared_volume(self, boxes: Boxes) -> Ints:
        """For each box, the summed volume of its intersections with the indexed boxes."""
        volumes = np.zeros(len(boxes), np.int64)
        steps = _STEPS_PER_SEARCH * len(boxes)
        kernels.sum_overlaps(self._tree, self._levels, boxes, self._spans(boxes), volumes, steps=steps)
        return volumes

    def holes(self, boxes: Boxes) -> Boxes:
        """For each box, one part that no indexed box covers, or a row of zeros."""
        holes, spans = np.zeros_like(boxes), self._spans(boxes)
        done, depth = 0, 256
        while done < len(boxes):
            stack, resume = np.empty((depth, boxes.shape[1]), np.int64), np.empty(depth, np.int64)
            rest = boxes[done:], spans[done:], stack, resume, holes[done:]
            done += kernels.find_holes(self._tree, self._levels, *rest, steps=_STEPS_PER_SEARCH * len(boxes))
            depth *= 8
        return holes

    def pairs(
        self, boxes: Boxes, tags: tuple[Ints, Ints], allowed: Allowed, stride: int, limit: int
    ) -> tuple[Ints, Ints]:
        """Overlapping pairs of an indexed box and one of `boxes`, at most `limit` for each of the latter.

        `allowed(indexed, others)` is asked about `stride` indexed boxes at a time, a multiple of 8, and
        answers with a bit for each pair, a row for each of `others`. So pairs that it rules out cost a
        bit each and are never listed.

        `tags` holds a row (team, family, variant) for each box of the two sets. Boxes of one team are
        no pair, and neither are different variants of one family.
        """
        own_tags, spans = tags[0].take(self._order, axis=0), self._spans(boxes)
        room = np.where(spans[:, 0] < spans[:, 1], limit, 0)
        others = BoxIndex(boxes) if self._size > stride else None
        found = [np.empty((0, 2), np.int64)]
        for first in range(0, self._size, stride):
            stop = min(first + stride, self._size)
            rows = others._overlapping(self._tree[first:stop]) if others else np.arange(len(boxes))
            rows = rows[room[rows] > 0]
            if not len(rows):
                continue
            pairs = np.empty((len(rows) * limit, 2), np.int64)
            indexed = self._tree, self._levels, own_tags, first, stop
            candidates = boxes, tags[1], spans, rows, allowed(self._order[first:stop], rows)
            count = kernels.match_allowed(*indexed, *candidates, room, pairs, steps=_STEPS_PER_SEARCH * len(rows))
            found.append(pairs[:count].copy())
        pairs = np.concatenate(found)
        return self._order[pairs[:, 0]], pairs[:, 1]

    def _overlapping(self, boxes: Boxes) -> Ints:
        """The indexed boxes that overlap the bounds of `boxes`."""
        axes = boxes.shape[1] // 2
        bounds = np.concatenate([boxes[:, :axes].min(axis=0), boxes[:, axes:].max(axis=0)])[None]
        found = np.empty(self._size, np.int64)
        count = kernels.list_overlaps(self._tree, self._levels, self._size, bounds, found, steps=4 * len(boxes))
        return self._order[found[:count]]

    def _spans(self, boxes: Boxes) -> Ints:
        """For each box, the first and the end of the indexed boxes of its group."""
        counts = np.bincount(self._tree[: self._size, 0], minlength=boxes[:, 0].max(initial=0) + 1)
        ends = np.cumsum(counts)
        return np.stack([ends - counts, ends], axis=1).take(boxes[:, 0], axis=0)


def _bounds(boxes: Boxes) -> Boxes:
    """The bounding box of each run of `_FAN_OUT` boxes."""
    axes = boxes.shape[1] // 2
    starts = np.arange(0, len(boxes), _FAN_OUT)
    low, high = np.minimum.reduceat(boxes[:, :axes], starts), np.maximum.reduceat(boxes[:, axes:], starts)
    return np.concatenate([low, high], axis=1)

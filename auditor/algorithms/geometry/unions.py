"""Boxes that stand for many neighbours, so that a search across them takes a few steps and not one for each.

The last axis is time here: a union lasts only while all its parts do.
"""

import numpy as np

from auditor.algorithms.arrays import changes, index_in_stretch
from auditor.algorithms.geometry.boxes import Boxes, spatial_order


def with_unions(boxes: Boxes) -> Boxes:
    """The boxes, and unions of 2, 4, 8... of them in a line. They cover the same, and a group's largest come first."""
    axes = boxes.shape[1] // 2
    space, found = list(range(1, axes - 1)), [boxes]
    for first in range(len(space)):
        widest = boxes
        for axis in space[first:] + space[:first]:
            widest = _join_along(widest, axis, found)
    boxes = np.concatenate(found)
    boxes = boxes[(boxes[:, axes - 1] < boxes[:, -1])]
    boxes = boxes[spatial_order(boxes)]
    size = np.log2(boxes[:, axes + 1 : -1] - boxes[:, 1 : axes - 1]).sum(axis=1).round()
    return boxes[np.lexsort((-size, boxes[:, 0]))]


def _join_along(boxes: Boxes, axis: int, found: list[Boxes]) -> Boxes:
    """Add the unions along this axis to `found`, and return those of whole lines."""
    axes = boxes.shape[1] // 2
    high, start, stop = axes + axis, axes - 1, 2 * axes - 1
    across = [column for column in range(2 * axes) if column not in (axis, high, start, stop)]
    boxes = boxes[np.lexsort((boxes[:, start], -boxes[:, stop], boxes[:, high], boxes[:, axis], *boxes.T[across]))]
    boxes = boxes[changes(*boxes.T[[*across, axis, high]])]  # of equal boxes, the one that lasts longest
    starts_line = changes(*boxes.T[across])
    starts_line[1:] |= (boxes[1:, axis] > boxes[:-1, high]) | (boxes[1:, high] < boxes[:-1, high])
    line = np.cumsum(starts_line.astype(np.int64))
    while (is_second := index_in_stretch(line) & 1 > 0).any():
        second = np.flatnonzero(is_second)
        boxes[second - 1, high] = boxes[second, high]
        boxes[second - 1, start] = np.maximum(boxes[second - 1, start], boxes[second, start])
        boxes[second - 1, stop] = np.minimum(boxes[second - 1, stop], boxes[second, stop])
        found.append(boxes[second - 1])
        boxes, line = boxes[~is_second], line[~is_second]
    return boxes

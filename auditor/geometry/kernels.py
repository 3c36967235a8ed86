"""The loops behind `BoxIndex`.

A box is a row of its low corner followed by its high corner. A `tree` holds the sorted boxes, then
the bounds of each run of 8, of 64 and so on; level `k` starts at row `levels[k]`.
"""

import numpy as np
from numpy.typing import NDArray

from auditor.arrays import Ints
from auditor.jit import Kernel, helper


@helper
def _next_overlap(tree: Ints, levels: Ints, boxes: Ints, row: int, at: int, stop: int) -> int:
    """The first indexed box from `at` on that overlaps `boxes[row]`, or a number from `stop` on."""
    axes = boxes.shape[1] // 2
    level = 0
    while at < stop:
        node = levels[level] + (at >> 3 * level)
        axis = 0
        while axis < axes and tree[node, axis] < boxes[row, axes + axis] and boxes[row, axis] < tree[node, axes + axis]:
            axis += 1
        if axis < axes:
            at += 1 << 3 * level
            while level + 1 < len(levels) and not at & (8 << 3 * level) - 1:
                level += 1
        elif level:
            level -= 1
        else:
            break
    return at


@Kernel
def list_overlaps(tree: Ints, levels: Ints, size: int, box: Ints, found: Ints) -> int:
    count = 0
    at = _next_overlap(tree, levels, box, 0, 0, size)
    while at < size:
        found[count] = at
        count += 1
        at = _next_overlap(tree, levels, box, 0, at + 1, size)
    return count


@Kernel
def sum_overlaps(tree: Ints, levels: Ints, boxes: Ints, spans: Ints, volumes: Ints) -> None:
    axes = boxes.shape[1] // 2
    for row in range(len(boxes)):
        stop = spans[row, 1]
        at = _next_overlap(tree, levels, boxes, row, spans[row, 0], stop)
        while at < stop:
            volume = 1
            for axis in range(axes):
                high = min(tree[at, axes + axis], boxes[row, axes + axis])
                volume *= high - max(tree[at, axis], boxes[row, axis])
            volumes[row] += volume
            at = _next_overlap(tree, levels, boxes, row, at + 1, stop)


@Kernel
def match_allowed(
    tree: Ints,
    levels: Ints,
    tags: Ints,
    first: int,
    stop: int,
    boxes: Ints,
    box_tags: Ints,
    spans: Ints,
    rows: Ints,
    allowed: NDArray[np.uint8],
    room: Ints,
    pairs: Ints,
) -> int:
    """Leapfrog between the next allowed box and the next overlapping one. See `BoxIndex.pairs`."""
    count = 0
    for index in range(len(rows)):
        row = rows[index]
        at, end = max(first, spans[row, 0]), min(stop, spans[row, 1])
        while at < end and room[row]:
            bits = int(allowed[index, at - first >> 3]) >> (at & 7)
            if not bits & 1:
                at = at + 1 if bits else (at | 7) + 1
                continue
            hit = _next_overlap(tree, levels, boxes, row, at, end)
            if hit == at:
                are_alternatives = tags[at, 1] == box_tags[row, 1] and tags[at, 2] != box_tags[row, 2]
                if tags[at, 0] != box_tags[row, 0] and not are_alternatives:
                    pairs[count, 0] = at
                    pairs[count, 1] = row
                    count += 1
                    room[row] -= 1
                hit += 1
            at = hit
    return count


@Kernel
def find_holes(tree: Ints, levels: Ints, boxes: Ints, spans: Ints, stack: Ints, resume: Ints, holes: Ints) -> int:
    """Cut each box by the indexed boxes that overlap it, until nothing or a hole is left.

    Returns the number of boxes done, which is short of all when the stack ran out.
    """
    axes = boxes.shape[1] // 2
    for row in range(len(boxes)):
        for column in range(2 * axes):
            stack[0, column] = boxes[row, column]
        resume[0] = spans[row, 0]
        depth = 1
        while depth:
            top = depth - 1
            cover = _next_overlap(tree, levels, stack, top, resume[top], spans[row, 1])
            if cover >= spans[row, 1]:
                for column in range(2 * axes):
                    holes[row, column] = stack[top, column]
                break
            if depth + 2 * axes > len(stack):
                return row
            # Peel off what sticks out on each side. The rest moves up a row, and is dropped as covered.
            for side in range(2 * axes):
                axis = side >> 1
                edge, opposite = (axis, axes + axis) if side & 1 else (axes + axis, axis)
                if stack[top, axis] < tree[cover, edge] < stack[top, axes + axis]:
                    for column in range(2 * axes):
                        stack[top + 1, column] = stack[top, column]
                    stack[top, opposite] = stack[top + 1, edge] = tree[cover, edge]
                    resume[top] = cover + 1
                    top += 1
            depth = top
    return len(boxes)

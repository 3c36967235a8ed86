"""The loops behind `BoxIndex`.

A box is a row of its low corner followed by its high corner. `indexed` holds sorted boxes, and `tree`
the bounds of each group of 8 of them, then of 64 and so on; level `k` starts at its row `levels[k]`.
The indexed boxes of group `g` are those from `starts[g]` up to `starts[g + 1]`.
"""

import numpy as np
from numpy.typing import NDArray

from auditor.algorithms.arrays import Ints
from auditor.algorithms.jit import Routine, helper

_KEY_BITS = 36


@Routine
def sort_keys(boxes: Ints, sizes: Ints, keys: Ints) -> None:
    """The group, then roughly the row-major place of the low corner in it. `sizes` starts at ones."""
    axes = boxes.shape[1] // 2
    for row in range(len(boxes)):
        for axis in range(1, axes):
            sizes[boxes[row, 0], axis] = max(sizes[boxes[row, 0], axis], boxes[row, axis] + 1)
    for row in range(len(boxes)):
        place = 0.0
        for axis in range(axes - 1, 0, -1):
            place = (place + max(boxes[row, axis], 0)) / sizes[boxes[row, 0], axis]
        keys[row] = (boxes[row, 0] << _KEY_BITS) + int(place * ((1 << _KEY_BITS) - 1))


@Routine
def bound_groups(boxes: Ints, bounds: Ints) -> None:
    """The bounding box of each group of 8 boxes."""
    axes = boxes.shape[1] // 2
    for row in range(len(boxes)):
        for axis in range(axes):
            low, high = boxes[row, axis], boxes[row, axes + axis]
            if row & 7:
                low, high = min(low, bounds[row >> 3, axis]), max(high, bounds[row >> 3, axes + axis])
            bounds[row >> 3, axis], bounds[row >> 3, axes + axis] = low, high


@helper
def _overlap(some: Ints, one: int, others: Ints, other: int) -> bool:
    axes = some.shape[1] // 2
    axis = 0
    while axis < axes and some[one, axis] < others[other, axes + axis] and others[other, axis] < some[one, axes + axis]:
        axis += 1
    return axis == axes


@helper
def _next_overlap(indexed: Ints, tree: Ints, levels: Ints, boxes: Ints, row: int, at: int, stop: int) -> int:
    """The first indexed box from `at` on that overlaps `boxes[row]`, or a number from `stop` on."""
    level = 0
    while at < stop:
        if not level and _overlap(indexed, at, boxes, row):
            break
        if level and _overlap(tree, levels[level] + (at >> 3 * level), boxes, row):
            level -= 1
            continue
        at += 1 << 3 * level
        while level + 1 < len(levels) and not at & (8 << 3 * level) - 1:
            level += 1
    return at


@Routine
def list_near(indexed: Ints, tree: Ints, levels: Ints, boxes: Ints, bounds: Ints, room: Ints, found: Ints) -> int:
    """The indexed boxes that have room for a partner and overlap the `bounds` of `boxes`. Pass any box as those."""
    axes = boxes.shape[1] // 2
    for row in range(len(boxes)):
        for axis in range(axes):
            bounds[0, axis] = min(bounds[0, axis], boxes[row, axis])
            bounds[0, axes + axis] = max(bounds[0, axes + axis], boxes[row, axes + axis])
    count = 0
    at = _next_overlap(indexed, tree, levels, bounds, 0, 0, len(indexed))
    while at < len(indexed):
        if room[at]:
            found[count] = at
            count += 1
        at = _next_overlap(indexed, tree, levels, bounds, 0, at + 1, len(indexed))
    return count


@Routine
def find_partners(indexed: Ints, tree: Ints, levels: Ints, starts: Ints, partners: Ints) -> None:
    for row in range(len(indexed)):
        stop = starts[indexed[row, 0] + 1]
        at = _next_overlap(indexed, tree, levels, indexed, row, starts[indexed[row, 0]], stop)
        if at == row:
            at = _next_overlap(indexed, tree, levels, indexed, row, at + 1, stop)
        partners[row] = at if at < stop else -1


@Routine
def sum_overlaps(indexed: Ints, tree: Ints, levels: Ints, boxes: Ints, starts: Ints, volumes: Ints) -> None:
    axes = boxes.shape[1] // 2
    for row in range(len(boxes)):
        stop = starts[boxes[row, 0] + 1]
        at = _next_overlap(indexed, tree, levels, boxes, row, starts[boxes[row, 0]], stop)
        while at < stop:
            volume = 1
            for axis in range(axes):
                high = min(indexed[at, axes + axis], boxes[row, axes + axis])
                volume *= high - max(indexed[at, axis], boxes[row, axis])
            volumes[row] += volume
            at = _next_overlap(indexed, tree, levels, boxes, row, at + 1, stop)


@Routine
def match_allowed(
    indexed: Ints, tree: Ints, levels: Ints, names: Ints, starts: Ints, first: int, stop: int,
    boxes: Ints, box_names: Ints, rows: Ints, allowed: NDArray[np.uint8], room: Ints, tags: Ints, pairs: Ints,
) -> int:  # fmt: skip
    """Leapfrog between the next allowed box and the next overlapping one. See `BoxIndex.pairs`."""
    count = 0
    for index in range(len(rows)):
        any_bits = 0
        for octet in range(allowed.shape[1]):
            any_bits |= allowed[index, octet]
        if not any_bits:
            continue
        row = rows[index]
        at, end = max(first, starts[boxes[row, 0]]), min(stop, starts[boxes[row, 0] + 1])
        while at < end and room[row]:
            bits = int(allowed[index, at - first >> 3]) >> (at & 7)
            if not bits & 1:
                at = at + 1 if bits else (at | 7) + 1
                continue
            hit = _next_overlap(indexed, tree, levels, boxes, row, at, end)
            if hit == at:
                source, target = names[at], box_names[row]
                is_pair = tags[source, 0] != tags[target, 0]
                for tag in range(1, tags.shape[1], 2):
                    if tags[source, tag] == tags[target, tag] and tags[source, tag + 1] != tags[target, tag + 1]:
                        is_pair = False
                if is_pair:
                    pairs[count, 0], pairs[count, 1] = source, target
                    count += 1
                    room[row] -= 1
                hit += 1
            at = hit
    return count


@Routine
def find_holes(
    indexed: Ints,
    tree: Ints,
    levels: Ints,
    boxes: Ints,
    starts: Ints,
    stack: Ints,
    resume: Ints,
    holes: Ints,
    most: int,
) -> int:
    """Cut each box by the indexed boxes that overlap it, until nothing or a hole is left. After `most` cuts, give -1.

    Returns the number of boxes done, which is short of all when the stack ran out.
    """
    axes = boxes.shape[1] // 2
    for row in range(len(boxes)):
        for column in range(2 * axes):
            stack[0, column] = boxes[row, column]
        resume[0] = starts[boxes[row, 0]]
        depth, cuts = 1, 0
        while depth:
            top = depth - 1
            cover = _next_overlap(indexed, tree, levels, stack, top, resume[top], starts[boxes[row, 0] + 1])
            if cover >= starts[boxes[row, 0] + 1]:
                for column in range(2 * axes):
                    holes[row, column] = stack[top, column]
                break
            cuts += 1
            if cuts > most:
                holes[row, -1] = -1
                break
            if depth + 2 * axes > len(stack):
                return row
            # Peel off what sticks out on each side. The rest moves up a row, and is dropped as covered.
            for side in range(2 * axes):
                axis = side >> 1
                edge, opposite = (axis, axes + axis) if side & 1 else (axes + axis, axis)
                if stack[top, axis] < indexed[cover, edge] < stack[top, axes + axis]:
                    for column in range(2 * axes):
                        stack[top + 1, column] = stack[top, column]
                    stack[top, opposite] = stack[top + 1, edge] = indexed[cover, edge]
                    resume[top] = cover + 1
                    top += 1
            depth = top
    return len(boxes)

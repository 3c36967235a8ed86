"""The loops behind `place`. `vectors` has a row (offset, shape, extent) of rows of `table` for each view."""

import numpy as np
from numpy.typing import NDArray

from auditor.algorithms.arrays import Bools, Ints
from auditor.algorithms.jit import Routine, helper


@Routine.on_items
def join_ranges(order: Ints, space: Ints, low: NDArray[np.uint64], high: NDArray[np.uint64], region: Ints) -> None:
    number, furthest = -1, 0
    for row in order:
        if number < 0 or space[row] != space[furthest] or low[row] >= high[furthest]:
            number, furthest = number + 1, row
        elif high[row] > high[furthest]:
            furthest = row
        region[row] = number


@Routine.on_items
def mark_overruns(table: Ints, offset: Ints, shape: Ints, extent: Ints, overruns: Bools) -> None:
    for view in range(len(offset)):
        for axis in range(table.shape[1]):
            low = table[offset[view], axis]
            if low < 0 or table[shape[view], axis] > table[extent[view], axis] - low:
                overruns[view] = True


@Routine.on_items
def unmark_off_grid(table: Ints, offset: Ints, shape: Ints, group: Ints, pitches: Ints, is_on_grid: Bools) -> None:
    for view in range(len(offset)):
        for axis in range(table.shape[1]):
            pitches[group[view], axis] = max(pitches[group[view], axis], table[shape[view], axis])
    for view in range(len(offset)):
        for axis in range(table.shape[1]):
            if table[offset[view], axis] and table[offset[view], axis] % pitches[group[view], axis]:
                is_on_grid[group[view]] = False


@Routine
def lay_out(table: Ints, vectors: Ints, region: Ints, views: Ints, boxes: Ints) -> None:
    """A box for each of `views`, in its buffer's own axes."""
    axes = boxes.shape[1] // 2
    for row in range(len(views)):
        view = views[row]
        boxes[row, 0], boxes[row, axes] = region[view], region[view] + 1
        for axis in range(axes - 1):
            low = table[vectors[view, 0], axis]
            boxes[row, 1 + axis], boxes[row, axes + 1 + axis] = low, low + max(table[vectors[view, 1], axis], 1)


@Routine
def span(table: Ints, vectors: Ints, region: Ints, widths: Ints, addresses: Ints, boxes: Ints) -> None:
    """From each view's first element to its last, at any of its possible widths."""
    for view in range(len(vectors)):
        first = last = 0
        for axis in range(table.shape[1]):
            offset, extent = table[vectors[view, 0], axis], max(table[vectors[view, 2], axis], 1)
            first, last = first * extent + offset, last * extent + offset + max(table[vectors[view, 1], axis], 1) - 1
        least = greatest = widths[view] & -widths[view]
        while 2 * greatest <= widths[view]:
            greatest *= 2
        boxes[view, 0], boxes[view, 2] = region[view], region[view] + 1
        boxes[view, 1] = addresses[view] + min(first * least, first * greatest)
        boxes[view, 3] = addresses[view] + max((last + 1) * least, (last + 1) * greatest)


@helper
def _runs(table: Ints, vectors: Ints, view: int, width: int, repeats: Ints) -> tuple[int, int, int]:
    """A view as unbroken ranges: where the first starts, their length, and along how many axes they repeat.

    Those axes go into `repeats` as rows (count, stride), from the innermost out.
    """
    start, length, stride, axes = 0, width, width, 0
    for axis in range(table.shape[1] - 1, -1, -1):
        count = max(table[vectors[view, 1], axis], 1)
        start += table[vectors[view, 0], axis] * stride
        if length == stride and not axes:
            length *= count
        elif count > 1 and axes and repeats[axes - 1, 0] * repeats[axes - 1, 1] == stride:
            repeats[axes - 1, 0] *= count
        elif count > 1:
            repeats[axes, 0], repeats[axes, 1] = count, stride
            axes += 1
        stride *= max(table[vectors[view, 2], axis], 1)
    return start, length, axes


@helper
def _take_rows(repeats: Ints, axes: int, length: int, pitch: int) -> tuple[int, int]:
    """Remove the axis that repeats at `pitch`, if any. Returns its count, and the ranges that are left."""
    height = ranges = 1
    for axis in range(axes):
        if height == 1 and repeats[axis, 1] == pitch and length <= pitch:
            height, repeats[axis, 0] = repeats[axis, 0], 1
        ranges *= repeats[axis, 0]
    return height, ranges


@Routine
def choose_pitches(
    table: Ints, vectors: Ints, region: Ints, views: Ints, widths: Ints, repeats: Ints, pitches: Ints
) -> float:
    """Give each region the stride along which most of its ranges repeat. Returns the number of ranges then left.

    `pitches` has a row (stride, lead) for each region, for a majority vote in one pass.
    """
    for row in range(len(views)):
        own = region[views[row]]
        for axis in range(_runs(table, vectors, views[row], widths[row], repeats)[2]):
            pitches[own, 1] += repeats[axis, 0] if repeats[axis, 1] == pitches[own, 0] else -repeats[axis, 0]
            if pitches[own, 1] < 0:
                pitches[own, 0], pitches[own, 1] = repeats[axis, 1], -pitches[own, 1]
    total = 0.0
    for row in range(len(views)):
        _, length, axes = _runs(table, vectors, views[row], widths[row], repeats)
        total += _take_rows(repeats, axes, length, pitches[region[views[row]], 0])[1]
    return total


@Routine
def fold(
    table: Ints, vectors: Ints, region: Ints, views: Ints, widths: Ints, repeats: Ints, pitches: Ints,
    addresses: Ints, boxes: Ints, owners: Ints,
) -> int:  # fmt: skip
    """Cut each range into a head, whole rows and a tail at its region's pitch. Returns the number of boxes."""
    high = boxes.shape[1] // 2
    count = 0
    for row in range(len(views)):
        own = region[views[row]]
        pitch = pitches[own, 0]
        first, length, axes = _runs(table, vectors, views[row], widths[row], repeats)
        height, ranges = _take_rows(repeats, axes, length, pitch)
        for number in range(ranges):
            start, rest = addresses[row] + first, number
            for axis in range(axes):
                start += rest % repeats[axis, 0] * repeats[axis, 1]
                rest //= repeats[axis, 0]
            end = start + length
            while start < end:
                top, left = start // pitch, start % pitch
                right = min(left + end - start, pitch)
                rows = max((end - start) // pitch, 1) if left == 0 else 1
                for axis in range(3, high):
                    boxes[count, axis], boxes[count, high + axis] = 0, 1
                boxes[count, 0], boxes[count, 1], boxes[count, 2] = own, top, left
                boxes[count, high], boxes[count, high + 1], boxes[count, high + 2] = own + 1, top + rows * height, right
                owners[count] = row
                count += 1
                start += rows * (right - left)
    return count

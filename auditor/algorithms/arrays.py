"""NumPy types and idioms for ragged data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.algorithms.jit import Routine

Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def as_ints(values: NDArray[Any]) -> Ints:
    """Unsigned numbers as their bits."""
    return values.view(np.int64) if values.dtype == np.uint64 else values.astype(np.int64, copy=False)


def offsets(counts: Ints) -> Ints:
    """Where each group starts when the groups lie end to end, followed by the total."""
    result = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=result[1:])
    return result


def unroll(counts: Ints) -> tuple[Ints, Ints]:
    """The group and the index within it of each member, for groups of the given sizes."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - offsets(counts)[group]


def changes(*columns: NDArray[Any]) -> Bools:
    """Mark the first row, and each row that differs from the one before it."""
    result = np.zeros(len(columns[0]), np.bool_)
    result[:1] = True
    for column in columns:
        result[1:] |= column[1:] != column[:-1]
    return result


def index_in_stretch(values: Ints) -> Ints:
    """Count from 0 within each stretch of equal values."""
    index = np.empty(len(values), np.int64)
    _count_up(values, index, steps=len(values))
    return index


@Routine.on_items
def _count_up(values: Ints, index: Ints) -> None:
    count = 0
    for row in range(len(values)):
        count = count + 1 if row and values[row] == values[row - 1] else 0
        index[row] = count


def find(keys: Ints, wanted: Ints) -> Ints:
    """The index of each wanted value in the ascending `keys`, or -1."""
    found = np.empty(len(wanted), np.int64)
    _find(keys, wanted, found, steps=len(wanted))
    return found


@Routine.on_items
def _find(keys: Ints, wanted: Ints, found: Ints) -> None:
    """Most values lie near the one before, so the search gallops from there."""
    low = 0
    for row in range(len(wanted)):
        value, high, stride = wanted[row], low, 1
        while low > 0 and keys[low - 1] >= value:
            high, low, stride = low - 1, max(low - stride, 0), 2 * stride
        while high < len(keys) and keys[high] < value:
            low, high, stride = high + 1, min(high + stride, len(keys)), 2 * stride
        while low < high:
            middle = low + high >> 1
            if keys[middle] < value:
                low = middle + 1
            else:
                high = middle
        found[row] = low if low < len(keys) and keys[low] == value else -1


def marks(size: int, indices: Ints) -> Bools:
    """A mask of `size` entries that is true at `indices`."""
    result = np.zeros(size, np.bool_)
    result[indices] = True
    return result


def distinct_below(size: int, values: Ints) -> list[int]:
    """In ascending order."""
    return list(marks(size, values).nonzero()[0].tolist())

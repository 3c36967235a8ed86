"""NumPy types and idioms for ragged data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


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
    return unroll(np.diff(np.append(np.flatnonzero(changes(values)), len(values))))[1]


def find(keys: Ints, wanted: Ints) -> Ints:
    """The index of each wanted value in the ascending `keys`, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1, np.int64)
    index = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[index] == wanted, index, -1)


def marks(size: int, indices: Ints) -> Bools:
    """A mask of `size` entries that is true at `indices`."""
    result = np.zeros(size, np.bool_)
    result[indices] = True
    return result

"""Grouping and matching rows by some columns of integers, in time linear in the rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from auditor.algorithms.arrays import Bools, Ints, as_ints, marks, offsets
from auditor.algorithms.jit import Routine

_LOW_32 = (1 << 32) - 1


class Groups(NamedTuple):
    """Each row has the `number` of its group, and each group its first row. Groups are numbered as they appear."""

    number: Ints
    firsts: Ints

    def sizes(self) -> Ints:
        return np.bincount(self.number, minlength=len(self.firsts))

    def having(self, is_chosen: Bools) -> Bools:
        """Mark the groups with a chosen row."""
        return marks(len(self.firsts), self.number[is_chosen])

    def least(self, values: NDArray[Any]) -> NDArray[Any]:
        result = values[self.firsts]
        np.minimum.at(result, self.number, values)
        return result

    def greatest(self, values: NDArray[Any]) -> NDArray[Any]:
        result = values[self.firsts]
        np.maximum.at(result, self.number, values)
        return result

    def count_distinct(self, *columns: NDArray[Any]) -> Ints:
        return np.bincount(self.number[grouped(self.number, *columns).firsts], minlength=len(self.firsts))

    def members(self) -> list[Ints]:
        return np.split(np.argsort(self.number, kind="stable"), offsets(self.sizes())[:-1])[1:]


def grouped(first: NDArray[Any], *others: NDArray[Any]) -> Groups:
    number, count = as_ints(first), 0
    firsts = np.empty(len(first), np.int64)
    for column in map(as_ints, others or [first]):
        before, number = number, np.empty(len(first), np.int64)
        slots = np.zeros(1 << (2 * len(first)).bit_length(), np.int32)
        count = _number_pairs(before, column, slots, number, firsts, steps=len(first))
    return Groups(number, firsts[:count].copy())


def matches(wanted: Sequence[NDArray[Any]], keys: Sequence[NDArray[Any]]) -> Ints:
    """For each row of the `wanted` columns, the first row of `keys` that is equal, or -1."""
    count = len(keys[0])
    both = grouped(*(np.concatenate([as_ints(key), as_ints(own)]) for key, own in zip(keys, wanted, strict=True)))
    return np.where(both.firsts < count, both.firsts, -1)[both.number[count:]]


@Routine.on_items
def _number_pairs(left: Ints, right: Ints, slots: NDArray[np.int32], number: Ints, firsts: Ints) -> int:
    """`slots` is a hash table of group numbers plus one. No product leaves the range of a signed 64-bit integer."""
    count = group = 0
    for row in range(len(left)):
        one, other = left[row], right[row]
        if not row or one != left[row - 1] or other != right[row - 1]:
            slot = (one & _LOW_32) * 0x1B873593 + (one >> 32 & _LOW_32) * 0x165667B1
            slot += (other & _LOW_32) * 0x1CE4E5B9 + (other >> 32 & _LOW_32) * 0x133111EB
            slot = ((slot ^ slot >> 31) & _LOW_32) * 0x2C1B3C6D
            slot ^= slot >> 29
            while True:
                slot &= len(slots) - 1
                group = slots[slot] - 1
                if group < 0:
                    group, slots[slot], firsts[count] = count, count + 1, row
                    count += 1
                    break
                if left[firsts[group]] == one and right[firsts[group]] == other:
                    break
                slot += 1
        number[row] = group
    return count

"""The lists of a dump. Those in brackets repeat heavily, so a row has only the code of a distinct one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from auditor import limits
from auditor.algorithms.arrays import Ints, offsets, unroll
from auditor.kinds.runtime.formats import routines


class Measures(NamedTuple):
    """Of each list. Both extremes of an empty one are 0, and in a `volume` each item counts as at least 1."""

    least: Ints
    greatest: Ints
    volume: NDArray[np.float64]


@dataclass(frozen=True)
class Lists:
    """List number `code` is `values[starts[code]:starts[code + 1]]`."""

    starts: Ints
    values: Ints

    @cached_property
    def lengths(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def measures(self) -> Measures:
        count = len(self.starts) - 1
        result = Measures(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count))
        routines.measure(self.starts, self.values, *result, steps=len(self.values))
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return Lists, (self.starts, self.values)

    def __getitem__(self, code: int) -> list[int]:
        return list(self.values[self.starts[code] : self.starts[code + 1]].tolist())

    def explode(self, codes: Ints) -> tuple[Ints, Ints]:
        """The items of the given lists, each with its list's index in `codes`."""
        owner, index = unroll(self.starts[codes + 1] - self.starts[codes])
        return owner, self.values[self.starts[codes][owner] + index]

    def take(self, codes: Ints) -> "Lists":
        return Lists(offsets(self.lengths[codes]), self.explode(codes)[1])

    def between(self, first: int, stop: int) -> "Lists":
        return Lists(
            self.starts[first : stop + 1] - self.starts[first], self.values[self.starts[first] : self.starts[stop]]
        )

    def text(self, code: int) -> str:
        """A list of UTF-8 bytes, without padding."""
        return bytes(self[code]).decode().strip()

    @staticmethod
    def concat(several: Sequence["Lists"]) -> "Lists":
        lengths = np.concatenate([one.lengths for one in several], dtype=np.int64)
        return Lists(offsets(lengths), np.concatenate([one.values for one in several], dtype=np.int64))

    def pooled(self) -> tuple[Ints, "Lists"]:
        """The distinct lists, and before them the code that each list has among those."""
        codes, pool = np.empty(len(self.starts) - 1, np.int64), Pool.with_room(len(self.starts), len(self.values))
        count = routines.pool(self.starts, self.values, codes, *pool, steps=len(self.starts) + len(self.values))
        return codes, pool.lists(count)

    @cached_property
    def matrix(self) -> Ints:
        """A row per list, filled up with zeros. It is for the vectors of tensors, so longer lists are cut."""
        matrix = np.zeros((len(self.lengths), min(self.lengths.max(initial=1), limits.TENSOR_RANK.most)), np.int64)
        routines.spread(self.starts, self.values, matrix, steps=len(self.values))
        return matrix


class Pool(NamedTuple):
    """What the routines fill with distinct lists. Room that stays unused is never touched, and costs no memory."""

    starts: Ints
    values: Ints
    slots: NDArray[np.int32]

    @staticmethod
    def with_room(lists: int, items: int) -> "Pool":
        starts = np.empty(lists + 1, np.int64)
        starts[0] = 0
        return Pool(starts, np.empty(items, np.int64), np.zeros(1 << (lists * 3 // 2).bit_length(), np.int32))

    def lists(self, count: int) -> Lists:
        return Lists(self.starts[: count + 1].copy(), self.values[: self.starts[count]].copy())

"""Finding, for each access, another that touches it within some span of steps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from auditor.algorithms.arrays import Bools, Ints, marks, offsets, unroll
from auditor.algorithms.columns import Columns, Record
from auditor.algorithms.latest import Items, latest_meeting
from auditor.kinds.program.model.order import Order

# Given accesses, and beside each an access of some kind: the steps between which to look at that kind, ends excluded.
Span = Callable[[Columns, Columns], tuple[Ints, Ints]]


class Pairs(NamedTuple):
    """Each row of `seekers` has what it found in the same row of `found`."""

    seekers: Columns
    found: Columns

    def where(self, is_kept: Bools) -> "Pairs":
        return Pairs(self.seekers.where(is_kept), self.found.where(is_kept))

    def records(self, row: int) -> tuple[Record, Record]:
        return self.seekers.take([row]).record(0), self.found.take([row]).record(0)


def search(
    seekers: Columns, others: Columns, span: Span, same: str, unlike: str | None = None, windows: Ints | None = None
) -> Pairs:
    """For each seeker and each kind of the others, the last one in the span whose range of bytes overlaps its own.

    The two agree in the column `same`, which holds small numbers, and differ in the column `unlike`. With `windows`,
    the boxes that their column `window` points to must meet too.
    """
    if not len(seekers) or not len(others):
        return Pairs(seekers.take([]), others.take([]))
    kinds = others.groups(same, "kind")
    models = others.take(kinds.firsts)
    counts = np.bincount(models[same], minlength=seekers[same].max() + 1)
    row, nth = unroll(counts[seekers[same]])
    kind = np.argsort(models[same], kind="stable")[offsets(counts)[seekers[same]][row] + nth]
    after, before = span(seekers.take(row), models.take(kind))
    first, last = kinds.least(others["step"])[kind], kinds.greatest(others["step"])[kind]
    asked = np.flatnonzero(np.maximum(after + 1, first) <= np.minimum(before - 1, last))
    seekers, kind = seekers.take(row[asked]), kind[asked]
    needed = np.flatnonzero(marks(len(models), kind)[kinds.number])
    others = others.take(needed)

    def items(rows: Columns, group: Ints, time: Ints, family: int) -> Items:
        boxes = np.column_stack(rows.arrays("low", "high"))[:, None]
        boxes = boxes if windows is None else np.concatenate([boxes, windows[rows["window"]]], axis=1)
        return Items(group, time, rows[unlike] if unlike else np.full(len(rows), family), boxes)

    found = latest_meeting(
        items(others, kinds.number[needed], others["step"], 0), items(seekers, kind, before[asked], 1), after[asked]
    )
    return Pairs(seekers.where(found >= 0), others.take(found[found >= 0]))


def first_not_preceding(order: Order, accesses: Columns, kinds: Columns) -> Ints:
    """The step from which on the ops of a kind do not precede the access beside it.

    A step precedes another if it is ordered before it, or is earlier in the same core's list.
    """
    ordered = order.last_before(accesses["step"], kinds) + 1
    return np.where(accesses["core"] == kinds["core"], np.maximum(ordered, accesses["step"]), ordered)


def first_preceded(order: Order, accesses: Columns, kinds: Columns) -> Ints:
    """The step from which on the ops of a kind are that of the access beside it, or are preceded by it."""
    ordered = order.first_after(accesses["step"], kinds)
    return np.where(accesses["core"] == kinds["core"], np.minimum(ordered, accesses["step"]), ordered)

"""Pairs of unordered accesses that touch, at least one of them a write.

Each access is paired with the nearest rival of each kind, so there are about as many pairs as accesses.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from auditor.algorithms.arrays import Bools, Ints
from auditor.algorithms.columns import Columns
from auditor.kinds.program.model.batch import Batch
from auditor.kinds.program.model.buffers import Buffers
from auditor.kinds.program.model.forms import AWAITS_STORES, DDR, IS_ATOMIC, IS_INDEXED
from auditor.kinds.program.model.search import Pairs, Span, search
from auditor.kinds.program.model.windows import CallWindows, call_windows
from auditor.kinds.program.opcodes import Pipe

# Whether accesses of the kind beside each access need no order with it.
_Exempt = Callable[[Columns, Columns], Bools]


class DdrRaces(NamedTuple):
    """Races within one value in DDR: those whose windows meet in some call, and reads and writes that may."""

    windows: CallWindows
    meeting: list[Pairs]
    undecided: list[Pairs]


def races_by_address(batch: Batch, buffers: Buffers) -> Iterator[Pairs]:
    """Those on chip, and those between different values in the workspace."""
    accesses = buffers.accesses
    yield search(accesses, accesses, _unordered(batch, _are_vector_writes), same="space", unlike="family")
    # Two writes of one tensor are its pieces, and so are two whose windows are not both known.
    own = accesses.where((accesses["memory"] != DDR) & (accesses["has_window"] | ~accesses["writes"]))
    own = own.with_columns(piece=np.where(own["writes"], own["magic"], np.iinfo(np.int64).max - own["access"]))
    yield search(own, own, _unordered(batch, _are_vector_writes), "family", "piece", buffers.windows)
    pieces = accesses.where((accesses["memory"] != DDR) & ~accesses["has_window"] & accesses["writes"])
    reads = own.where(~own["writes"])
    yield from (search(*sides, _unordered(batch), "family") for sides in ((reads, pieces), (pieces, reads)))


def races_in_ddr(batch: Batch) -> DdrRaces:
    """Windows cost a pass over each call, so they are read only for values with some unordered pair."""
    accesses = batch.accesses.where((batch.accesses["memory"] == DDR) & ~batch.hangs[batch.accesses["unit"]])
    any_pair = _unordered(batch, _commute)
    read_and_write = _unordered(batch, lambda one, other: _commute(one, other) | (one["writes"] & other["writes"]))
    accesses = accesses.where(
        np.isin(accesses["value"], search(accesses, accesses, any_pair, "value").seekers["value"])
    )
    windows = call_windows(batch, accesses)
    called = windows.rows.with_columns(layout=windows.rows.groups("value", "raw", "call").number)
    undecided = [
        search(called, called, read_and_write, "layout", windows=windows.outer),
        search(accesses, accesses, read_and_write, "value", unlike="raw"),
    ]
    return DdrRaces(windows, list(_meeting(batch, called, windows)), undecided)


def _meeting(batch: Batch, called: Columns, windows: CallWindows) -> Iterator[Pairs]:
    """A search for each set of axes on which a pair can be loose, so that no doubtful rival hides a sure one."""
    called = called.with_columns(kind=called.groups("kind", "loose").number)
    sorts = np.unique(called["loose"])
    for loose in np.unique(sorts[:, None] | sorts).tolist():

        def is_exempt(one: Columns, other: Columns, loose: int = loose) -> Bools:
            return _commute(one, other) | (one["loose"] | other["loose"] != loose)

        yield search(called, called, _unordered(batch, is_exempt), "layout", windows=windows.sure_boxes(loose))


def _unordered(batch: Batch, exempt: _Exempt | None = None) -> Span:
    """A pair is found from its later step. The parts of a wrap follow one another too, so that is one of the two."""

    def span(seekers: Columns, kinds: Columns) -> tuple[Ints, Ints]:
        steps, is_one_core = seekers["step"], seekers["core"] == kinds["core"]
        is_fine = ~seekers["writes"] & ~kinds["writes"]
        is_fine |= is_one_core & (seekers["traits"] & AWAITS_STORES > 0) & (kinds["end"] == Pipe.MTE3)
        is_fine |= exempt(seekers, kinds) if exempt else False
        before = np.minimum(steps, batch.order.first_after(steps, kinds))
        return batch.order.last_before(steps, kinds), np.where(is_fine, 0, before)

    return span


def _are_vector_writes(one: Columns, other: Columns) -> Bools:
    """The compiler never separates two writes that end on V."""
    are_on_v = (one["end"] == Pipe.V) & (other["end"] == Pipe.V) & (one["core"] == other["core"])
    return are_on_v & one["writes"] & other["writes"]


def _commute(one: Columns, other: Columns) -> Bools:
    return one["traits"] & other["traits"] & (IS_INDEXED | IS_ATOMIC) > 0

"""The accesses that have addresses, and the writes from which a read can have its value."""

from functools import cached_property

import numpy as np

from auditor.algorithms.arrays import Ints
from auditor.algorithms.columns import Columns
from auditor.kinds.program.model.batch import Batch
from auditor.kinds.program.model.forms import DDR, IS_INDEXED
from auditor.kinds.program.model.search import Span, first_preceded, search
from auditor.kinds.program.model.windows import on_chip_windows


class Buffers:
    """The accesses on chip and in the workspace, of units that do not hang. The rest of DDR is other tasks' concern."""

    def __init__(self, batch: Batch) -> None:
        self._order, accesses = batch.order, batch.accesses
        placed = accesses.where(accesses["is_placed"] & ~batch.hangs[accesses["unit"]])
        self.accesses, self.windows = on_chip_windows(batch, placed)
        self.writes = self.accesses.where(self.accesses["writes"])

    @cached_property
    def reads(self) -> Columns:
        """An indexed store lists its target as an input too, and needs nothing to be there."""
        is_target = (self.accesses["memory"] == DDR) & (self.accesses["traits"] & IS_INDEXED > 0)
        return self.accesses.where(~self.accesses["writes"] & ~is_target)

    def producers(self, reads: Columns, bound: Span | None = None) -> Ints:
        """The access of one producer of each read, or -1. `bound` narrows the steps among which to look.

        A producer is a write of the read's value that touches it, by another op that the read does not precede.
        """

        def span(seekers: Columns, kinds: Columns) -> tuple[Ints, Ints]:
            before = first_preceded(self._order, seekers, kinds)
            after, limit = bound(seekers, kinds) if bound else (np.full(len(before), -1), before)
            return after, np.minimum(before, limit)

        producer, reads = np.full(len(reads), -1), reads.with_columns(row=np.arange(len(reads)))
        pairs = search(reads, self.writes, span, same="family", windows=self.windows)
        producer[pairs.seekers["row"]] = pairs.found["access"]
        pairs = search(reads.where(producer < 0), self.writes, span, same="value", unlike="family")
        producer[pairs.seekers["row"]] = pairs.found["access"]
        return producer

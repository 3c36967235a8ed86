"""Scratch that repeats from one instance of a loop body to the next, and so needs to be judged only once.

In a large kernel nine rows in ten can be scratch. An instance is a *twin* of an earlier one, its *model*, if their
tasks, their own edges and their rows of scratch are the same but for the address, and if no other buffer of their
sequences lies among that scratch. Paths between two tasks of an instance never leave it, so what holds for a model's
scratch holds for its twins'.
"""

from collections.abc import Sequence

import numpy as np

from auditor.algorithms.arrays import Bools, Ints, as_ints, changes, marks
from auditor.algorithms.geometry import regions
from auditor.algorithms.jit import Routine
from auditor.core.runner import bugs_as_gaps
from auditor.kinds.runtime.formats.tables import ARGUMENT_STEP, MEMORY, SHARED_MEMORY
from auditor.kinds.runtime.memory.launches import launch_numbers
from auditor.kinds.runtime.memory.touches import has_boxes_to_solve, real_operands
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.rule import RuntimeRule

# Judging the models takes a round of the rules of its own, which is not worth it for fewer rows.
LEAST_ROWS = 20_000
_HOST_ADDRESSES = ARGUMENT_STEP, SHARED_MEMORY
_EVERYWHERE = np.empty(0, np.bool_)


def without_repeated_scratch(batch: Batch, rules: Sequence[RuntimeRule]) -> Batch:
    """The batch without its twins' scratch, if that changes nothing that these rules say. Otherwise the batch."""
    is_scratch = batch.accesses["is_scratch"]
    if np.count_nonzero(is_scratch) <= LEAST_ROWS or batch.accesses["end"].max(initial=0) >> 63:
        return batch
    instances = _Instances(batch, is_scratch)
    is_twin, model = instances.twins()
    is_repeated = is_scratch & instances.for_rows(is_twin)
    if np.count_nonzero(is_repeated) <= LEAST_ROWS:
        return batch
    models = batch.with_accesses(is_scratch & instances.for_rows(marks(len(model), model[is_twin])))
    if any(rule.judges_scratch and rule.needs(MEMORY.file) and _has_a_say(rule, models) for rule in rules):
        return batch
    # A box behind a reshape is solved from the other rows of its instance, and an overrun can reach any scratch.
    thinned = batch.with_accesses(~is_repeated)
    return batch if has_boxes_to_solve(thinned) or real_operands(thinned)["overruns"].any() else thinned


def _has_a_say(rule: RuntimeRule, batch: Batch) -> bool:
    """A rule that fails has one. Its bug is reported when it sees the whole batch."""
    with bugs_as_gaps(rule, lambda gap: None):
        if rule.check and any(rule.check(batch)):
            return True
        collected = rule.collect(batch) if rule.collect else None
        return collected is not None and rule.conclude is not None and any(rule.conclude([collected], batch.dumps))
    return True


class _Instances:
    """`first` has the first node of each instance, and `starts` its first row. Both end with the total."""

    def __init__(self, batch: Batch, is_scratch: Bools) -> None:
        self._batch, self._is_scratch, tasks = batch, is_scratch, batch.tasks
        is_first = changes(tasks["sequence"], tasks["instance"])
        self._of_node, self._first = np.cumsum(is_first) - 1, np.append(np.flatnonzero(is_first), len(tasks))
        self._starts = np.searchsorted(batch.accesses["node"], self._first)
        self._heads = tasks.take(self._first[:-1])
        self._base, self._end = (batch.accesses[name].view(np.int64) for name in ("base", "end"))

    def for_rows(self, is_chosen: Bools) -> Bools:
        return np.repeat(is_chosen, np.diff(self._starts))

    def twins(self) -> tuple[Bools, Ints]:
        """Mark the twins, and give each its model."""
        batch, number = self._batch, np.arange(len(self._heads))
        origin, is_apart = self._hulls()
        model, apart = number.copy(), np.flatnonzero(is_apart)
        roots = self._heads.take(apart).groups("dump_index", "root", "root_hash")
        model[apart] = apart[roots.firsts][roots.number]
        is_twin = model != number

        def compare(
            values: Ints | Bools, starts: Ints, origins: Ints | None = None, where: Bools = _EVERYWHERE
        ) -> None:
            origins = 0 * number if origins is None else origins
            _keep_alike(as_ints(values), where, starts, origins, model, is_twin, steps=len(values))

        tasks, rows, first = batch.tasks, batch.accesses, self._first[:-1]
        for column in (*tasks.arrays("op", "opmagic", "leaf_hash", "core"), tasks["wrap"] >= 0):
            compare(column, self._first)
        compare(batch.leaders, self._first, first)

        node, target = batch.edges.arrays("node", "target")
        rise = np.where(target < 0, 1, self._of_node[target] - self._of_node[node])
        is_twin &= rise.min(initial=0) >= 0
        node, target = node[rise == 0], target[rise == 0]
        for values in (node, target):
            compare(values, np.searchsorted(node, self._first), first)

        compare(self._is_scratch, self._starts)
        for values, origins in ((rows["node"], first), (self._base, origin), (self._end, origin)):
            compare(values, self._starts, origins, self._is_scratch)
        for column in rows.arrays("write", "offset", "shape", "extent", "magic", "concrete", "ordinal"):
            compare(column, self._starts, where=self._is_scratch)

        # A launch's last write can be named in a finding, so its last twin stays.
        twins = np.flatnonzero(is_twin)
        is_twin[twins[np.roll(changes(launch_numbers(batch)[self._heads["sequence"][twins]]), -1)]] = False
        return is_twin, model

    def _hulls(self) -> tuple[Ints, Bools]:
        """Where each instance's scratch starts, and whether it lies apart from all else in its sequence."""
        hulls = np.zeros((len(self._heads), 2), np.int64)
        _span(self._base, self._end, self._is_scratch, self._starts, hulls, steps=len(self._base))
        low, high = hulls.T
        is_placed = (low >= _HOST_ADDRESSES[0]) & (high < _HOST_ADDRESSES[1])
        rows = self._batch.accesses
        others = rows.where(~self._is_scratch).distinct("sequence", "base", "end").arrays("sequence", "base", "end")
        own = self._heads["sequence"], low.view(np.uint64), high.view(np.uint64)
        region = regions(*map(np.concatenate, zip(own, others, strict=True)))
        return low, is_placed & (low < high) & (np.bincount(region)[region[: len(low)]] == 1)


@Routine.on_items
def _span(base: Ints, end: Ints, is_scratch: Bools, starts: Ints, hulls: Ints) -> None:
    """From the lowest to the highest address of each instance's scratch."""
    for instance in range(len(hulls)):
        low, high, is_first = 0, 0, True
        for row in range(starts[instance], starts[instance + 1]):
            if is_scratch[row]:
                low, high, is_first = base[row] if is_first else min(low, base[row]), max(high, end[row]), False
        hulls[instance, 0], hulls[instance, 1] = low, high


@Routine.on_items
def _keep_alike(values: Ints, where: Bools, starts: Ints, origins: Ints, model: Ints, is_twin: Bools) -> None:
    """Unmark the twins whose values, counted from their origin, are not their model's."""
    for one in range(len(model)):
        start, stop, other = starts[one], starts[one + 1], model[one]
        if stop - start != starts[other + 1] - starts[other]:
            is_twin[one] = False
        if is_twin[one]:
            own, models, shift = values[start:stop], values[starts[other] :], origins[one] - origins[other]
            chosen, is_all, differences = where[start:stop], not len(where), 0
            for at in range(len(own)):
                differences += own[at] != models[at] + shift and (is_all or chosen[at])
            is_twin[one] = not differences

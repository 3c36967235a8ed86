"""Happens-before: a path of queue order and set/wait pairs that passes through a barrier.

The pairs of a direction keep their order, so one hop to the other queue gets as far as any longer
route. What a step knows of either queue is therefore a few binary searches, and needs no clock per step.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from auditor.algorithms.arrays import Bools, Ints
from auditor.kinds.superkernel.formats.queues import AIC, AIV, BOTH
from auditor.kinds.superkernel.model.ops import ALL_SYNC, ARRIVE, BARRIER, SET, WAIT

# The entry at position p is step 3p. The two steps after it leave room for an all-sync's set and wait.
STRIDE = 3
NEVER = 1 << 62
COUNTER_LIMIT = 15


@dataclass(frozen=True, slots=True)
class Demands:
    """Each source step must happen before the target step beside it. Between events any path will do."""

    source_queue: Ints
    source: Ints
    target_queue: Ints
    target: Ints
    between_events: Bools

    def __getitem__(self, rows: Bools | Ints) -> "Demands":
        return Demands(*(getattr(self, column)[rows] for column in self.__slots__))


@dataclass(frozen=True, slots=True)
class Syncs:
    """Ascending steps, for each queue. `sets[queue][k]` pairs with `waits[queue][k]`, a step of the other queue."""

    barriers: Sequence[Ints]
    sets: Sequence[Ints]
    waits: Sequence[Ints]

    @classmethod
    def of(cls, ops: Sequence[Sequence[str]]) -> "Syncs":
        """An idle queue has no `ops`."""
        barriers, sets, waits = ([list[int]() for _ in BOTH] for _ in range(3))
        for queue in BOTH:
            for position, op in enumerate(ops[queue]):
                step = position * STRIDE
                if op in (BARRIER, ARRIVE, ALL_SYNC):
                    barriers[queue].append(step)
                    if op == ALL_SYNC and ops[1 - queue]:
                        sets[queue].append(step + 1)
                        waits[1 - queue].append(step + 2)
                elif op == SET:
                    sets[queue].append(step)
                elif op == WAIT:
                    waits[1 - queue].append(step)
        return cls(*([np.array(steps, np.int64) for steps in both] for both in (barriers, sets, waits)))

    def last_reaching(self, queue: int, own_queue: Ints | int, steps: Ints) -> Ints:
        """The last step of `queue` with any path to each of these steps, or -1."""
        return np.where(own_queue == queue, steps, last_before(self.waits[queue], steps, self.sets[queue]))

    def first_reached(self, queue: int, own_queue: Ints | int, steps: Ints) -> Ints:
        """The first step of `queue` with any path from each of these steps, or NEVER."""
        return np.where(own_queue == queue, steps, first_after(self.sets[1 - queue], steps, self.waits[1 - queue]))

    def horizon(self, demands: Demands) -> Ints:
        """The step of each source's queue up to which everything happens before the target."""
        seen = [self.last_reaching(queue, demands.target_queue, demands.target) for queue in BOTH]
        barrier = [last_before(self.barriers[queue], seen[queue]) for queue in BOTH]
        done = [np.maximum(barrier[queue], self.last_reaching(queue, 1 - queue, barrier[1 - queue])) for queue in BOTH]
        from_aic = demands.source_queue == AIC
        return np.where(
            demands.between_events, np.where(from_aic, seen[AIC], seen[AIV]), np.where(from_aic, done[AIC], done[AIV])
        )

    def meets(self, demands: Demands) -> Bools:
        return demands.source < self.horizon(demands)

    def first_overflow(self, queue: int) -> int | None:
        """The first set of the queue that may find the other side's counter full."""
        sets = self.sets[queue]
        if len(sets) <= COUNTER_LIMIT:
            return None
        consumed = self.waits[queue].searchsorted(self.last_reaching(1 - queue, queue, sets))
        too_many = sets[np.arange(1, len(sets) + 1) - consumed > COUNTER_LIMIT]
        return int(too_many[0]) if len(too_many) else None


def last_before(keys: Ints, steps: Ints, values: Ints | None = None) -> Ints:
    """The last key below each step, or the value beside that key; -1 where there is none."""
    return _take(keys if values is None else values, keys.searchsorted(steps) - 1, -1)


def first_after(keys: Ints, steps: Ints, values: Ints | None = None) -> Ints:
    """The first key from each step on, or the value beside that key; NEVER where there is none."""
    return _take(keys if values is None else values, keys.searchsorted(steps), NEVER)


def _take(values: Ints, indices: Ints, outside: int) -> Ints:
    if not len(values):
        return np.full(len(indices), outside, np.int64)
    return np.where((indices >= 0) & (indices < len(values)), values.take(indices, mode="clip"), outside)

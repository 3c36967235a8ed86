"""Tasks of a SuperKernel scope, in the order that its queues enforce."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from auditor.algorithms.arrays import Bools
from auditor.core.inspector import Inspector
from auditor.core.order import Order, Record, Relatives
from auditor.core.slices import Slice, Touches
from auditor.errors import AuditorError
from auditor.kinds.superkernel.formats.queues import BOTH, QUEUE_NAMES, Place
from auditor.kinds.superkernel.model.dump import Dump
from auditor.kinds.superkernel.model.order import NEVER, STRIDE, Demands, first_after
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.model.tasks import KERNEL

_Step = tuple[int, int]


class SuperKernelInspector(Inspector):
    def order(self, tasks: Sequence[int]) -> Order | None:
        if self.launch is not None:
            raise AuditorError(f"{self.trace.url}: a SuperKernel dump has no launches")
        dump = Dump(self.trace)
        self.gaps += dump.gaps
        scopes = (scope for scope in dump.scopes if self.seq in (None, scope.id) and set(tasks) <= scope.tasks.keys())
        return next(map(_QueueOrder, scopes), None)

    def touches(self, wanted: Slice) -> Iterator[Touches]:
        raise AuditorError(f"{self.trace.url}: a SuperKernel dump does not tell which tensors its kernels touch")


class _QueueOrder(Order):
    """One task waits for another if each half of the other is over before any half of it starts."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self.place = scope, {"seq": scope.id}

    def describe(self, tasks: Sequence[int]) -> list[Record]:
        return [
            {"task": task.index, "name": task.name, "at": ",".join(map(str, task.places))}
            for task in map(self._scope.tasks.__getitem__, tasks)
        ]

    def relatives(self, task: int, later: bool) -> Relatives:
        """The nearest on each queue count as direct."""
        tasks = self._scope.tasks
        others = [other for other in tasks if other != task]
        is_ordered = self._precede([(task, other) if later else (other, task) for other in others])
        relatives: Relatives = {other: None for other, holds in zip(others, is_ordered, strict=True) if holds}
        for queue in BOTH:
            own = [(place, other) for other in relatives for place in tasks[other].places if place.queue == queue]
            if own:
                relatives[(min if later else max)(own)[1]] = QUEUE_NAMES[queue]
        return relatives

    def path(self, source: int, target: int) -> list[Record] | None:
        """For tasks with two halves, the way between their first ones."""
        if not self._precede([(source, target)])[0]:
            return None
        start, goal = ((queue, at * STRIDE) for queue, at in (self._scope.tasks[t].places[0] for t in (source, target)))
        syncs, steps = self._scope.syncs, self._hop(start, goal)
        for queue in BOTH:
            arrival = syncs.first_reached(queue, start[0], np.array([start[1]]))
            barrier = queue, int(first_after(syncs.barriers[queue], arrival)[0])
            if barrier[1] != NEVER and syncs.last_reaching(queue, goal[0], np.array([goal[1]]))[0] >= barrier[1]:
                steps = [*self._hop(start, barrier), barrier, *self._hop(barrier, goal)]
                break
        places = dict.fromkeys(Place(queue, step // STRIDE) for queue, step in steps)
        first, last = self.describe([source, target])
        return [first, *({"sync": self._scope.op(place), "at": str(place)} for place in places), last]

    def _hop(self, start: _Step, goal: _Step) -> list[_Step]:
        """The first set and wait that lead from one step to the other's queue."""
        queue, syncs, step = start[0], self._scope.syncs, np.array([start[1]])
        if queue == goal[0]:
            return []
        sets = syncs.sets[queue]
        return [
            (queue, int(first_after(sets, step)[0])),
            (goal[0], int(first_after(sets, step, syncs.waits[queue])[0])),
        ]

    def _precede(self, pairs: list[tuple[int, int]]) -> Bools:
        tasks = self._scope.tasks
        rows = [
            (number, a.queue, a.position * STRIDE, b.queue, b.position * STRIDE, KERNEL not in (one.op, other.op))
            for number, (one, other) in enumerate((tasks[a], tasks[b]) for a, b in pairs)
            for a, b in product(one.places, other.places)
        ]
        number, from_queue, source, to_queue, target, are_events = np.array(rows, np.int64).reshape(-1, 6).T
        is_met = self._scope.syncs.meets(Demands(from_queue, source, to_queue, target, are_events > 0))
        return np.bincount(number[~is_met], minlength=len(pairs)) == 0

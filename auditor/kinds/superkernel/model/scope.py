"""One scope as the rules and the planner see it. Each view is worked out when first asked for."""

from collections.abc import Callable, Iterator
from functools import cached_property

from auditor.kinds.superkernel.formats.captured import Model
from auditor.kinds.superkernel.formats.logs import Members, ScopeLog
from auditor.kinds.superkernel.formats.queues import AIC, AIV, BOTH, EXIT, Entry, Place, Queues
from auditor.kinds.superkernel.model import progress
from auditor.kinds.superkernel.model.ops import ops_of
from auditor.kinds.superkernel.model.order import Syncs
from auditor.kinds.superkernel.model.required import Requirements
from auditor.kinds.superkernel.model.spans import Span
from auditor.kinds.superkernel.model.tasks import KERNEL, Task, find_tasks


class Scope:
    """`log` is None where it is absent or differs from the queues."""

    def __init__(
        self,
        id: int,
        queues: Queues,
        model: Model | None,
        log: ScopeLog | None,
        read_members: Callable[[], dict[int, Members]],
    ) -> None:
        self.id, self.queues, self.model, self._read_members = id, queues, model, read_members
        self.log_difference = log.first_difference(queues) if log else None
        self.log = None if self.log_difference else log
        self.tasks, self.exits = find_tasks(queues, self.log, model)
        self.span: Span | None = None  # found for all scopes of a model at once
        self.unmapped = [task for task in self.tasks.values() if not task.node]
        self.ops = ops_of(queues[AIC], AIC), ops_of(queues[AIV], AIV)
        self.running_ops = tuple([] if queues[queue].is_idle else self.ops[queue] for queue in BOTH)

    def entry(self, place: Place) -> Entry:
        return self.queues[place.queue].entries[place.position]

    def op(self, place: Place) -> str:
        return self.ops[place.queue][place.position]

    def places_of(self, op: str) -> Iterator[Place]:
        """On the queues that run."""
        for queue, ops in enumerate(self.running_ops):
            yield from (Place(queue, position) for position, own in enumerate(ops) if own == op)

    def task_text(self, index: int) -> str:
        if index == EXIT:
            return "an exit event"
        task = self.tasks.get(index)
        return f"{task.name} (task {index})" if task else f"task {index}"

    def entry_text(self, place: Place) -> str:
        index = self.entry(place).node_index
        if self.entry(place).type == "SYNC":
            return f"the {self.op(place)} at {place}, beside {self.task_text(index)}"
        return f"{self.task_text(index)} at {place}"

    @property
    def members(self) -> Members:
        return self._read_members().get(self.id, {})

    @cached_property
    def members_without_task(self) -> list[int]:
        with_task = {task.node.node_id for task in self.tasks.values() if task.node}
        return [node_id for node_id in self.members if node_id not in with_task]

    @cached_property
    def mix_tasks(self) -> list[Task]:
        return [task for task in self.tasks.values() if task.op == KERNEL and len(task.places) == len(BOTH)]

    @cached_property
    def has_unmapped_events(self) -> bool:
        return any(task.op != KERNEL for task in self.unmapped)

    @cached_property
    def has_debug_sync(self) -> bool:
        return any(entry.is_debug_sync for queue in self.queues if not queue.is_idle for entry in queue.entries)

    @cached_property
    def syncs(self) -> Syncs:
        return Syncs.of(self.running_ops)

    @cached_property
    def requirements(self) -> Requirements:
        assert self.span
        return Requirements(self.span, self.tasks.values(), self.exits)

    @cached_property
    def gates(self) -> list[progress.Gate]:
        return [*progress.pair_gates(self.syncs), *(self.requirements.notify_gates() if self.model else ())]

    @cached_property
    def unordered(self) -> tuple[dict[tuple[int, int], set[tuple[Place, Place]]], bool]:
        return self.requirements.unordered(self.syncs)

"""The planner's own input: a small JSON document of tasks and edges."""

from collections import Counter
from typing import Literal

import msgspec

from auditor.errors import UnreadableError
from auditor.kinds.superkernel.formats.queues import BOTH, QUEUE_NAMES, queue_text
from auditor.kinds.superkernel.plan.planner import Edge, Orders, TaskId, task_graph


class ProblemTask(msgspec.Struct):
    id: TaskId
    type: Literal["AIC", "AIV", "MIX"]
    name: str | None = None


class _Queues(msgspec.Struct, forbid_unknown_fields=True):
    aic: list[TaskId] = []
    aiv: list[TaskId] = []


class Problem(msgspec.Struct):
    tasks: list[ProblemTask]
    edges: list[Edge]
    queues: _Queues | None = None

    def orders(self, place: str) -> Orders:
        """The given queues, or else the tasks in a topological order. `place` names the input in errors."""
        types = {task.id: task.type for task in self.tasks}
        if len(types) < len(self.tasks):
            raise UnreadableError(f"{place}: task {_most_common([task.id for task in self.tasks])!r} is listed twice")
        for number, edge in enumerate(self.edges):
            for task in edge:
                if task not in types:
                    raise UnreadableError(f"{place}: edges[{number}] names {task!r}, which is no task")
        ids = list(types)
        ordered = [ids[node] for node in task_graph(ids, self.edges).order.tolist()]
        own = [[task for task in ordered if types[task] in (queue_text(queue), "MIX")] for queue in BOTH]
        if not self.queues:
            return own
        given = self.queues.aic, self.queues.aiv
        for name, listed, expected in zip(QUEUE_NAMES, given, own, strict=True):
            for task in Counter(expected) - Counter(listed):
                raise UnreadableError(f"{place}: queues.{name} lacks task {task!r}, of type {types[task]}")
            for task in Counter(listed) - Counter(expected):
                why = "twice" if task in expected else f"of type {types[task]}" if task in types else "which is no task"
                raise UnreadableError(f"{place}: queues.{name} lists {task!r}, {why}")
        return given


def _most_common(tasks: list[TaskId]) -> TaskId:
    return Counter(tasks).most_common(1)[0][0]

"""The least barriers and set/wait pairs that enforce a set of edges on two given queues."""

from collections.abc import Sequence
from itertools import chain, pairwise

import msgspec
import numpy as np

from auditor.algorithms.dag import Graph
from auditor.kinds.superkernel.formats.queues import BOTH, QUEUE_NAMES

TaskId = int | str
Edge = tuple[TaskId, TaskId]
Orders = Sequence[Sequence[TaskId]]  # the tasks of each queue; a MIX task is in both


class Barrier(msgspec.Struct, frozen=True, gc=False):
    queue: str
    after: TaskId


class Pair(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    sender: str = msgspec.field(name="from")
    set_after: TaskId
    wait_before: TaskId


class SyncPlan(msgspec.Struct):
    barriers: list[Barrier]
    pairs: list[Pair]

    @property
    def size(self) -> int:
        return len(self.barriers) + len(self.pairs)


def minimal_plan(orders: Orders, edges: Sequence[Edge]) -> SyncPlan:
    """The smallest plan that is correct, guarded and tight. `find_cycle` must have found none."""
    plan = SyncPlan([], [])
    for queue in BOTH:
        order, name = orders[queue], QUEUE_NAMES[queue]
        position = {task: place for place, task in enumerate(order)}
        need: dict[TaskId, int] = {}
        for source, target in edges:
            need[target] = max(need.get(target, -1), position.get(source, -1))

        # A cross-queue edge gets a pair unless an earlier receiver already waits for as late a sender.
        senders, covered = set(), -1
        for task in orders[1 - queue]:
            if need.get(task, -1) > covered:
                covered = need[task]
                senders.add(covered)
                plan.pairs.append(Pair(name, order[covered], task))

        # Any other barrier goes as late as it can, where it serves the most edges.
        last_barrier = -1
        for place, task in enumerate(order[1:], 1):
            if place - 1 in senders or need.get(task, -1) > last_barrier:
                last_barrier = place - 1
                plan.barriers.append(Barrier(name, order[last_barrier]))
        if len(order) - 1 in senders:
            plan.barriers.append(Barrier(name, order[-1]))
    return plan


def find_cycle(orders: Orders, edges: Sequence[Edge]) -> list[TaskId] | None:
    """A cycle in the edges and queue orders together, with its first task again at the end."""
    tasks = list(dict.fromkeys(chain(*orders)))
    cycle = shortest_cycle(task_graph(tasks, [*edges, *chain.from_iterable(map(pairwise, orders))]))
    return [tasks[node] for node in cycle] if cycle else None


def task_graph(tasks: Sequence[TaskId], edges: Sequence[Edge]) -> Graph:
    number = {task: node for node, task in enumerate(tasks)}
    ends = np.array([number[task] for edge in edges for task in edge], np.int64)
    return Graph(len(tasks), ends[::2], ends[1::2])


def shortest_cycle(graph: Graph) -> list[int] | None:
    """A shortest one through the first node that lies on any."""
    cycles = graph.cycles()
    return graph.path(first := int(cycles[0][0]), first) if cycles else None

"""The tasks in a scope's queues, and the graph node behind each."""

from collections.abc import Iterable

import msgspec

from auditor.kinds.superkernel.formats.captured import KernelParams, Model, Node
from auditor.kinds.superkernel.formats.logs import ScopeLog
from auditor.kinds.superkernel.formats.queues import BOTH, EXIT, Place, Queues

KERNEL, NOTIFY, EVENT_WAIT, RESET = "kernel", "notify", "event-wait", "reset"
OP_OF_ENTRY = {"FUNC": KERNEL, "EVENT_NOTIFY": NOTIFY, "EVENT_WAIT": EVENT_WAIT, "EVENT_RESET": RESET}
OP_OF_NODE = {"KERNEL": KERNEL, "NOTIFY": NOTIFY, "WAIT": EVENT_WAIT, "RESET": RESET}


class Task(msgspec.Struct, gc=False):
    """A kernel or an event. A MIX kernel has two `places`, one for each half."""

    index: int
    op: str
    node: Node | None
    places: list[Place]

    @property
    def kernel(self) -> KernelParams | None:
        return self.node.kernel if self.node else None

    @property
    def name(self) -> str:
        return kernel.func_name if (kernel := self.kernel) else self.op


def find_tasks(queues: Queues, log: ScopeLog | None, model: Model | None) -> tuple[dict[int, Task], list[Place]]:
    """The tasks by ascending index, and the places of the exit events."""
    tasks: dict[int, Task] = {}
    exits = []
    for queue in BOTH:
        for position, entry in enumerate(queues[queue].entries):
            if not (op := OP_OF_ENTRY.get(entry.type)):
                continue
            place, index = Place(queue, position), entry.node_index
            if index == EXIT:
                exits.append(place)
            elif index in tasks:
                tasks[index].places.append(place)
            else:
                node = None
                if model and log:
                    node = model.node(log.queues[queue][position].node_id)
                elif model and op == KERNEL:
                    node = model.kernels_by_arguments.get(entry.argument)
                fits = node and not node.is_scope_node and OP_OF_NODE.get(node.node_type) == op
                tasks[index] = Task(index, op, node if fits else None, [place])
    return dict(sorted(tasks.items())), exits


def queue_orders(tasks: Iterable[Task]) -> tuple[list[int], list[int]]:
    """The indices of the tasks on each queue, in its order."""
    orders: tuple[list[int], list[int]] = [], []
    for place, index in sorted((place, task.index) for task in tasks for place in task.places):
        orders[place.queue].append(index)
    return orders

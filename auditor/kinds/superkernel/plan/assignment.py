"""From a graph alone to scopes, each with its tasks on the two queues."""

from collections.abc import Iterable, Iterator

from auditor.kinds.superkernel.formats.captured import Model, Node
from auditor.kinds.superkernel.formats.queues import AIC, AIV, Place
from auditor.kinds.superkernel.model.tasks import EVENT_WAIT, KERNEL, NOTIFY, OP_OF_NODE, RESET, Task


def assign(model: Model) -> Iterator[list[Task]]:
    """The tasks of each scope, in a topological order that both queues follow. The graph has no cycle."""
    for members in _fusable_groups(model):
        if tasks := _tasks(model, members):
            yield tasks


def _fusable_groups(model: Model) -> list[list[int]]:
    """Nodes with equally many unfusable nodes on the longest way to them. No path leaves such a group and returns."""
    depth = [0] * len(model.nodes)
    groups: dict[int, list[int]] = {}
    for number in model.graph.order.tolist():
        is_fusable = _is_fusable(model.nodes[number])
        if is_fusable:
            groups.setdefault(depth[number], []).append(number)
        for successor in model.graph.successors(number).tolist():
            depth[successor] = max(depth[successor], depth[number] + (not is_fusable))
    return [groups[level] for level in sorted(groups)]


def _is_fusable(node: Node) -> bool:
    return bool(node.kernel.queues) if node.kernel else node.node_type in OP_OF_NODE


def _tasks(model: Model, members: list[int]) -> list[Task]:
    nodes = {number: model.nodes[number] for number in members}
    used = {queue for node in nodes.values() if node.kernel for queue in node.kernel.queues}
    if not used:
        return []
    links = [
        (number, following)
        for number, node in nodes.items()
        if node.next_node_id != "none" and (following := model.numbers[node.next_node_id]) in nodes
    ]
    before = _queue_of_neighbour(nodes, links)
    after = _queue_of_neighbour(nodes, (link[::-1] for link in reversed(links)))
    notified = {node.event for node in nodes.values() if node.node_type == "NOTIFY"}

    tasks: list[Task] = []
    lengths = [0, 0]
    for number, node in nodes.items():
        op = OP_OF_NODE[node.node_type]
        if (
            node.is_scope_node
            or (op == EVENT_WAIT and node.event in notified)
            or (op == NOTIFY and _is_consumed_within(model, number, nodes))
            or (op == RESET and number not in after)  # it can run after the launch
        ):
            continue
        if op == KERNEL and node.kernel:
            queues = node.kernel.queues
        else:
            queue = (after if op == EVENT_WAIT else before).get(number, AIV)
            queues = (queue if queue in used else 1 - queue,)
        tasks.append(Task(len(tasks), op, node, [Place(queue, lengths[queue]) for queue in queues]))
        for queue in queues:
            lengths[queue] += 1
    return tasks


def _queue_of_neighbour(nodes: dict[int, Node], links: Iterable[tuple[int, int]]) -> dict[int, int]:
    """For each node, where the nearest kernel behind it along the links puts an event: AIC for a cube kernel."""
    queues: dict[int, int] = {}
    for number, following in links:
        if kernel := nodes[number].kernel:
            queues[following] = AIC if kernel.queues == (AIC,) else AIV
        elif number in queues:
            queues[following] = queues[number]
    return queues


def _is_consumed_within(model: Model, notify: int, nodes: dict[int, Node]) -> bool:
    """A notify with no wait in the model may have one elsewhere, so it stays."""
    successors = model.graph.successors(notify).tolist()
    waits = [
        n for n in successors if model.nodes[n].node_type == "WAIT" and model.nodes[n].event == nodes[notify].event
    ]
    return bool(waits) and all(wait in nodes for wait in waits)

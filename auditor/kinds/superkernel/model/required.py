"""What the streams and events of the graph ask of one scope's tasks.

Required pairs can be quadratic in number. But whatever follows a step also follows the earlier steps of
that queue, so each task keeps four sources only: the latest kernel and event wait of each queue.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from auditor.algorithms.arrays import Bools, Ints, marks
from auditor.algorithms.dag import Graph
from auditor.kinds.superkernel.formats.captured import Node
from auditor.kinds.superkernel.formats.queues import BOTH, EXIT, Place
from auditor.kinds.superkernel.model.flow import latest_arriving
from auditor.kinds.superkernel.model.order import STRIDE, Demands, Syncs
from auditor.kinds.superkernel.model.progress import Gate
from auditor.kinds.superkernel.model.spans import Span
from auditor.kinds.superkernel.model.tasks import EVENT_WAIT, KERNEL, NOTIFY, Task

# How far the search for unordered pairs goes in one scope. After that it names the latest sources only.
SEARCH_EDGES = 100_000
SEARCH_PAIRS = 5000

# A source's column is its queue, plus this.
_COLUMN_BASE = {KERNEL: 0, EVENT_WAIT: 2}


class Requirements:
    """Nodes are numbered within the scope's span of the graph. Tasks have no structural faults."""

    def __init__(self, span: Span, tasks: Iterable[Task], exits: Iterable[Place] = ()) -> None:
        model, self._numbers, edges = span
        self._model, self._tasks, self._exits = model, list(tasks), list(exits)
        mapped = {model.numbers[task.node.node_id]: task for task in self._tasks if task.node}
        self._task_at = dict(zip(self._numbers.searchsorted(list(mapped)).tolist(), mapped.values(), strict=True))
        self._sources = self._numbers.searchsorted(model.sources[edges])
        self._targets = self._numbers.searchsorted(model.targets[edges])
        self._is_event_edge = model.is_event_edge[edges]
        self._is_kernel, self._is_wait = self._marks(KERNEL), self._marks(EVENT_WAIT)
        # The wait itself enforces the event edges that enter it.
        self._is_required_edge = ~(self._is_event_edge & self._is_wait[self._targets])
        self._own = self._steps(_COLUMN_BASE, 4)
        self._latest = self._flow(self._is_required_edge, self._own, self._is_kernel)
        self._index_at = {place: task.index for task in self._tasks for place in task.places}
        self.demands, self._target_nodes = self._demands()

    @cached_property
    def edges(self) -> list[tuple[int, int]]:
        """Required pairs that imply all others, given the queues' orders. Exit events are left out."""
        demands = self.demands[self._target_nodes >= 0]
        sources = self._indices(demands.source_queue, demands.source)
        return list(zip(sources, self._indices(demands.target_queue, demands.target), strict=True))

    def unordered(self, syncs: Syncs) -> tuple[dict[tuple[int, int], set[tuple[Place, Place]]], bool]:
        """For each required pair of indices that may overlap, the entries at fault; and whether these are all."""
        horizons = syncs.horizon(self.demands)
        pairs: dict[tuple[int, int], set[tuple[Place, Place]]] = {}
        followed, added, is_whole = 0, 0, True
        for row in np.flatnonzero(self.demands.source >= horizons).tolist():
            queue, node = int(self.demands.source_queue[row]), int(self._target_nodes[row])
            target = Place(int(self.demands.target_queue[row]), int(self.demands.target[row]) // STRIDE)
            steps = {int(self.demands.source[row])}
            for step in self._late_sources(node, int(self._columns[row]), int(horizons[row])):
                if followed >= SEARCH_EDGES or added >= SEARCH_PAIRS:
                    is_whole = False
                    break
                followed += 1
                added += step >= 0 and step not in steps
                steps.add(step)
            for source in (Place(queue, step // STRIDE) for step in steps if step >= 0):
                pairs.setdefault((self._index_at[source], self._index_at.get(target, EXIT)), set()).add(
                    (source, target)
                )
        return dict(sorted(pairs.items())), is_whole

    def notify_gates(self) -> Iterator[Gate]:
        """An event wait blocks until the scope's own notifies that lead to it have run."""
        if not self._is_wait.any():
            return
        is_followed = self._is_event_edge | ~self._is_task[self._sources]
        latest = self._flow(is_followed, self._steps({NOTIFY: 0}, 2), self._is_task)
        for node, task in self._waits():
            own_queue, position = task.places[0]
            for queue, step in enumerate(latest[node].tolist()):
                if step >= 0:
                    yield Gate(own_queue, position * STRIDE, queue, step)

    def waits_after_exit(self) -> Iterator[tuple[Task, Node]]:
        """Each event wait that depends on a kernel which starts after the scope, with that kernel."""
        if not self._is_wait.any():
            return
        nodes = [self._model.nodes[number] for number in self._numbers.tolist()]
        last_task = self._flow(~self._is_event_edge, _numbered(self._is_task), self._is_task)[:, 0]
        is_later = np.array([node.kernel is not None for node in nodes]) & ~self._is_task & (last_task >= 0)
        latest = self._flow(np.ones(len(self._sources), np.bool_), _numbered(is_later), self._is_task)[:, 0]
        yield from ((task, nodes[latest[node]]) for node, task in self._waits() if latest[node] >= 0)

    def _demands(self) -> tuple[Demands, Ints]:
        """With the node of each target, which is -1 for an exit event."""
        rows = [
            (node, *place, task.op != KERNEL)
            for node, task in self._task_at.items()
            if task.op != EVENT_WAIT
            for place in task.places
        ]
        rows += [(-1, *place, True) for place in self._exits]
        node, queue, position, is_event = np.array(rows, np.int64).reshape(-1, 4).T
        latest = self._latest
        if self._exits:  # they follow every source, which is the row that node -1 finds
            latest = np.vstack((latest, [max(steps, default=-1) for steps in self._all_sources]))
        target, self._columns = np.nonzero(latest[node] >= 0)
        between_events = (is_event[target] > 0) & (self._columns >= _COLUMN_BASE[EVENT_WAIT])
        sources = self._columns % len(BOTH), latest[node[target], self._columns]
        return Demands(*sources, queue[target], position[target] * STRIDE, between_events), node[target]

    def _late_sources(self, node: int, column: int, horizon: int) -> Iterator[int]:
        """The steps of a node's sources that lie past the horizon, and -1 for each edge followed in vain."""
        if node < 0:
            steps = self._all_sources[column]
            yield from map(int, steps[steps.searchsorted(horizon) :])
            return
        frontier, visited = [node], {node}
        while frontier:
            for before in self._backwards.successors(frontier.pop()).tolist():
                step = int(self._own[before, column])
                yield step if step >= horizon else -1
                leads_on = not self._is_kernel[before] and self._latest[before, column] >= max(horizon, 0)
                if leads_on and before not in visited:
                    visited.add(before)
                    frontier.append(before)

    @cached_property
    def _all_sources(self) -> list[Ints]:
        """The ascending steps of each column, with those of unmapped tasks."""
        columns: list[list[int]] = [[] for _ in range(4)]
        for task in self._tasks:
            for queue, position in task.places if task.op in _COLUMN_BASE else ():
                columns[_COLUMN_BASE[task.op] + queue].append(position * STRIDE)
        return [np.array(sorted(steps), np.int64) for steps in columns]

    @cached_property
    def _backwards(self) -> Graph:
        return Graph(len(self._numbers), self._targets[self._is_required_edge], self._sources[self._is_required_edge])

    @cached_property
    def _is_task(self) -> Bools:
        return marks(len(self._numbers), np.array(list(self._task_at), np.int64))

    def _marks(self, op: str) -> Bools:
        nodes = [node for node, task in self._task_at.items() if task.op == op]
        return marks(len(self._numbers), np.array(nodes, np.int64))

    def _waits(self) -> Iterator[tuple[int, Task]]:
        return ((node, task) for node, task in self._task_at.items() if task.op == EVENT_WAIT)

    def _steps(self, column_bases: dict[str, int], width: int) -> Ints:
        steps = np.full((len(self._numbers), width), -1, np.int64)
        for node, task in self._task_at.items():
            for queue, position in task.places if task.op in column_bases else ():
                steps[node, column_bases[task.op] + queue] = position * STRIDE
        return steps

    def _flow(self, edges: Bools, own: Ints, stops: Bools) -> Ints:
        return latest_arriving(self._sources[edges], self._targets[edges], own, stops)

    def _indices(self, queues: Ints, steps: Ints) -> list[int]:
        return [self._index_at[place] for place in map(Place, queues.tolist(), (steps // STRIDE).tolist())]


def _numbered(nodes: Bools) -> Ints:
    """One column, in which each of these nodes has its own number."""
    return np.where(nodes, np.arange(len(nodes)), -1)[:, np.newaxis]

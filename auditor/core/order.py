"""What waits for what among the tasks of a sequence, a function or a scope."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from auditor.algorithms.arrays import Ints
from auditor.algorithms.dag import Graph
from auditor.algorithms.dag.ancestry import nearest_forks
from auditor.core.tasks import Ancestry, ancestry_of

Record = dict[str, Any]
# The relations of other tasks to one: by task, how the two are joined directly, or None if only through others.
Relatives = dict[int, str | None]


class Order(ABC):
    """Tasks go by the dump's own ids. `place` says where in the trace they are."""

    place: Record

    @abstractmethod
    def describe(self, tasks: Sequence[int]) -> list[Record]: ...

    @abstractmethod
    def relatives(self, task: int, later: bool) -> Relatives: ...

    @abstractmethod
    def path(self, source: int, target: int) -> list[Record] | None: ...

    def ancestry(self, first: int, second: int) -> Ancestry | None:
        return None

    def around(self, task: int, indirect: bool) -> Record:
        """The counts include indirect relatives even where the lists do not."""
        answer = self.place | {"task": self.describe([task])[0]}
        for key, later in (("waits_for", False), ("waited_for_by", True)):
            relatives = self.relatives(task, later)
            shown = [other for other, via in relatives.items() if via or indirect]
            answer[key] = [one | {"via": relatives[one["task"]] or "indirect"} for one in self.describe(shown)]
            answer[f"{key}_count"] = len(relatives)
        return answer

    def between(self, first: int, second: int) -> Record:
        """There is a path each way only on a cycle. Members of one wrap need none: flags in their code order them."""
        paths = [path for ends in ((first, second), (second, first)) if (path := self.path(*ends))]
        tasks = self.describe([first, second])
        same_wrap = "wrap" in tasks[0] and tasks[0]["wrap"] == tasks[1].get("wrap")
        ancestry = None if paths or same_wrap else self.ancestry(first, second)
        return self.place | {
            "tasks": tasks,
            "ordered": bool(paths),
            "same_wrap": same_wrap,
            "paths": paths,
            "ancestry": ancestry,
        }


@dataclass
class GraphOrder(Order):
    """`ids` has each node's task, `edges` each edge's label by its two nodes, and `records` describes nodes."""

    place: Record
    ids: list[int]
    edges: Mapping[tuple[int, int], str]
    records: Callable[[list[int]], list[Record]]

    def __post_init__(self) -> None:
        self._nodes = {task: node for node, task in enumerate(self.ids)}
        self._ends: Ints = np.array(list(self.edges), np.int64).reshape(-1, 2).T
        self.graph = Graph(len(self.ids), *self._ends)

    def describe(self, tasks: Sequence[int]) -> list[Record]:
        return self.records([self._nodes[task] for task in tasks])

    def relatives(self, task: int, later: bool) -> Relatives:
        node, graph = self._nodes[task], self.graph if later else Graph(len(self.ids), *self._ends[::-1])
        reached = np.flatnonzero(graph.reaches(np.full(graph.size, node), np.arange(graph.size))).tolist()
        labels = {other: self.edges.get((node, other) if later else (other, node)) for other in reached}
        return {self.ids[other]: label for other, label in labels.items() if label or other != node}

    def path(self, source: int, target: int) -> list[Record] | None:
        if not (nodes := self.graph.path(self._nodes[source], self._nodes[target])):
            return None
        labels = [None, *(self.edges[edge] for edge in pairwise(nodes))]
        return [record | {"via": label} for record, label in zip(self.records(nodes), labels, strict=True)]

    def ancestry(self, first: int, second: int) -> Ancestry:
        ends = sorted((self._nodes[first], self._nodes[second]))
        [fork] = nearest_forks(self.graph, np.array(ends[:1]), np.array(ends[1:]))
        paths = [[self.ids[node] for node in path] for path in fork or ()]
        ancestor = self.records(fork[0][:1])[0] if fork else None
        return ancestry_of(ancestor, paths, [self.ids[node] for node in ends])

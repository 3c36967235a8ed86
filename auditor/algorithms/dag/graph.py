"""A directed graph over dense node numbers, in memory linear in its size."""

from collections import deque
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from auditor.algorithms.arrays import Bools, Ints, changes, marks, offsets
from auditor.algorithms.dag import routines

# Sources per sweep: their bits fill one cache line per node.
SWEEP_WIDTH = 512


class Graph:
    """Edges may repeat and form cycles. Many unconnected graphs can share one `Graph` at no extra cost."""

    def __init__(self, size: int, sources: Ints, targets: Ints) -> None:
        for ends in (sources, targets):
            if len(ends) and not 0 <= ends.min() <= ends.max() < size:  # routines check no bounds
                raise IndexError("an edge leaves the graph")
        self.size = size
        self._starts, self._sources, self._targets = _adjacency(size, sources, targets)

    def successors(self, node: int) -> Ints:
        return self._targets[self._starts[node] : self._starts[node + 1]]

    @property
    def order(self) -> Ints:
        """The nodes in topological order, with the members of a cycle side by side."""
        return self._sorted[0]

    @property
    def position(self) -> Ints:
        """Each node's place in `order`. Nodes that reach one another share the first of their places."""
        return self._sorted[1]

    def cycles(self) -> list[Ints]:
        """The ascending members of each strongly connected component that has an edge."""
        sources = self._sources
        inner = self.position[sources] == self.position[self._targets]
        nodes = np.flatnonzero(marks(self.size, sources[inner]))
        nodes = nodes[np.argsort(self.position[nodes], kind="stable")]
        return np.split(nodes, np.flatnonzero(changes(self.position[nodes])))[1:]

    def path(self, source: int, target: int) -> list[int] | None:
        """A shortest path of at least one edge, ends included. From a node to itself that is a cycle."""
        came_from: dict[int, int] = {}
        frontier = deque([source])
        while frontier and target not in came_from:
            node = frontier.popleft()
            for successor in self.successors(node).tolist():
                if successor not in came_from and self.position[successor] <= self.position[target]:
                    came_from[successor] = node
                    frontier.append(successor)
        if target not in came_from:
            return None
        path = [target, came_from[target]]
        while path[-1] != source:
            path.append(came_from[path[-1]])
        return path[::-1]

    def reaches(self, sources: Ints, targets: Ints) -> Bools:
        """Whether each source reaches the target beside it. A node reaches itself."""
        return self._joined(sources, targets, directions=1)

    def are_ordered(self, few: Ints, others: Ints) -> Bools:
        """Whether a path joins each pair, either way. The cost grows with the distinct nodes among `few`."""
        return self._joined(few, others, directions=2)

    def _joined(self, sources: Ints, targets: Ints, directions: int) -> Bools:
        start, goal = self.position[sources], self.position[targets]
        result: Bools = start == goal
        pending = np.flatnonzero(start < goal if directions == 1 else ~result)
        pending = pending[np.argsort(start[pending], kind="stable")]
        is_new = changes(start[pending])
        origins, origin_of = sources[pending][is_new], np.cumsum(is_new) - 1
        for first in range(0, len(origins), SWEEP_WIDTH):
            low, high = np.searchsorted(origin_of, (first, first + SWEEP_WIDTH))
            queries, bit = pending[low:high], origin_of[low:high] - first
            apart = self._sweep(origins[first : first + SWEEP_WIDTH], targets[queries], directions)
            result[queries] = apart[np.arange(len(queries)), bit >> 3] >> (bit & 7) & 1 == 0
        return result

    def unordered(self, sources: Ints, targets: Ints) -> NDArray[np.uint8]:
        """A bit matrix: bit `j & 7` of `[i, j >> 3]` says that no path joins target i and source j.

        Pass from 1 to `SWEEP_WIDTH` sources. Bits past the last source are meaningless.
        """
        return self._sweep(sources, targets, directions=2)

    def _sweep(self, origins: Ints, goals: Ints, directions: int) -> NDArray[np.uint8]:
        starts, targets = self._condensed
        apart = np.empty((len(goals), -(-len(origins) // 64)), np.uint64)
        steps = directions * apart.shape[1] * (self.size + len(targets) + len(goals))
        scratch = np.empty((self.size, apart.shape[1]), np.uint64), np.empty(self.size, np.bool_)
        routines.sweep(starts, targets, self.position, origins, goals, directions, apart, *scratch, steps=steps)
        return apart.view(np.uint8)

    @cached_property
    def _sorted(self) -> tuple[Ints, Ints]:
        order, position = np.arange(self.size), np.arange(self.size)
        if (self._sources >= self._targets).any():
            position[:] = -1
            work = np.zeros((5, self.size), np.int64)
            steps = 3 * (self.size + len(self._targets))
            routines.sort_components(self._starts, self._targets, work, order, position, steps=steps)
        return order, position

    @cached_property
    def _condensed(self) -> tuple[Ints, Ints]:
        """The same edges between positions, where every edge leads forward or stays in place."""
        return _adjacency(self.size, self.position[self._sources], self.position[self._targets])[::2]


def _adjacency(size: int, sources: Ints, targets: Ints) -> tuple[Ints, Ints, Ints]:
    """Where each node's edges start, and both ends of the edges in that order."""
    sources, targets = sources.astype(np.int64, copy=False), targets.astype(np.int64, copy=False)
    starts = offsets(np.bincount(sources, minlength=size))
    if (sources[1:] >= sources[:-1]).all():
        return starts, sources, targets
    ends = np.empty_like(sources), np.empty_like(targets)
    routines.sort_edges(sources, targets, starts.copy(), *ends, steps=len(sources))
    return starts, *ends

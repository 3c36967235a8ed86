"""A directed graph over dense node numbers, in memory linear in its size."""

from collections import deque
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from auditor.arrays import Bools, Ints, changes, offsets
from auditor.dag import kernels

# Sources per sweep: their bits fill one cache line per node.
SWEEP_WIDTH = 512


class Graph:
    """Edges may repeat and form cycles. Many unconnected graphs can share one `Graph` at no extra cost."""

    def __init__(self, size: int, sources: Ints, targets: Ints) -> None:
        for ends in (sources, targets):
            if len(ends) and not 0 <= ends.min() <= ends.max() < size:  # kernels check no bounds
                raise IndexError("an edge leaves the graph")
        self.size = size
        self._starts, self._targets = _adjacency(size, sources, targets)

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
        sources = self._sources()
        inner = self.position[sources] == self.position[self._targets]
        nodes = np.unique(sources[inner])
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
        start, goal = self.position[sources], self.position[targets]
        result: Bools = start == goal
        pending = np.flatnonzero(start < goal)
        pending = pending[np.argsort(start[pending], kind="stable")]
        is_new = changes(start[pending])
        origins, origin_of = start[pending][is_new], np.cumsum(is_new) - 1
        for first in range(0, len(origins), SWEEP_WIDTH):
            low, high = np.searchsorted(origin_of, (first, first + SWEEP_WIDTH))
            queries, bit = pending[low:high], origin_of[low:high] - first
            window = origins[first], goal[queries].max()
            bits = self._sweep(origins[first : first + SWEEP_WIDTH], *window, forward=True)
            result[queries] = bits.view(np.uint8)[goal[queries] - window[0], bit >> 3] >> (bit & 7) & 1
        return result

    def unordered(self, sources: Ints, targets: Ints) -> NDArray[np.uint8]:
        """A bit matrix: bit `j & 7` of `[i, j >> 3]` says that no path joins target i and source j.

        Pass at most `SWEEP_WIDTH` sources. Bits past the last source are meaningless.
        """
        start, goal = self.position[sources], self.position[targets]
        first, last = min(start.min(), goal.min()), max(start.max(), goal.max())
        ordered = self._sweep(start, first, last, forward=True)
        ordered |= self._sweep(start, first, last, forward=False)
        return np.invert(ordered.take(goal - first, axis=0)).view(np.uint8)

    def _sweep(self, origins: Ints, first: int, last: int, forward: bool) -> kernels.Words:
        """For each position from `first` to `last`, which origins reach it (or, backwards, it reaches)."""
        starts, targets = self._condensed
        bits = np.zeros((last - first + 1, -(-len(origins) // 64)), np.uint64)
        bit = np.arange(len(origins))
        np.bitwise_or.at(bits.view(np.uint8), (origins - first, bit >> 3), (1 << (bit & 7)).astype(np.uint8))
        # Nothing spreads to the near side of the origins.
        low, high = (origins.min(), last) if forward else (first, origins.max())
        steps = (high - low + starts[high + 1] - starts[low]) * bits.shape[1]
        kernels.sweep(starts, targets, low, bits[low - first : high - first + 1], forward, steps=steps)
        return bits

    def _sources(self) -> Ints:
        return np.repeat(np.arange(self.size), np.diff(self._starts))

    @cached_property
    def _sorted(self) -> tuple[Ints, Ints]:
        order, position = np.arange(self.size), np.arange(self.size)
        if (self._sources() >= self._targets).any():
            position[:] = -1
            work = np.zeros((5, self.size), np.int64)
            steps = 3 * (self.size + len(self._targets))
            kernels.sort_components(self._starts, self._targets, work, order, position, steps=steps)
        return order, position

    @cached_property
    def _condensed(self) -> tuple[Ints, Ints]:
        """The same edges between positions, where every edge leads forward or stays in place."""
        return _adjacency(self.size, self.position[self._sources()], self.position[self._targets])


def _adjacency(size: int, sources: Ints, targets: Ints) -> tuple[Ints, Ints]:
    by_source = np.argsort(sources, kind="stable")
    return offsets(np.bincount(sources, minlength=size)), targets[by_source].astype(np.int64, copy=False)

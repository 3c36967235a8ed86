"""The loops behind `Graph`. Node `n` has the successors `targets[starts[n]:starts[n + 1]]`."""

import numpy as np
from numpy.typing import NDArray

from auditor.arrays import Ints
from auditor.jit import Kernel

Words = NDArray[np.uint64]


@Kernel
def sort_components(starts: Ints, targets: Ints, work: Ints, order: Ints, position: Ints) -> None:
    """Tarjan's algorithm with explicit stacks. `work` is zeroed scratch, and `position` starts at -1.

    Components close in reverse topological order, so they are placed from the back. Searching from
    the last node first leaves a graph that is nearly sorted nearly as it is, which keeps sweeps short.
    """
    visit, low, next_edge, path, open_nodes = work[0], work[1], work[2], work[3], work[4]
    free = len(order)
    visits = depth = open_count = 0
    for origin in range(len(order) - 1, -1, -1):
        if visit[origin]:
            continue
        path[0] = origin
        depth = 1
        while depth:
            node = path[depth - 1]
            if not visit[node]:
                visits += 1
                visit[node] = low[node] = visits
                next_edge[node] = starts[node]
                open_nodes[open_count] = node
                open_count += 1
            if next_edge[node] < starts[node + 1]:
                successor = targets[next_edge[node]]
                if not visit[successor]:
                    path[depth] = successor
                    depth += 1
                    continue  # this edge is looked at again on return, to take over `low`
                if position[successor] < 0 and low[successor] < low[node]:
                    low[node] = low[successor]
                next_edge[node] += 1
                continue
            depth -= 1
            if low[node] == visit[node]:
                end = free
                while free == end or order[free] != node:
                    open_count -= 1
                    free -= 1
                    order[free] = open_nodes[open_count]
                for place in range(free, end):
                    position[order[place]] = free


@Kernel
def sweep(starts: Ints, targets: Ints, first: int, bits: Words, forward: bool) -> None:
    """Spread bits along the edges of a sorted graph. Row 0 of `bits` belongs to node `first`."""
    rows, words = bits.shape
    for step in range(rows):
        row = step if forward else rows - 1 - step
        for edge in range(starts[first + row], starts[first + row + 1]):
            other = targets[edge] - first
            if other < rows:
                source, sink = (row, other) if forward else (other, row)
                for word in range(words):
                    bits[sink, word] |= bits[source, word]

"""The loops behind `Graph`. Node `n` has the successors `targets[starts[n]:starts[n + 1]]`."""

import numpy as np
from numpy.typing import NDArray

from auditor.algorithms.arrays import Bools, Ints
from auditor.algorithms.jit import Routine

Words = NDArray[np.uint64]


@Routine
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


@Routine
def sweep(
    starts: Ints, targets: Ints, position: Ints, origins: Ints, goals: Ints, directions: int, apart: Words,
    bits: Words, has_bits: Bools,
) -> None:  # fmt: skip
    """Set bit j in row i of `apart` if origin j does not reach goal i, nor with two `directions` the reverse.

    The edges are those between positions. Each origin's bit spreads over just the positions that matter.
    `bits` and `has_bits` are scratch with a row for each position.
    """
    first = last = low = high = position[origins[0]]
    for origin in origins:
        low, high = min(low, position[origin]), max(high, position[origin])
    for goal in goals:
        first, last = min(first, position[goal]), max(last, position[goal])
    words = apart.shape[1]
    for direction in range(directions):
        begin, end = (low, max(high, last)) if direction == 0 else (min(low, first), high)
        count = end + 1 - begin
        for row in range(count):
            has_bits[row] = False
            for word in range(words):
                bits[row, word] = 0
        for bit in range(len(origins)):
            row = position[origins[bit]] - begin
            bits[row, bit >> 6] |= np.uint64(1) << np.uint64(bit & 63)
            has_bits[row] = True
        for step in range(count):
            row = count - 1 - step if direction else step
            for edge in range(starts[begin + row], starts[begin + row + 1]):
                other = targets[edge] - begin
                source, sink = (other, row) if direction else (row, other)
                if other < count and has_bits[source]:
                    has_bits[sink] = True
                    for word in range(words):
                        bits[sink, word] |= bits[source, word]
        for index in range(len(goals)):
            row = position[goals[index]] - begin
            for word in range(words):
                if direction == 0:
                    apart[index, word] = ~np.uint64(0)
                if 0 <= row < count:
                    apart[index, word] &= ~bits[row, word]


@Routine.on_items
def sort_edges(sources: Ints, targets: Ints, places: Ints, sorted_sources: Ints, sorted_targets: Ints) -> None:
    """A counting sort. `places` starts as where each node's edges are to begin."""
    for edge in range(len(sources)):
        place = places[sources[edge]]
        sorted_sources[place], sorted_targets[place], places[sources[edge]] = sources[edge], targets[edge], place + 1

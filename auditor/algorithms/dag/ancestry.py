"""The nearest common ancestors of pairs of nodes, and the paths down from them."""

import numpy as np

from auditor.algorithms.arrays import Ints, index_in_stretch
from auditor.algorithms.dag.graph import SWEEP_WIDTH, Graph
from auditor.algorithms.dag.routines import Words

Fork = tuple[list[int], list[int]]


def nearest_forks(graph: Graph, firsts: Ints, seconds: Ints) -> list[Fork | None]:
    """For each unordered pair, a path to either from their last common ancestor in topological order."""
    forks: list[Fork | None] = []
    for start in range(0, len(firsts), SWEEP_WIDTH):
        forks += _forks(graph, firsts[start : start + SWEEP_WIDTH], seconds[start : start + SWEEP_WIDTH])
    return forks


def _forks(graph: Graph, *sides: Ints) -> list[Fork | None]:
    goals = [graph.position[side] for side in sides]
    rows = int(max(goal.max() for goal in goals)) + 1
    reaching = [_reaching(graph, side, rows) for side in sides]
    last = _last_rows(reaching[0] & reaching[1])[: len(sides[0])]
    ancestors = np.where(last >= 0, graph.position[graph.order[last]], -1)
    left, right = (_descend(graph, ancestors, goal, bits) for goal, bits in zip(goals, reaching, strict=True))
    members = np.bincount(graph.position, minlength=graph.size)

    def nodes(positions: list[int], goal: int) -> list[int]:
        path: list[int] = graph.order[positions].tolist()
        # A position stands for a whole cycle, and the way through that has to be searched.
        return graph.path(path[0], goal) or path if members[positions].max() > 1 else path

    return [
        (nodes(left[pair], sides[0][pair]), nodes(right[pair], sides[1][pair])) if ancestor >= 0 else None
        for pair, ancestor in enumerate(ancestors.tolist())
    ]


def _reaching(graph: Graph, nodes: Ints, rows: int) -> Words:
    """For each of the first places in the order, a bit for each node that it is ordered with and not behind."""
    ordered = np.invert(graph.unordered(nodes, graph.order[:rows]))
    own, bit = np.zeros_like(ordered), np.arange(len(nodes))
    np.bitwise_or.at(own, (graph.position[nodes], bit >> 3), (1 << (bit & 7)).astype(np.uint8))
    return ordered.view(np.uint64) & np.bitwise_or.accumulate(own.view(np.uint64)[::-1], axis=0)[::-1]


def _last_rows(bits: Words) -> Ints:
    """For each bit, the last row that has it, or -1."""
    seen = np.bitwise_or.accumulate(bits[::-1], axis=0)
    gained = np.diff(seen, axis=0, prepend=np.uint64(0))
    rows = np.flatnonzero(gained.any(axis=1))
    row, bit = np.nonzero(np.unpackbits(gained[rows].view(np.uint8), axis=1, bitorder="little"))
    last = np.full(64 * bits.shape[1], -1)
    last[bit] = len(bits) - 1 - rows[row]
    return last


def _descend(graph: Graph, ancestors: Ints, goals: Ints, reaching: Words) -> list[list[int]]:
    """All pairs step together, each to its furthest successor that still reaches its goal."""
    starts, targets = graph._condensed
    paths, at = [[ancestor] for ancestor in ancestors.tolist()], ancestors.copy()
    while len(moving := np.flatnonzero((at >= 0) & (at != goals))):
        pair = np.repeat(moving, starts[at[moving] + 1] - starts[at[moving]])
        step = targets[starts[at[pair]] + index_in_stretch(pair)]
        pair, step = pair[step <= goals[pair]], step[step <= goals[pair]]
        leads_on = reaching.view(np.uint8)[step, pair >> 3] >> (pair & 7) & 1 > 0
        np.maximum.at(at, pair[leads_on], step[leads_on])
        for own, position in zip(moving.tolist(), at[moving].tolist(), strict=True):
            paths[own].append(position)
    return paths

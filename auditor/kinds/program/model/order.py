"""Which steps of a unit are ordered, by a graph with a few edges for each step, and two vector clocks.

The ops of a pipe that are ordered before a step are always its first so many, and those ordered after it its last so
many. So a clock needs one number for each pipe of each core.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from auditor.algorithms.arrays import Bools, Ints
from auditor.algorithms.columns import Columns
from auditor.algorithms.dag import Graph
from auditor.algorithms.jit import Routine
from auditor.kinds.program.model.forms import CORES, Role
from auditor.kinds.program.opcodes import Pipe

PIPES = Pipe.ALL.value
_OP, _SET, _WAIT = Role.OP.value, Role.SET.value, Role.WAIT.value
Clocks = NDArray[np.int32]


class Order:
    """Step `n` is the node `2 * n`. For an op, the next node says that it and all before it on its pipe are done."""

    def __init__(self, steps: Columns, is_in_order: Bools, sets: Ints, waits: Ints) -> None:
        """An op that `is_in_order` follows the earlier ops of its pipe. Each wait follows the set beside it."""
        self._steps = steps
        edges = np.empty((5 * len(steps) + 2 * PIPES * int((steps["start"] == Pipe.ALL).sum()), 2), np.int64)
        columns = *steps.arrays("part", "role", "start", "end"), is_in_order
        self._listed = edges[: _link(*columns, np.empty((2, PIPES), np.int64), edges, steps=6 * len(steps))]
        self._edges = np.concatenate([self._listed, 2 * np.column_stack([sets, waits])])
        self._graph = Graph(2 * len(steps), *np.ascontiguousarray(self._edges.T))

    @cached_property
    def cycles(self) -> list[Ints]:
        """For each set of steps that wait for one another, its ascending members."""
        return [np.unique(nodes // 2) for nodes in self._graph.cycles()]

    def cycle_through(self, step: int) -> list[int]:
        return list(dict.fromkeys(node // 2 for node in self._graph.path(2 * step, 2 * step) or ()))

    def rank(self, steps: Ints) -> Ints:
        """A step that is ordered before another has the lower rank."""
        return self._graph.position[2 * steps]

    def are_in_order(self, first: Ints, second: Ints) -> Bools:
        return self._graph.reaches(2 * first, 2 * second)

    def are_held_back(self, first: Ints, waits: Ints) -> Bools:
        """Whether each wait is ordered after the step beside it, even without the set that it waits for."""
        sources, targets = self._listed.T
        begin, end = np.searchsorted(targets, (2 * waits, 2 * waits + 1))
        is_held = np.zeros(len(waits), np.bool_)
        for edge in (begin, begin + 1):  # from the last wait or barrier on S, and from that on its own pipe
            is_held[edge < end] |= self._graph.reaches(2 * first[edge < end], sources[edge[edge < end]])
        return is_held

    def last_before(self, steps: Ints, lanes: Columns) -> Ints:
        """The last op that is ordered before each step and has the `core` and `end` beside it, or -1."""
        clocks, column_of = self._earlier
        return clocks[2 * steps, column_of[lanes["core"] * PIPES + lanes["end"]]].astype(np.int64) - 1

    def first_after(self, steps: Ints, lanes: Columns) -> Ints:
        """The first op that is each step or is ordered after it, with the `core` and `start` beside it, or past all."""
        clocks, column_of = self._later
        return len(self._steps) - clocks[2 * steps, column_of[lanes["core"] * PIPES + lanes["start"]]].astype(np.int64)

    @cached_property
    def _sorted_edges(self) -> Ints:
        return self._edges[np.argsort(self._graph.position[self._edges[:, 0]], kind="stable")]

    @cached_property
    def _earlier(self) -> tuple[Clocks, Ints]:
        ops = self._steps.where(self._steps["role"] == Role.OP)
        return self._clocks(self._sorted_edges, 2 * ops["step"] + 1, ops["core"] * PIPES + ops["end"], ops["step"] + 1)

    @cached_property
    def _later(self) -> tuple[Clocks, Ints]:
        ops = self._steps.where(self._steps["role"] == Role.OP)
        lanes, countdown = ops["core"] * PIPES + ops["start"], len(self._steps) - ops["step"]
        return self._clocks(self._sorted_edges[::-1, ::-1].copy(), 2 * ops["step"], lanes, countdown)

    def _clocks(self, edges: Ints, nodes: Ints, lanes: Ints, times: Ints) -> tuple[Clocks, Ints]:
        """The greatest time that reaches each node in each lane, and the column of each lane that is in use."""
        is_used = np.bincount(lanes, minlength=len(CORES) * PIPES) > 0
        column_of, clocks = np.cumsum(is_used) - 1, np.zeros((self._graph.size, is_used.sum()), np.int32)
        clocks[nodes, column_of[lanes]] = times
        _spread(edges, clocks, steps=len(edges) * clocks.shape[1])
        return clocks, column_of


@Routine.on_items
def _link(part: Ints, role: Ints, start: Ints, end: Ints, is_in_order: Bools, last: Ints, edges: Ints) -> int:
    """The edges within each core, by ascending targets.

    For each pipe, `last` has the node that holds back what starts there, and the one that follows what has ended there.
    """
    count = 0
    for step in range(len(part)):
        if not step or part[step] != part[step - 1]:
            for pipe in range(PIPES):
                last[0, pipe] = last[1, pipe] = -1
        node, own = 2 * step, role[step]
        follows_ops = is_in_order[step] if own == _OP else own != _WAIT
        if last[0, 0] >= 0:  # a wait on S holds back everything
            edges[count, 0], edges[count, 1], count = last[0, 0], node, count + 1
        for pipe in range(PIPES) if start[step] == PIPES else range(start[step], start[step] + 1):
            if pipe and last[0, pipe] >= 0:
                edges[count, 0], edges[count, 1], count = last[0, pipe], node, count + 1
            if follows_ops and last[1, pipe] >= 0:
                edges[count, 0], edges[count, 1], count = last[1, pipe], node, count + 1
            if own != _OP:
                last[1 if own == _SET else 0, pipe] = node
        if own == _OP:
            edges[count, 0], edges[count, 1], count = node, node + 1, count + 1
            if last[1, end[step]] >= 0:
                edges[count, 0], edges[count, 1], count = last[1, end[step]], node + 1, count + 1
            last[1, end[step]] = node + 1
    return count


@Routine.on_items
def _spread(edges: Ints, clocks: Clocks) -> None:
    """No edge into a node comes after an edge out of it."""
    for edge in range(len(edges)):
        source, target = edges[edge, 0], edges[edge, 1]
        for column in range(clocks.shape[1]):
            clocks[target, column] = max(clocks[target, column], clocks[source, column])

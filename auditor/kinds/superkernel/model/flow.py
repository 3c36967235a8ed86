"""Carrying the latest of several values along the edges of a graph, so that paths need not be listed."""

import numpy as np

from auditor.algorithms.arrays import Bools, Ints
from auditor.algorithms.dag import Graph
from auditor.algorithms.jit import Routine


def latest_arriving(sources: Ints, targets: Ints, own: Ints, stops: Bools) -> Ints:
    """For each node and column, the largest `own` value from which a path leads to it with no stop inside.

    `own` has a row for each node, and -1 stands for no value.
    """
    passing = ~stops[sources]
    # The members of a cycle share a position, and with it a row.
    row = Graph(len(own), sources[passing], targets[passing]).position
    arrived = np.full(own.shape, -1, np.int64)
    np.maximum.at(arrived, row[targets], own[sources])
    starts, ends = row[sources[passing]], row[targets[passing]]
    in_order = np.argsort(starts, kind="stable")
    _carry(starts[in_order], ends[in_order], arrived, steps=len(starts) * own.shape[1])
    return arrived[row]


@Routine
def _carry(starts: Ints, ends: Ints, values: Ints) -> None:
    for edge in range(len(starts)):
        start, end = starts[edge], ends[edge]
        for column in range(values.shape[1]):
            if values[start, column] > values[end, column]:
                values[end, column] = values[start, column]

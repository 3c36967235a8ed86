"""Most tensors are cut into tiles on a grid, and the tasks on one tile take turns. That much shows without a search."""

import numpy as np

from auditor.algorithms.arrays import Bools, Ints, marks
from auditor.algorithms.dag import Graph
from auditor.algorithms.geometry import on_grids
from auditor.algorithms.jit import Routine
from auditor.kinds.runtime.memory.operands import Operands


def in_orderly_tiles(operands: Operands, graph: Graph) -> Bools:
    """Mark operands that race with none of their own layout.

    With a tile's accesses in topological order, it is enough that each is ordered with the writes next to it.
    """
    layout = operands["layout"]
    is_grid = on_grids(operands.vectors.matrix, operands["offset"], operands["shape"], layout)
    is_grid[layout[operands["overruns"]]] = False
    is_orderly = is_grid[layout]
    on_grid = operands.where(is_orderly)
    tiles = on_grid.rows.groups("layout", "offset")
    shared = np.flatnonzero((tiles.having(on_grid["write"]) & (tiles.sizes() > 1))[tiles.number])
    if len(shared):
        shared = shared[np.argsort(graph.position[on_grid["node"][shared]], kind="stable")]
        tile, pairs = tiles.number[shared], np.empty((3, 2 * len(shared)), np.int64)
        accesses, nearest = on_grid.take(shared).rows.arrays("node", "write"), np.full((2, len(tiles.firsts)), -1)
        tile, writer, other = pairs[:, : _neighbours(tile, *accesses, nearest, pairs, steps=2 * len(shared))]
        is_orderly[is_orderly] = ~marks(len(tiles.firsts), tile[~graph.are_ordered(writer, other)])[tiles.number]
    return is_orderly


@Routine.on_items
def _neighbours(tile: Ints, node: Ints, writes: Bools, nearest: Ints, pairs: Ints) -> int:
    """A column (tile, writer, other node) for each access after a write, and for each read before one."""
    count = 0
    for row in range(len(tile)):
        before = nearest[0, tile[row]]
        if before >= 0 and before != node[row]:
            pairs[0, count], pairs[1, count], pairs[2, count] = tile[row], before, node[row]
            count += 1
        if writes[row]:
            nearest[0, tile[row]] = node[row]
    for row in range(len(tile) - 1, -1, -1):
        after = nearest[1, tile[row]]
        if writes[row]:
            nearest[1, tile[row]] = node[row]
        elif after >= 0 and after != node[row]:
            pairs[0, count], pairs[1, count], pairs[2, count] = tile[row], after, node[row]
            count += 1
    return count

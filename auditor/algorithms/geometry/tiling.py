"""Whether sets of boxes overlap or leave holes, exact for corners of any size.

Only the order of the corners matters here, so each is replaced by its rank before NumPy sees it.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from auditor.algorithms.arrays import Ints, changes
from auditor.algorithms.geometry.boxes import Boxes, BoxIndex

# The low corner and the exclusive high corner. The boxes of one set have the same rank, and none is empty.
Box = tuple[tuple[int, ...], tuple[int, ...]]


def overlap_partners(sets: Sequence[Sequence[Box]]) -> dict[int, dict[int, int]]:
    """For each set with an overlap: from every box that takes part in one, to a box that it meets."""
    crowded = [index for index, boxes in enumerate(sets) if len(boxes) > 1]
    if not crowded:
        return {}
    boxes, _ = _ranked([sets[index] for index in crowded])
    owner, clusters = boxes[:, 0].copy(), _clusters(boxes)
    suspects = np.flatnonzero(np.bincount(clusters)[clusters] > 1)
    if not len(suspects):
        return {}
    boxes[:, 0], boxes[:, boxes.shape[1] // 2] = clusters, clusters + 1
    rows, partners = (suspects[found] for found in BoxIndex(boxes[suspects]).partners())
    first = np.searchsorted(owner, owner[rows])
    result: dict[int, dict[int, int]] = {}
    for index, row, partner in np.stack([owner[rows], rows - first, partners - first], axis=1).tolist():
        result.setdefault(crowded[index], {})[row] = partner
    return result


def first_holes(wholes: Sequence[Box], sets: Sequence[Sequence[Box]]) -> list[Box | None]:
    """For each whole, one part of it that no box of its set covers."""
    if not any(sets):
        return list(wholes)
    boxes, corners = _ranked([[whole, *parts] for whole, parts in zip(wholes, sets, strict=True)])
    is_whole, axes = changes(boxes[:, 0]), boxes.shape[1] // 2
    holes = BoxIndex(boxes[~is_whole]).holes(boxes[is_whole]).tolist()

    def corner(ranks: list[int], like: Box) -> tuple[int, ...]:
        return tuple(corners[rank] for rank in ranks[: len(like[0])])

    return [
        (corner(hole[1:axes], whole), corner(hole[axes + 1 :], whole)) if any(hole) else None
        for hole, whole in zip(holes, wholes, strict=True)
    ]


def _ranked(sets: Sequence[Sequence[Box]]) -> tuple[Boxes, list[int]]:
    """The boxes with their set as axis 0, padded to one rank, and the corner that each rank stands for."""
    axes = max(len(boxes[0][0]) for boxes in sets)
    flat: list[int] = []
    for low, high in chain.from_iterable(sets):
        missing = axes - len(low)
        flat += low + (0,) * missing + high + (1,) * missing
    corners = sorted(set(flat))
    rank = {corner: place for place, corner in enumerate(corners)}
    owner = np.repeat(np.arange(len(sets)), [len(boxes) for boxes in sets])
    ranks = np.fromiter(map(rank.__getitem__, flat), np.int64, len(flat)).reshape(len(owner), 2 * axes)
    return np.column_stack([owner, ranks[:, :axes], owner + 1, ranks[:, axes:]]), corners


def _clusters(boxes: Boxes) -> Ints:
    """Sweep each axis in turn, and part the boxes wherever none reaches across. A grid falls apart entirely."""
    axes, span = boxes.shape[1] // 2, boxes.max() + 1
    clusters = boxes[:, 0].copy()
    for axis in range(1, axes):
        low, high = clusters * span + boxes[:, axis], clusters * span + boxes[:, axes + axis]
        order = np.argsort(low)
        is_apart = low[order][1:] >= np.maximum.accumulate(high[order])[:-1]
        clusters[order] = np.concatenate([[0], np.cumsum(is_apart)])
    return clusters

"""Whether writes cover all the bytes of other boxes."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from auditor.algorithms.arrays import Bools, Ints, marks
from auditor.algorithms.geometry import Boxes, BoxIndex, Placement, place
from auditor.kinds.runtime.memory.operands import VECTORS, Operands, first_alike

NEVER = np.iinfo(np.int64).max
_ROUNDING = 1e-6


def uncovered(operands: Operands, covers: Bools, is_judged: Bools, time: Ints, until: Ints | None = None) -> Bools:
    """Mark the judged operands in which the `covers` of their region leave a hole, whatever their element size.

    A cover counts from its `time` on, and up to its `until`. Comparing layouts by address is costly, so an operand
    first meets the covers of its own layout, then those of its buffer, and only then all.
    """
    if not is_judged.any():
        return is_judged
    until = np.full(len(operands), NEVER) if until is None else until
    is_open = _have_holes(operands.by_layout, covers & operands.sharing("layout", is_judged), is_judged, time, until)
    is_mixed = operands.has_other_layouts()
    for group in (("region", "base"), ("region",)):
        if not (is_open & is_mixed).any():
            break
        rows = np.flatnonzero(is_open & is_mixed | covers & operands.sharing("region", is_open & is_mixed))
        number = first_alike(operands.rows[group][rows], *group)
        is_near = marks(len(rows), number[is_open[rows]])[number]
        rows = rows[is_near]
        placed = place(operands.views.take(rows), number[is_near])
        is_open[rows] = _have_holes(placed, covers[rows], is_open[rows], time[rows], until[rows])
    return is_open


def leave_holes(writes: Operands, buffer: Ints) -> Bools:
    """Mark the writes that, with the others of their `buffer`, do not fill its largest layout.

    `buffer` is the first of those rows. Too little volume and an exact tiling are the rule, and need no search.
    """
    count, table = len(writes), writes.vectors.matrix(writes.vectors.lengths[writes["extent"]].max(initial=1))
    volumes, most = np.maximum(table, 1).prod(axis=1), np.zeros(count, np.int64)
    elements = volumes[writes["extent"]]
    np.maximum.at(most, buffer, elements)
    is_short: Bools = (np.bincount(buffer, volumes[writes["shape"]] / elements, count) < 1 - _ROUNDING)[buffer]
    rows = np.flatnonzero(~is_short)
    if len(rows):
        offset, shape, extent = (writes[name][rows] for name in VECTORS)
        rows = rows[~_are_tilings(table, offset, shape, extent, buffer[rows])]
    if not len(rows):
        return is_short
    largest = rows[elements[rows] == most[buffer[rows]]]
    wholes = largest[np.unique(buffer[largest], return_index=True)[1]]
    rows = np.append(rows, wholes)
    both = writes.with_columns(region=buffer).take(rows)
    both = both.with_columns(layout=first_alike(both.rows, "region", "extent"))
    is_whole = np.arange(len(both)) >= len(both) - len(wholes)
    has_hole = uncovered(both.filling_buffers(is_whole), ~is_whole, is_whole, np.zeros(len(both), np.int64))
    return is_short | marks(count, buffer[rows[has_hole]])[buffer]


def _are_tilings(table: Ints, offset: Ints, shape: Ints, extent: Ints, group: Ints) -> Bools:
    """Whether each box's group covers its one extent exactly once, up to a collision of 64-bit hashes.

    Give each coordinate a scrambled position. Boxes tile only if their volumes still add up after that.
    """
    first = np.flatnonzero(marks(len(table), extent))
    wholes, volumes = np.ones(len(table), np.uint64), np.ones(len(group), np.uint64)
    for axis, values in enumerate(np.ascontiguousarray(table.T)):
        low, sizes = values[offset], np.maximum(values, 1)
        volumes *= _scrambled(low + sizes[shape], axis) - _scrambled(low, axis)
        wholes[first] *= _scrambled(sizes[first], axis) - _scrambled(0 * first, axis)
    sums, model = np.zeros(group.max() + 1, np.uint64), np.zeros(group.max() + 1, np.int64)
    np.add.at(sums, group, volumes)
    model[group] = extent
    is_tiled: Bools = (sums == wholes[model]) & ~marks(len(model), group[extent != model[group]])
    return is_tiled[group]


def _scrambled(values: Ints, seed: int) -> NDArray[np.uint64]:
    return pl.Series(values).hash(seed).to_numpy()


def _have_holes(placed: Placement, is_cover: Bools, is_judged: Bools, time: Ints, until: Ints) -> Bools:
    covers, judged = np.flatnonzero(is_cover[placed.owner]), np.flatnonzero(is_judged[placed.owner])
    # Time is one more axis, on which what is judged takes a moment.
    moment = time[placed.owner]
    index = BoxIndex(_with_axis(placed.boxes, covers, moment[covers], until[placed.owner[covers]]), is_sorted=True)
    holes = index.holes(_with_axis(placed.boxes, judged, moment[judged], moment[judged] + 1))
    has_hole, owner, variant = holes[:, -1] > 0, placed.owner[judged], 1 << placed.width[judged]
    possible, holed = np.zeros((2, len(is_judged)), np.int64)
    np.bitwise_or.at(possible, owner, variant)
    np.bitwise_or.at(holed, owner[has_hole], variant[has_hole])
    return is_judged & (possible == holed)


def _with_axis(boxes: Boxes, rows: Ints, low: Ints, high: Ints) -> Boxes:
    axes = boxes.shape[1] // 2
    result = np.empty((len(rows), 2, axes + 1), np.int64)
    result[:, :, :axes] = boxes.take(rows, axis=0).reshape(len(rows), 2, axes)
    result[:, 0, axes], result[:, 1, axes] = low, high
    return result.reshape(len(rows), 2 * axes + 2)

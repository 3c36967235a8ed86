"""Whether writes cover all the bytes of other boxes."""

import numpy as np
from numpy.typing import NDArray

from auditor.algorithms.arrays import Bools, Ints, marks
from auditor.algorithms.geometry import Boxes, BoxIndex, Placement, place
from auditor.algorithms.geometry.unions import with_unions
from auditor.algorithms.groups import Groups, grouped
from auditor.kinds.runtime.memory.operands import Operands

NEVER = np.iinfo(np.int64).max
_ROUNDING = 1e-6
# A box that crosses more covers than this, as a column does rows, meets their unions instead.
_MOST_CUTS = 256


def uncovered(operands: Operands, covers: Bools, is_judged: Bools, time: Ints, until: Ints | None = None) -> Bools:
    """Mark the judged operands in which the `covers` of their region leave a hole, whatever their element size.

    A cover counts from its `time` on, and up to its `until`. Comparing layouts by address is costly, so an operand
    first meets the covers of its own layout, then those of its buffer, and only then all.
    """
    if not is_judged.any():
        return is_judged
    until = np.full(len(operands), NEVER) if until is None else until
    is_open, is_mixed = is_judged.copy(), operands.has_other_layouts()
    for group in (("layout",), ("region", "base"), ("region",)):
        is_due = is_open if group == ("layout",) else is_open & is_mixed
        if not is_due.any():
            break
        rows = np.flatnonzero(is_due | covers & operands.sharing(group[0], is_due))
        alike = operands.rows.take(rows).groups(*group)
        is_near = alike.having(is_due[rows])[alike.number]
        rows = rows[is_near]
        placed = place(operands.take(rows).views, alike.number[is_near])
        is_open[rows] = _have_holes(placed, covers[rows], is_open[rows], time[rows], until[rows])
    return is_open


def leave_holes(writes: Operands, buffers: Groups) -> Bools:
    """Mark the buffers whose writes do not fill their largest layout.

    Too little volume and an exact tiling are the rule, and need no search.
    """
    volumes = writes.vectors.measures.volume
    elements = volumes[writes["extent"]]
    has_hole: Bools = np.bincount(buffers.number, volumes[writes["shape"]] / elements) < 1 - _ROUNDING
    if has_hole.all():
        return has_hole
    is_largest = elements == buffers.greatest(elements)[buffers.number]
    writes = writes.with_columns(region=buffers.number, is_largest=is_largest).where(~has_hole[buffers.number])
    tiled = grouped(writes["region"])
    is_tiled, low, high = _tilings(writes, tiled)
    is_filled = (
        is_tiled
        & ~low.any(axis=1)
        & (high == np.maximum(writes.vectors.matrix[writes["extent"][tiled.firsts]], 1)).all(axis=1)
    )
    if is_filled.all():
        return has_hole
    writes = writes.where(~is_filled[tiled.number])
    wholes = np.flatnonzero(writes["is_largest"])
    wholes = wholes[grouped(writes["region"][wholes]).firsts]
    both = writes.take(np.append(np.arange(len(writes)), wholes))
    both = both.with_columns(layout=both.rows.groups("region", "extent").number)
    is_whole = np.arange(len(both)) >= len(writes)
    is_open = uncovered(both.filling_buffers(is_whole), ~is_whole, is_whole, np.zeros(len(both), np.int64))
    return has_hole | marks(len(has_hole), both["region"][is_open])


def joined(writes: Operands, buffers: Groups) -> Operands:
    """Where a buffer's writes tile a box exactly, that box stands for them. Its `count` is the sum of theirs."""
    is_tiled, low, high = _tilings(writes, buffers)
    is_tiled &= ~buffers.having(writes["overruns"])
    wholes = writes.take(buffers.firsts).with_columns(
        count=np.bincount(buffers.number, writes["count"]).astype(np.int64)
    )
    ranks, parts = writes.vectors.lengths[wholes["extent"]], [writes.where(~is_tiled[buffers.number]).compact()]
    for rank in set(ranks[is_tiled].tolist()):
        rows = np.flatnonzero(is_tiled & (ranks == rank))
        own = wholes.take(rows)
        parts.append(own.with_boxes(low[rows, :rank], (high - low)[rows, :rank], own.matrix("extent", rank)))
    return Operands.concat(parts)


def _tilings(boxes: Operands, groups: Groups) -> tuple[Bools, Ints, Ints]:
    """Whether each group has one extent and covers its hull exactly once, and the two corners of that hull.

    Give each coordinate a scrambled position. Boxes tile only if their volumes still add up after that, up to a
    collision of 64-bit hashes.
    """
    table, (offset, shape, extent) = boxes.vectors.matrix, boxes.rows.arrays("offset", "shape", "extent")
    low, high = np.empty((2, len(groups.firsts), table.shape[1]), np.int64)
    wholes, volumes = np.ones(len(groups.firsts), np.uint64), np.ones(len(boxes), np.uint64)
    for axis, values in enumerate(table.T):
        start = values[offset]
        stop = start + np.maximum(values[shape], 1)
        low[:, axis], high[:, axis] = groups.least(start), groups.greatest(stop)
        if (high[:, axis] - low[:, axis] > 1).any():
            volumes *= _scrambled(stop, axis) - _scrambled(start, axis)
            wholes *= _scrambled(high[:, axis], axis) - _scrambled(low[:, axis], axis)
    np.subtract.at(wholes, groups.number, volumes)
    return (wholes == 0) & ~groups.having(extent != extent[groups.firsts][groups.number]), low, high


def _scrambled(values: Ints, seed: int) -> NDArray[np.uint64]:
    """The mixing step of SplitMix64."""
    bits = values.view(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> shift
        bits *= factor
    bits ^= bits >> 31
    return bits


def _have_holes(placed: Placement, is_cover: Bools, is_judged: Bools, time: Ints, until: Ints) -> Bools:
    covers, judged = np.flatnonzero(is_cover[placed.owner]), np.flatnonzero(is_judged[placed.owner])
    # Time is one more axis, on which what is judged takes a moment.
    moment = time[placed.owner]
    covering = _with_axis(placed.boxes, covers, moment[covers], until[placed.owner[covers]])
    wanted = _with_axis(placed.boxes, judged, moment[judged], moment[judged] + 1)
    holes = BoxIndex(covering, is_sorted=True).holes(wanted, _MOST_CUTS)
    if (is_long := holes[:, -1] < 0).any():
        near = covering[np.isin(covering[:, 0], wanted[is_long, 0])]
        holes[is_long] = BoxIndex(with_unions(near), is_sorted=True).holes(wanted[is_long])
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

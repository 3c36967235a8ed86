"""Whether writes cover all the bytes of other boxes."""

import numpy as np

from auditor.algorithms.arrays import Bools, Ints, marks
from auditor.algorithms.geometry import Boxes, BoxIndex, Placement, place
from auditor.kinds.runtime.memory.operands import Operands, first_alike

NEVER = np.iinfo(np.int64).max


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

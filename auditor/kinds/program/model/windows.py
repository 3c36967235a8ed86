"""The parts of their tensors that accesses touch, as boxes: a low and a high end for each axis."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from auditor import limits
from auditor.algorithms.arrays import Ints
from auditor.algorithms.columns import Columns
from auditor.kinds.program.model.batch import FAR, Batch, table
from auditor.kinds.program.model.forms import DDR, HAS_NO_WINDOW
from auditor.kinds.program_file import PROGRAM
from auditor.kinds.program_file.scalars import Call, Copy, Scalar, call_of, copy_of

_COPIES = "COPY_IN", "COPY_OUT"
# An axis in DDR has its outer ends, its inner ends, and whether these are exact.
_UNKNOWN_AXIS, _FILLING_AXIS = [-FAR, FAR, 0, 0, 0], [-FAR, FAR, 0, 1, 1]


def on_chip_windows(batch: Batch, accesses: Columns) -> tuple[Columns, Ints]:
    """The accesses with the columns `window` and `has_window`, and the boxes that the first points to.

    All of space stands for a window that is not known, and for that of a family's only tensor.
    """
    families = accesses.groups("family")
    has_several = (families.least(accesses["magic"]) != families.greatest(accesses["magic"]))[families.number]
    is_unrecorded = accesses["writes"] & (accesses["traits"] & HAS_NO_WINDOW > 0)
    tensor = np.where(has_several & ~is_unrecorded & (accesses["memory"] != DDR), accesses["tensor"], -1)
    alike = Columns({"tensor": tensor}).groups()
    boxes: list[list[int]] = []
    for row in tensor[alike.firsts].tolist():
        offset, shape = (batch.tensors[row].offset or (), batch.tensors[row].shape or ()) if row >= 0 else ((), ())
        is_known = len(offset) == len(shape) == len(batch.raws[row].rawshape or ()) and min(shape, default=0) >= 0
        boxes.append([end for at, size in zip(offset, shape, strict=False) for end in (at, at + size)] * is_known)
    has_window = np.array(list(map(bool, boxes)), np.bool_)[alike.number]
    return accesses.with_columns(window=alike.number, has_window=has_window), _padded(boxes, [-FAR, FAR])


class CallWindows(NamedTuple):
    """`rows` has accesses in DDR once for each call of their unit, with the columns `call` and `window`.

    What an access touches lies within its `outer` box, and it surely touches its `inner` one. The column `loose` has a
    bit for each axis whose offset or size is known only at run time. `unread` has the units that lack an `attr`.
    """

    rows: Columns
    outer: Ints
    inner: Ints
    unread: set[int]

    def sure_boxes(self, loose: int) -> Ints:
        """The inner boxes, cut to their first place on these axes, where only equal offsets surely meet."""
        boxes = self.inner.copy()
        axes = np.flatnonzero(loose >> np.arange(boxes.shape[1]) & 1)
        boxes[:, axes, 1] = np.minimum(boxes[:, axes, 1], boxes[:, axes, 0] + 1)
        return boxes

    def shared_text(self, one: int, other: int, rank: int) -> str:
        boxes = self.outer[[one, other], :rank]
        ends = zip(boxes[..., 0].max(axis=0).tolist(), boxes[..., 1].min(axis=0).tolist(), strict=True)
        return f"[{', '.join(f'{low}:{high}' if low > -FAR and high < FAR else '?' for low, high in ends)}]"


def call_windows(batch: Batch, accesses: Columns) -> CallWindows:
    symbols: dict[Scalar, int] = {}
    rows: list[int] = []
    axes: list[list[int]] = []
    unread = set()
    for members in accesses.groups("unit").members():
        unit = int(accesses["unit"][members[0]])
        calls = batch.units[unit].calls
        ops = [batch.ops[step] for step in accesses["step"][members].tolist()]
        copies = [copy_of(op) if op.opcode in _COPIES else None for op in ops]
        for number, call in enumerate(map(call_of, calls) if calls else [Call([])]):
            for member, op, copy in zip(members.tolist(), ops, copies, strict=True):
                own = list(_axes(copy, call, symbols)) if copy else [_UNKNOWN_AXIS]
                if op.opcode in _COPIES and _UNKNOWN_AXIS in own:
                    unread.add(unit)
                rows += member, number
                axes.append([end for axis in own for end in axis])
    chosen, ends = table(rows, ("member", "call")), _padded(axes, _FILLING_AXIS)
    loose = ((1 - ends[..., 4]) << np.arange(ends.shape[1])).sum(axis=1)
    called = accesses.take(chosen["member"]).with_columns(call=chosen["call"], window=np.arange(len(chosen)))
    return CallWindows(called.with_columns(loose=loose), ends[..., :2], ends[..., 2:4], unread)


def _axes(copy: Copy, call: Call, symbols: dict[Scalar, int]) -> Iterator[list[int]]:
    """Each symbolic offset gets a far place of its own among the inner boxes."""
    for items in zip(copy.offset, copy.tile, copy.valid or copy.tile, strict=False):
        at, tile, valid = map(call.resolve, items)
        size = valid if isinstance(valid, int) else tile
        if size == 0:
            yield [0, 0, 0, 0, 0]
        elif at is None:
            yield _UNKNOWN_AXIS
        elif not isinstance(at, int):
            place = FAR + symbols.setdefault(at, len(symbols))
            yield [-FAR, FAR, place, place + 1, 0]
        elif not isinstance(size, int) or size < 0:
            yield [at, FAR, at, at + 1, 0]
        else:
            yield [at, at + size, at, at + (size if size == valid else 1), size == valid]


def _padded(rows: list[list[int]], axis: list[int]) -> Ints:
    """Rows of axes that lie end to end, each filled up with this axis to the greatest rank."""
    rank = max(map(len, rows), default=0) // len(axis)
    limits.TENSOR_RANK.check(rank, PROGRAM)
    numbers = [number for row in rows for number in row + axis * (rank - len(row) // len(axis))]
    return table(numbers, ["number"])["number"].reshape(len(rows), rank, len(axis))

"""The boxes that assembles read and write."""

from collections.abc import Sequence
from operator import add, le
from typing import Any, NamedTuple

from auditor.algorithms.geometry.tiling import Box
from auditor.core.tasks import box_text
from auditor.kinds.graph.formats.attributes import Vector, adds_atomically, valid_size
from auditor.kinds.graph.formats.schema import Op
from auditor.kinds.graph.model.function import Assemble

_BOXES_KEPT = 32


class Window(NamedTuple):
    op: Op
    offset: Vector
    shape: Vector

    @property
    def box(self) -> Box:
        return self.offset, tuple(map(add, self.offset, self.shape))

    def lies_within(self, shape: Vector) -> bool:
        has_its_rank = len(self.offset) == len(self.shape) == len(shape)
        return has_its_rank and min(self.offset, default=0) >= 0 and all(map(le, self.box[1], shape))

    def __str__(self) -> str:
        offset, shape = list(self.offset), list(self.shape)
        return f"{box_text(offset, shape) if len(offset) == len(shape) else f'{shape} at {offset}'} of {self.op}"


def written_window(assemble: Assemble) -> Window | None:
    """The box in the destination, if it is known, holds something, and may not be shared."""
    op, source, _, offset = assemble
    if offset is None or (size := valid_size(source)) is None or len(offset) != len(size):
        return None
    if min(offset, default=0) < 0 or min(size, default=1) <= 0 or adds_atomically(op):
        return None
    return Window(op, offset, size)


def boxes_evidence(windows: Sequence[Window]) -> list[dict[str, Any]]:
    return [{"op": op.magic, "offset": offset, "shape": shape} for op, offset, shape in windows[:_BOXES_KEPT]]

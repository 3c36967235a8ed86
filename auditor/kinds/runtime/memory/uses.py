"""What a row of the memory file means. This is the one place that knows opcodes.

A row is what the stitcher was told, not always what the code touches. It is exact only where a plain copy touches
the operand. Any other row is no access, or a bound: the op touches an unknown part of some box. An overlap is an
error only between bytes that both sides certainly touch.
"""

from collections.abc import Iterator
from enum import Enum, IntEnum, auto
from itertools import compress
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from auditor.algorithms.arrays import Bools
from auditor.kinds.program_file.scalars import DEVICE_VALUE, Position, copy_of, is_computed_on_device
from auditor.kinds.program_file.schema import Attributes, Operation
from auditor.kinds.runtime.formats.lines import ALIASING
from auditor.kinds.runtime.formats.program import Leaf


class Use(IntEnum):
    NONE = 0  # listed and not touched
    PLAIN = 1  # all of the box
    # The first element of the box for certain:
    CONVOLUTION = 2
    CONVERSION = 3  # by one of the tiles of its statement
    PACKED = 4  # all of the box, but at strides that only other packed copies share
    # Any part of the box:
    INDEXED = 5
    COMPUTED = 6
    RESHAPED = 7
    BOUND = 8
    # The program does not say, so the row is taken at face value:
    UNKNOWN = 9
    UNREADABLE = 10  # the program is damaged, and damage must cause no finding


DOUBTS = {
    Use.CONVOLUTION: "a convolution store is certain to write only the first element of its box",
    Use.CONVERSION: "a layout conversion logs the box of its whole statement for each tile",
    Use.PACKED: "a packed copy lays its data out at strides that the dump does not give",
    Use.INDEXED: "a gather or scatter touches only the rows that its indices select, and the dump has no indices",
    Use.COMPUTED: "an offset or extent is computed on the device, so the dump does not have it",
    Use.RESHAPED: "an access lies behind a reshape, and the dump does not give away which part it touches",
    Use.BOUND: "an op is no plain copy, so it may touch only part of its box",
    Use.UNKNOWN: "with no program.json for these tasks, inexact boxes and atomic adds could not be ruled out",
}


def is_at_face_value(use: NDArray[np.int8]) -> Bools:
    return (use == Use.PLAIN) | (use >= Use.UNKNOWN)


def is_anchored(use: NDArray[np.int8]) -> Bools:
    return (use == Use.CONVOLUTION) | (use == Use.CONVERSION)


class Box(Enum):
    """Where the box comes from."""

    ROW = auto()
    TILE = auto()  # the copy's tile shape, at the row's offset
    STORE = auto()  # the rows and channels of a convolution store
    TO_END = auto()  # from the row's offset to the end of every axis
    BUFFER = auto()
    COPIES = auto()  # the copies' own `attr`, as the row is that of a reshape


class Operand(NamedTuple):
    """`ops` touch it, and `spans` are the axes on which its place is computed on the device.

    One that `may_be_partners` is no access in a member of a wrap, which also lists its partners' operands.
    """

    use: Use
    box: Box = Box.ROW
    is_atomic: bool = False
    ops: tuple[Operation, ...] = ()
    spans: frozenset[int] = frozenset()
    may_be_partners: bool = False


def _alike(use: Use, box: Box, opcodes: str) -> dict[str, tuple[Use, Box]]:
    return dict.fromkeys(opcodes.split(), (use, box))


_OPCODES = {
    **_alike(Use.PLAIN, Box.ROW, "COPY_IN COPY_OUT TRANSPOSE_MOVEIN TRANSPOSE_MOVEOUT"),
    **_alike(Use.INDEXED, Box.ROW, "GATHER GATHER_IN_L1 GATHER_IN_UB INDEX_OUTCAST"),
    **_alike(Use.BOUND, Box.ROW, "PERMUTE PERMUTE_ELEMENT"),
    **_alike(Use.INDEXED, Box.TILE, "INDEX_PUT INDEX_ADD SCATTER_INPLACE SCATTER_ELEMENT_INPLACE"),
    **_alike(Use.BOUND, Box.TILE, "L1_COPY_IN_CONV L1_COPY_IN_CONV_BP"),
    **_alike(Use.CONVERSION, Box.TILE, "NCHW2NC1HWC0 NCHW2Fractal_Z NC1HWC02NCHW FractalZ2NCHW"),
    **_alike(Use.CONVERSION, Box.TILE, "NCDHW2NDC1HWC0 NCDHW2FRACTAL_Z_3D NDC1HWC02NCDHW FractalZ3D2NCDHW"),
    **_alike(Use.CONVOLUTION, Box.STORE, "L0C_COPY_OUT_CONV"),
    **_alike(Use.PACKED, Box.ROW, "RESHAPE_COPY_IN RESHAPE_COPY_OUT L1_RESHAPE_COPY_IN L0C_RESHAPE_COPY_OUT"),
    # Shared memory, which other ranks write, and tokens, which only make an edge.
    **_alike(Use.NONE, Box.ROW, "SHMEM_PUT SHMEM_GET SHMEM_LOAD SHMEM_STORE SHMEM_SET SHMEM_SIGNAL SHMEM_WAIT_UNTIL"),
    **_alike(Use.NONE, Box.ROW, "NOP BIND_TENSOR"),
}
_OTHER_OPCODES = Use.BOUND, Box.TO_END
# The exceptions: for the outputs of an op, and for one of its inputs.
_OUTPUTS = {"SHMEM_GET": (Use.PLAIN, Box.ROW)}
_INPUTS = {
    ("SHMEM_PUT", 1): (Use.BOUND, Box.ROW),
    # The target of a scatter.
    **dict.fromkeys([("INDEX_PUT", 0), ("INDEX_ADD", 0), ("INDEX_OUTCAST", 2)], (Use.NONE, Box.ROW)),
    **dict.fromkeys([("SCATTER_INPLACE", 0), ("SCATTER_ELEMENT_INPLACE", 0)], (Use.NONE, Box.ROW)),
}
_NO_ATTRIBUTES = Attributes()
_NO_ACCESS = Operand(Use.NONE)

_known: WeakKeyDictionary[Leaf, list[list[Operand]]] = WeakKeyDictionary()


def operands_of(leaf: Leaf) -> list[list[Operand]]:
    """What the `R` rows and the `W` rows of the leaf's tasks mean, in their order."""
    if leaf not in _known:
        has_device_values = DEVICE_VALUE.encode() in bytes(leaf.text)
        _known[leaf] = [_side(leaf, writes, has_device_values) for writes in (False, True)]
    return _known[leaf]


def ops_on(leaf: Leaf, writes: bool, ordinal: int) -> Iterator[tuple[Operation, int]]:
    """The ops that touch the tensor of a row or a view of it, each with its place among their operands."""
    tensors = leaf.casts[writes][ordinal : ordinal + 1]
    for tensor in tensors:
        for op in leaf.touchers(writes, tensor):
            if op.opcode in ALIASING:
                tensors += [alias for alias in op.side(not writes) if alias not in tensors]
            else:
                yield from ((op, place) for place, own in enumerate(op.side(writes)) if own == tensor)


def _side(leaf: Leaf, writes: bool, has_device_values: bool) -> list[Operand]:
    touchers = _touchers(leaf, writes)
    listed: dict[int, list[int]] = {}
    for ordinal, tensor in enumerate(leaf.casts[writes]):
        listed.setdefault(tensor, []).append(ordinal)

    result = [_NO_ACCESS] * len(leaf.casts[writes])
    for tensor, ordinals in listed.items():
        ends: list[Operand] = []
        pending, seen = [(tensor, False)], {tensor}
        for at, is_reshaped in pending:
            if at not in touchers:
                is_alias = at in leaf.casts[not writes]
                ends.append(_NO_ACCESS if is_alias else Operand(Use.BOUND, may_be_partners=at == tensor))
            for op, place in touchers.get(at, ()):
                if op.opcode not in ALIASING:
                    ends.append(_touched_by(op, writes, place, is_reshaped, has_device_values))
                    continue
                aliases = [alias for alias in op.side(not writes) if alias not in seen]
                pending += ((alias, is_reshaped or op.opcode == "RESHAPE") for alias in aliases)
                seen.update(aliases)
        for ordinal, operand in zip(ordinals, _matched(ends, len(ordinals)), strict=True):
            result[ordinal] = operand
    return result


def _touchers(leaf: Leaf, writes: bool) -> dict[int, list[tuple[Operation, int]]]:
    """The ops on each listed tensor and its aliases, with its place among their operands. Most ops are on neither."""
    touchers: dict[int, list[tuple[Operation, int]]] = {}
    side, wanted, seen = attrgetter("ooperands" if writes else "ioperands"), set(leaf.casts[writes]), set[int]()
    while wanted:
        seen |= wanted
        aliases = set[int]()
        for op in compress(leaf.operations, map(wanted.intersection, map(side, leaf.operations))):
            for place, tensor in enumerate(side(op)):
                if tensor in wanted:
                    touchers.setdefault(tensor, []).append((op, place))
            if op.opcode in ALIASING:
                aliases.update(op.side(not writes))
        wanted = aliases - seen
    return touchers


def _touched_by(op: Operation, writes: bool, place: int, is_reshaped: bool, has_device_values: bool) -> Operand:
    attributes = op.op_attr or _NO_ATTRIBUTES
    exception = _OUTPUTS.get(op.opcode) if writes else _INPUTS.get((op.opcode, place))
    use, box = exception or _OPCODES.get(op.opcode, _OTHER_OPCODES)
    if use is Use.NONE or (attributes.op_attr_gm_acc and not writes):
        return _NO_ACCESS
    is_atomic = writes and bool(
        attributes.op_attr_atomic_add
        or op.opcode == "INDEX_ADD"
        or (op.opcode == "INDEX_PUT" and attributes.accumulate)
    )
    spans: frozenset[int] = frozenset()
    if has_device_values and (copy := copy_of(op)):
        places = (*enumerate(copy.offset), *enumerate(copy.valid))
        spans = frozenset(axis for axis, item in places if is_computed_on_device(item))
    if is_reshaped:
        return Operand(Use.RESHAPED, Box.COPIES if use is Use.PLAIN and not spans else Box.BUFFER, is_atomic, (op,))
    if spans:
        return Operand(Use.COMPUTED, Box.BUFFER if use is Use.PACKED else box, is_atomic, (op,), spans)
    return Operand(use, box, is_atomic, (op,))


def _matched(ends: list[Operand], rows: int) -> list[Operand]:
    """Give the ops that touch a tensor to the rows that list it."""
    if len(ends) == 1:
        return ends * rows
    ends, all_ends = [end for end in ends if end.use is not Use.NONE], len(ends)
    if len(ends) == rows:
        tiles = [copy.tile[:1] if end.ops and (copy := copy_of(end.ops[0])) else [] for end in ends]
        positions = [item for tile in tiles for item in tile if isinstance(item, Position)]
        if len(positions) == rows:
            return [ends[at] for at in sorted(range(rows), key=positions.__getitem__)]
    merged = _merged(ends) if ends else _NO_ACCESS
    # Some row is then no access, and any may be that one.
    if len(ends) < min(rows, all_ends) and Use.NONE < merged.use <= Use.PACKED:
        merged = Operand(Use.BOUND, Box.BUFFER, merged.is_atomic, merged.ops)
    return [merged] * rows


def _merged(ends: list[Operand]) -> Operand:
    """One row that stands for all of these."""
    first, is_atomic = ends[0], all(end.is_atomic for end in ends)
    ops, spans = tuple(op for end in ends for op in end.ops), frozenset().union(*(end.spans for end in ends))
    if all((end.use, end.box, end.is_atomic) == (first.use, first.box, first.is_atomic) for end in ends):
        return first._replace(ops=ops, spans=spans)
    is_one_class = {end.use for end in ends} == {Use.PLAIN} or all(end.use >= Use.INDEXED for end in ends)
    is_same_box = is_one_class and all(end.box is Box.ROW for end in ends)
    use = Use.INDEXED if any(end.use is Use.INDEXED for end in ends) else Use.BOUND
    return Operand(use, Box.ROW if is_same_box else Box.BUFFER, is_atomic, ops, spans)

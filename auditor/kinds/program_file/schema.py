"""The fields of `program.json` that an audit reads. A function's large parts stay raw until they are asked for."""

import re
from functools import cached_property
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from auditor.errors import UnreadableError
from auditor.kinds.program_file import PROGRAM

Part = TypeVar("Part")

# Values of `graphtype`.
TILE_GRAPH, ROOT, LEAF, ENTRY = 1, 2, 3, 5
# The name of one core's part of a wrap, which starts with that of the unsplit leaf.
WRAP_PART = re.compile(r"(.*_leaf\d+)_leaf\d+", re.DOTALL)
_NOTHING = Raw(b"[]")
# The size in half bytes of each `datatype`.
_NIBBLES = dict(enumerate((1, 2, 4, 8, 16, 2, 4, 8, 4, 1, 2, 2, 4, 8, 16, 2, 16, 2, 2, 2, 2, 2, 1, 1)))


class _Absent(tuple[int, ...]):
    """An empty tuple that is known by its identity."""


# Stands for the operands of an op that lacks their key.
NO_OPERANDS = _Absent()


class Attributes(msgspec.Struct, gc=False):
    op_attr_atomic_add: Any = False
    op_attr_gm_acc: Any = False
    accumulate: Any = False
    cut_width: Any = msgspec.field(default=None, name="CUT_W")
    is_3d: Any = msgspec.field(default=False, name="IS_CONV3D")
    vector_core: Any = msgspec.field(default=None, name="SUB_BLOCK_IDX")
    cache_mode: Any = msgspec.field(default=None, name="CACHE_MODE")


class SyncQueue(msgspec.Struct, gc=False, frozen=True):
    """Every op has one, but only those of flags and barriers mean anything."""

    pipe_id: int | None = None
    trig_pipe: int | None = None
    event_id: int | None = None


class Operation(msgspec.Struct, gc=False, eq=False):
    """`scalars.py` reads `attr`."""

    opcode: str = ""
    opmagic: int = -1
    subgraphid: int = -1
    ioperands: tuple[int, ...] = NO_OPERANDS
    ooperands: tuple[int, ...] = NO_OPERANDS
    op_attr: Attributes | None = None
    attr: Raw = _NOTHING
    file: str | None = None
    line: int | None = None
    core: str | None = msgspec.field(default=None, name="mixSubgraphCore")
    sync_queue: SyncQueue | None = None
    calleehash: str | int | None = None

    def side(self, writes: bool) -> tuple[int, ...]:
        return self.ooperands if writes else self.ioperands


class MemoryType(msgspec.Struct, gc=False):
    asis: int = -1


class Tensor(msgspec.Struct, gc=False, eq=False):
    """A window of a raw tensor. `mem_range` has the first byte of its buffer and the one past the last."""

    magic: int = -1
    rawtensor: int = -1
    mem_type: MemoryType = msgspec.field(default_factory=MemoryType)
    mem_id: int | None = None
    mem_range: tuple[int, int] | None = None
    offset: tuple[int, ...] | None = None
    shape: tuple[int, ...] | None = None


class _TensorLink(msgspec.Struct, gc=False):
    magic: int = -1
    rawtensor: int = -1


class _Line(msgspec.Struct, gc=False, frozen=True):
    file: str | None = None
    line: int | None = None


class RawTensor(msgspec.Struct, gc=False, eq=False):
    rawmagic: int = -1
    datatype: int = -1
    rawshape: tuple[int, ...] | None = None
    symbol: str | None = None

    @property
    def nibbles(self) -> int | None:
        """The size of an element in half bytes."""
        return _NIBBLES.get(self.datatype)


_CASTS = msgspec.json.Decoder(list[tuple[int, list[int]]])
_OPERATIONS = msgspec.json.Decoder(list[Operation])
_LINES = msgspec.json.Decoder(set[_Line])
_TENSORS = msgspec.json.Decoder(list[Tensor])
_TENSOR_LINKS = msgspec.json.Decoder(list[_TensorLink])
_RAW_TENSORS = msgspec.json.Decoder(list[RawTensor])


class Function(msgspec.Struct, eq=False, dict=True):
    """Each part is decoded once, for whichever kind asks first."""

    hash: str | int = ""
    graphtype: int = -1
    funcmagic: int = -1
    rawname: str | None = None
    parent_funcmagic: int | None = None
    root_func_magic: int | None = None
    file: str | None = None
    line: int | None = None
    incasts_text: Raw = msgspec.field(default=_NOTHING, name="incasts")
    outcasts_text: Raw = msgspec.field(default=_NOTHING, name="outcasts")
    operations_text: Raw = msgspec.field(default=_NOTHING, name="operations")
    tensors_text: Raw = msgspec.field(default=_NOTHING, name="tensors")
    raw_tensors_text: Raw = msgspec.field(default=_NOTHING, name="rawtensors")

    @cached_property
    def operations(self) -> list[Operation]:
        return self._decoded(_OPERATIONS, self.operations_text)

    @cached_property
    def tensors(self) -> list[Tensor]:
        return self._decoded(_TENSORS, self.tensors_text)

    @cached_property
    def raw_tensors(self) -> list[RawTensor]:
        return self._decoded(_RAW_TENSORS, self.raw_tensors_text)

    @property
    def is_empty(self) -> bool:
        """One that lacks the key for its ops may have had some."""
        return self.operations_text is not _NOTHING and not self.operations

    @property
    def absent_key(self) -> str | None:
        """One that every leaf of a whole program has."""
        parts = {"operations": self.operations_text, "tensors": self.tensors_text, "rawtensors": self.raw_tensors_text}
        keys = parts | {"rawname": self.rawname, "parent_funcmagic": self.parent_funcmagic}
        return next((key for key, value in keys.items() if value is None or value is _NOTHING), None)

    def lines(self) -> set[tuple[str, int]]:
        """The files and lines of its ops, for which those need not be decoded and kept."""
        ops = self.operations if "operations" in vars(self) else self._decoded(_LINES, self.operations_text)
        return {(op.file, op.line) for op in ops if op.file and op.line}

    def raw_magics(self) -> dict[int, int]:
        """The raw tensor of each tensor. The `tensors` of a tile graph would take ten times the memory."""
        return {tensor.magic: tensor.rawtensor for tensor in self._decoded(_TENSOR_LINKS, self.tensors_text)}

    def casts(self, writes: bool) -> list[tuple[int, list[int]]]:
        """The function's outputs or inputs: each tensor with its slots."""
        return self._decoded(_CASTS, self.outcasts_text if writes else self.incasts_text)

    def _decoded(self, decoder: "msgspec.json.Decoder[Part]", part: Raw) -> Part:
        try:
            return decoder.decode(part)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise UnreadableError(f"{PROGRAM}, function {str(self.hash)[:20]}: {error}") from error


class Document(msgspec.Struct):
    functions: list[Function]
    entryhash: str | int | None = None

    @property
    def entry(self) -> Function | None:
        """The function of the kernel itself."""
        return next((function for function in self.functions if function.hash == self.entryhash), None)

    @property
    def kernel(self) -> str | None:
        """The older front end puts `TENSOR_` before the name."""
        return entry.rawname.removeprefix("TENSOR_") if (entry := self.entry) and entry.rawname else None

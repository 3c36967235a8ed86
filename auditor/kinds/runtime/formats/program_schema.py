"""The fields of `program.json` that an audit reads. A function's large parts stay raw until `decode_part`."""

from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from auditor.errors import UnreadableError
from auditor.kinds.runtime.formats.tables import PROGRAM

Part = TypeVar("Part")

_NOTHING = Raw(b"[]")


class Attributes(msgspec.Struct, gc=False):
    op_attr_atomic_add: Any = False
    op_attr_gm_acc: Any = False
    accumulate: Any = False
    cut_width: Any = msgspec.field(default=None, name="CUT_W")
    is_3d: Any = msgspec.field(default=False, name="IS_CONV3D")


class Operation(msgspec.Struct, gc=False, eq=False):
    """`formats/scalars.py` reads `attr`."""

    opcode: str = ""
    opmagic: int = -1
    subgraphid: int = -1
    ioperands: tuple[int, ...] = ()
    ooperands: tuple[int, ...] = ()
    op_attr: Attributes | None = None
    attr: Raw = _NOTHING
    file: str | None = None
    line: int | None = None

    def side(self, writes: bool) -> tuple[int, ...]:
        return self.ooperands if writes else self.ioperands


class _Tensor(msgspec.Struct, gc=False):
    magic: int = -1
    rawtensor: int = -1


class _RawTensor(msgspec.Struct, gc=False):
    rawmagic: int = -1
    datatype: int = -1
    symbol: str | None = None


class Function(msgspec.Struct, gc=False, eq=False):
    hash: str | int = ""
    graphtype: int = -1
    funcmagic: int = -1
    root_func_magic: int | None = None
    incasts: Raw = _NOTHING
    outcasts: Raw = _NOTHING
    operations: Raw = _NOTHING
    tensors: Raw = _NOTHING
    rawtensors: Raw = _NOTHING


class Document(msgspec.Struct, gc=False):
    functions: list[Function]


CASTS = msgspec.json.Decoder(list[tuple[int, list[int]]])
OPERATIONS = msgspec.json.Decoder(list[Operation])
TENSORS = msgspec.json.Decoder(list[_Tensor])
RAW_TENSORS = msgspec.json.Decoder(list[_RawTensor])


def decode_part(decoder: "msgspec.json.Decoder[Part]", function: Function, part: Raw) -> Part:
    try:
        return decoder.decode(part)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UnreadableError(f"{PROGRAM}, function {str(function.hash)[:20]}: {error}") from error

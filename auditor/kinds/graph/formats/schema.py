"""The keys of a pass file that the rules read. `Raw` fields are parsed only for the few ops that need them."""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct

Id = Annotated[int, Meta(ge=-(1 << 63), le=(1 << 63) - 1)]

VIEWS = frozenset({"VIEW", "SLICE"})
ASSEMBLES = frozenset({"ASSEMBLE", "CONTRACT"})
GATHER = "GATHER_IN_L1"

L1, FIX_QUANT_PRE, BT, DDR, UNKNOWN_MEMORY = 1, 6, 12, 15, 23

_ABSENT = Raw(b"null")


class Label(Struct, gc=False):
    filename: str | None = None
    lineno: int | None = None


class Op(Struct, gc=False, eq=False, rename={"magic": "opmagic", "inputs": "ioperands", "outputs": "ooperands"}):
    magic: Id
    opcode: str
    inputs: tuple[Id, ...]
    outputs: tuple[Id, ...]
    subgraphid: Id = -1
    attr: Raw = _ABSENT
    op_attr: Raw = _ABSENT
    file: str | None = None
    line: int | None = None
    semantic_label: Label | None = None

    def __str__(self) -> str:
        return f"{self.opcode} {self.magic}"


class MemoryType(Struct, gc=False):
    asis: int = UNKNOWN_MEMORY


class Tensor(Struct, gc=False):
    magic: Id
    rawtensor: Id
    offset: tuple[int, ...]
    shape: tuple[int, ...]
    dynvalidshape: Raw = _ABSENT
    mem_type: MemoryType | None = None

    @property
    def memory(self) -> int:
        return self.mem_type.asis if self.mem_type else UNKNOWN_MEMORY


class RawTensor(Struct, gc=False, rename={"magic": "rawmagic", "shape": "rawshape"}):
    magic: Id
    shape: tuple[int, ...]
    symbol: str | None = None


class Tables(Struct, rename={"name": "func_magicname", "subgraph_count": "_total_subgraph_count"}):
    incasts: list[tuple[Id, Any]]
    outcasts: list[tuple[Id, Any]]
    operations: list[Op]
    tensors: list[Tensor]
    rawtensors: list[RawTensor]
    name: str | None = None
    subgraph_count: Id = 0
    file: str | None = None
    line: int | None = None


class Document(Struct):
    functions: list[Tables]

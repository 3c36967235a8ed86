"""`program.json`: how each leaf uses its operands, and which kernel line a task comes from."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from itertools import groupby

import msgspec

from auditor.io import jsonfile
from auditor.io.files import File
from auditor.kinds.runtime.formats.tables import PROGRAM

_ROOT, _LEAF = 2, 3
# The input that an indexed op reaches through its indices. Its first output, if in global memory, is too.
_INDEXED_INPUT = {"GATHER": 0, "GATHER_IN_L1": 0, "GATHER_IN_UB": 0, "INDEX_ADD": 0, "INDEX_PUT": 0, "INDEX_OUTCAST": 2}
_ALIASING = {"VIEW", "RESHAPE", "SLICE"}
# The size in half bytes of each `datatype`.
_NIBBLES = (1, 2, 4, 8, 16, 2, 4, 8, 4, 1, 2, 2, 4, 8, 16, 2, 16, 2, 2, 2, 2, 2, 1, 1)
# Ops that the compiler adds carry a line of its own sources.
_FRAMEWORK = ("framework/src/", "/pypto/pil/", "/pypto/frontend/")


class Use(IntEnum):
    PLAIN = 0
    ATOMIC = 1
    INDEXED = 2  # touches only the rows that index values select
    NONE = 3  # listed and not touched: an accumulator, or the operand of a wrap partner
    UNKNOWN = 4


class _Attributes(msgspec.Struct, gc=False):
    op_attr_atomic_add: bool | int = False
    op_attr_gm_acc: bool | int = False


class _Operation(msgspec.Struct, gc=False):
    opcode: str = ""
    opmagic: int = -1
    subgraphid: int = -1
    ioperands: tuple[int, ...] = ()
    ooperands: tuple[int, ...] = ()
    op_attr: _Attributes | None = None
    file: str | None = None
    line: int | None = None


class _Tensor(msgspec.Struct, gc=False):
    magic: int = -1
    rawtensor: int = -1


class _RawTensor(msgspec.Struct, gc=False):
    rawmagic: int = -1
    datatype: int = -1
    symbol: str | None = None


class _Function(msgspec.Struct, gc=False, eq=False):
    hash: str | int = ""
    graphtype: int = -1
    funcmagic: int = -1
    root_func_magic: int | None = None
    incasts: list[tuple[int, list[int]]] = []
    outcasts: list[tuple[int, list[int]]] = []
    operations: list[_Operation] = []
    tensors: list[_Tensor] = []
    rawtensors: list[_RawTensor] = []


class _Document(msgspec.Struct):
    functions: list[_Function]


@dataclass(frozen=True)
class Source:
    """`rank` is the line's place among those of its loop body, which survives comments and edits elsewhere."""

    file: str
    line: int
    rank: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class RawTensor:
    name: str | None
    nibbles: int | None
    frontend_slots: frozenset[int]


class Program:
    def __init__(self, file: File) -> None:
        functions = jsonfile.decode(file, PROGRAM, _Document).functions
        self._roots = {str(function.hash): function for function in functions if function.graphtype == _ROOT}
        self._leaves = {str(function.hash): function for function in functions if function.graphtype == _LEAF}
        self._tile_graphs = {function.root_func_magic: function for function in functions}
        self._operands = cache(_operands)
        self._subgraphs = cache(_subgraphs)
        self._calls = cache(lambda root: {call.opmagic: call for call in root.operations})
        self._line_ranks = cache(_line_ranks)
        self._raw_tensors = cache(_raw_tensors)

    @cached_property
    def symbols(self) -> dict[int, str]:
        """The name of each front-end slot that has one."""
        tensors = (self._raw_tensors(root, self._tile_graphs.get(root.funcmagic)) for root in self._roots.values())
        return {slot: raw.name for own in tensors for raw in own.values() for slot in raw.frontend_slots if raw.name}

    def has_any(self, hashes: Iterable[int]) -> bool:
        return any(str(value) in self._roots or str(value) in self._leaves for value in hashes)

    def uses(self, leaf_hash: int, writes: bool) -> list[Use]:
        """How the leaf uses each of its outputs or inputs, in the order of a task's rows."""
        leaf = self._leaves.get(str(leaf_hash))
        return [use for use, _ in self._operands(leaf, writes)] if leaf else []

    def use(self, leaf_hash: int, writes: bool, ordinal: int) -> Use:
        return self._operand(leaf_hash, writes, ordinal)[0]

    def raw_tensor(self, root_hash: int, magic: int) -> RawTensor | None:
        root = self._roots.get(str(root_hash))
        return self._raw_tensors(root, self._tile_graphs.get(root.funcmagic)).get(magic) if root else None

    def source(self, root_hash: int, opmagic: int, leaf_hash: int, writes: bool, ordinal: int) -> Source | None:
        """The kernel line of one operand of a task, or failing that the nearest of the task's lines."""
        root, leaf = self._roots.get(str(root_hash)), self._leaves.get(str(leaf_hash))
        graph = self._tile_graphs.get(root.funcmagic) if root else None
        call = self._calls(root).get(opmagic) if root else None
        toucher = self._operand(leaf_hash, writes, ordinal)[1]
        own = self._subgraphs(graph).get(call.subgraphid, []) if graph and call else []
        if not own:  # identical subgraphs share one leaf, with the lines of just one of them
            graph, own = leaf, list(filter(_is_located, leaf.operations if leaf else ()))
        tensor = set(_side(call, writes)[ordinal : ordinal + 1]) if call else set()
        alike = [op for op in own if toucher and op.opcode == toucher.opcode]
        best = (
            [op for op in own if tensor.intersection(_side(op, writes))]
            or [op for op in own if toucher and (op.file, op.line) == (toucher.file, toucher.line)]
            or alike
            or own
        )
        if not best:
            return None
        op = best[-1 if writes else 0]
        assert op.file and op.line
        return Source(op.file, op.line, self._line_ranks(graph)[op.file, op.line])

    def lines(self, root_hash: int) -> tuple[str, int, int] | None:
        """The file that has most of a root's lines, with the first and the last of them."""
        root = self._roots.get(str(root_hash))
        graph = self._tile_graphs.get(root.funcmagic) if root else None
        places = {(op.file or "", op.line or 0) for op in filter(_is_located, graph.operations if graph else ())}
        files = [list(own) for _, own in groupby(sorted(places), lambda place: place[0])]
        own = max(files, key=len, default=None)
        return (*own[0], own[-1][1]) if own else None

    def _operand(self, leaf_hash: int, writes: bool, ordinal: int) -> tuple[Use, _Operation | None]:
        leaf = self._leaves.get(str(leaf_hash))
        operands = self._operands(leaf, writes) if leaf else []
        return operands[ordinal] if ordinal < len(operands) else (Use.UNKNOWN, None)


def _side(op: _Operation, writes: bool) -> tuple[int, ...]:
    return op.ooperands if writes else op.ioperands


def _is_located(op: _Operation) -> bool:
    return bool(op.file and op.line) and not any(folder in f"/{op.file}" for folder in _FRAMEWORK)


def _operands(leaf: _Function, writes: bool) -> list[tuple[Use, _Operation | None]]:
    """For each output or input, its use and the first op that touches it."""
    touchers: dict[int, list[tuple[_Operation, int]]] = {}
    for op in leaf.operations:
        for place, tensor in enumerate(_side(op, writes)):
            touchers.setdefault(tensor, []).append((op, place))
    result = []
    for tensor, _ in leaf.outcasts if writes else leaf.incasts:
        own = touchers.get(tensor, [])
        uses = {_write_use(op) for op, _ in own} if writes else _read_uses(tensor, touchers)
        uses.discard(Use.NONE)
        use = Use.PLAIN if Use.PLAIN in uses else max(uses, default=Use.NONE)
        result.append((use, own[0][0] if own else None))
    return result


def _write_use(op: _Operation) -> Use:
    if op.op_attr and op.op_attr.op_attr_atomic_add:
        return Use.ATOMIC
    return Use.INDEXED if op.opcode in _INDEXED_INPUT else Use.PLAIN


def _read_uses(tensor: int, consumers: dict[int, list[tuple[_Operation, int]]]) -> set[Use]:
    uses, pending, seen = set(), [tensor], {tensor}
    while pending:
        for op, place in consumers.get(pending.pop(), []):
            aliases = [alias for alias in op.ooperands if alias in consumers and alias not in seen]
            if op.opcode in _ALIASING and aliases:
                pending += aliases
                seen.update(aliases)
            elif op.op_attr and op.op_attr.op_attr_gm_acc:
                uses.add(Use.NONE)
            else:
                uses.add(Use.INDEXED if _INDEXED_INPUT.get(op.opcode) == place else Use.PLAIN)
    return uses


def _subgraphs(graph: _Function) -> dict[int, list[_Operation]]:
    located: dict[int, list[_Operation]] = {}
    for op in filter(_is_located, graph.operations):
        located.setdefault(op.subgraphid, []).append(op)
    return located


def _line_ranks(graph: _Function) -> dict[tuple[str, int], int]:
    lines = sorted({(op.file, op.line) for op in graph.operations if op.file and op.line})
    return {place: rank for _, own in groupby(lines, lambda place: place[0]) for rank, place in enumerate(own)}


def _raw_tensors(root: _Function, graph: _Function | None) -> dict[int, RawTensor]:
    slots: dict[int, set[int]] = {}
    if graph:
        raw_of = {tensor.magic: tensor.rawtensor for tensor in graph.tensors}
        for tensor, bound in graph.incasts + graph.outcasts:
            slots.setdefault(raw_of.get(tensor, -1), set()).update(bound)
    return {
        raw.rawmagic: RawTensor(
            raw.symbol or None,
            _NIBBLES[raw.datatype] if 0 <= raw.datatype < len(_NIBBLES) else None,
            frozenset(slots.get(raw.rawmagic, ())),
        )
        for raw in root.rawtensors
    }

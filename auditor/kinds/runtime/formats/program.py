"""`program.json`: the ops of each leaf, the tensors of each root, and which kernel line a task comes from."""

import re
from collections.abc import Iterable
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from auditor.kinds.program_file.schema import LEAF, ROOT, Document, Function, Operation

_FIRST_OP = re.compile(rb"\[\s*\{")
# Ops that the compiler adds carry a line of its own sources.
_FRAMEWORK = ("framework/src/", "/pypto/pil/", "/pypto/frontend/")


class Source(NamedTuple):
    """`rank` is the line's place among those of its loop body, which survives comments and edits elsewhere."""

    file: str
    line: int
    rank: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class RawTensor(NamedTuple):
    name: str | None
    nibbles: int | None
    frontend_slots: frozenset[int]


class _Located:
    """Ops that come from the kernel's source, and of those alike in some way the first and the last."""

    def __init__(self, operations: list[Operation]) -> None:
        self.operations = operations

    @cached_property
    def _alike(self) -> dict[object, list[Operation]]:
        alike: dict[object, list[Operation]] = {}
        for op in self.operations:
            sides = ((writes, tensor) for writes in (False, True) for tensor in op.side(writes))
            for key in (op.opcode, (op.file, op.line), *sides):
                alike.setdefault(key, [op, op])[1] = op
        return alike

    def nearest(self, writes: bool, keys: Iterable[object]) -> Operation:
        """For the first key that fits: the last op of a write, or the first of a read."""
        return next(filter(None, map(self._alike.get, keys)), self.operations)[-1 if writes else 0]


class _Code:
    """The ops of a leaf or of a tile graph."""

    def __init__(self, function: Function) -> None:
        self.operations = function.operations

    @cached_property
    def line_ranks(self) -> dict[tuple[str, int], int]:
        lines = sorted({(op.file, op.line) for op in self.operations if op.file and op.line})
        return {place: rank for _, own in groupby(lines, lambda place: place[0]) for rank, place in enumerate(own)}

    @cached_property
    def own_lines(self) -> dict[str, list[int]]:
        """For each of the kernel's own files, its lines in order."""
        files = groupby(self.line_ranks, lambda place: place[0])
        lines = {file: [line for _, line in own] for file, own in files}
        return {file: own for file, own in lines.items() if not any(folder in f"/{file}" for folder in _FRAMEWORK)}

    @cached_property
    def located(self) -> _Located:
        return _Located([op for op in self.operations if op.line and op.file in self.own_lines])

    @cached_property
    def subgraphs(self) -> dict[int, _Located]:
        subgraphs: dict[int, list[Operation]] = {}
        for op in self.located.operations:
            subgraphs.setdefault(op.subgraphid, []).append(op)
        return {number: _Located(own) for number, own in subgraphs.items()}


class Leaf(_Code):
    """`casts[writes]` has a tensor for each of a task's `R` or `W` rows."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self.text = function.operations_text
        self.casts = [[tensor for tensor, _ in function.casts(writes)] for writes in (False, True)]

    @cached_property
    def _first_touchers(self) -> list[dict[int, Operation]]:
        return [{one: op for op in self.operations[::-1] for one in op.side(writes)} for writes in (False, True)]

    def toucher(self, writes: bool, ordinal: int) -> Operation | None:
        tensors = self.casts[writes]
        return self._first_touchers[writes].get(tensors[ordinal]) if ordinal < len(tensors) else None


class _Root:
    def __init__(self, function: Function, tile_graph: Function | None) -> None:
        self._function, self._tile_graph = function, tile_graph

    @property
    def has_ops(self) -> bool:
        return bool(_FIRST_OP.match(memoryview(self._function.operations_text)))

    @cached_property
    def calls(self) -> dict[int, Operation]:
        return {call.opmagic: call for call in self._function.operations}

    @cached_property
    def graph(self) -> _Code | None:
        return _Code(self._tile_graph) if self._tile_graph else None

    @cached_property
    def raw_tensors(self) -> dict[int, RawTensor]:
        slots: dict[int, set[int]] = {}
        if graph := self._tile_graph:
            raw_of = {tensor.magic: tensor.rawtensor for tensor in graph.tensors}
            for tensor, bound in graph.casts(False) + graph.casts(True):
                slots.setdefault(raw_of.get(tensor, -1), set()).update(bound)
        return {
            raw.rawmagic: RawTensor(
                raw.symbol or None,
                raw.nibbles,
                frozenset(slots.get(raw.rawmagic, ())),
            )
            for raw in self._function.raw_tensors
        }


class Program:
    def __init__(self, document: Document) -> None:
        functions = document.functions
        graphs = {function.root_func_magic: function for function in functions}
        self._roots = {
            str(one.hash): _Root(one, graphs.get(one.funcmagic)) for one in functions if one.graphtype == ROOT
        }
        self._leaf_functions = {str(one.hash): one for one in functions if one.graphtype == LEAF}
        self._leaves: dict[int, Leaf | None] = {}
        self._sources: dict[tuple[int, ...], Source | None] = {}

    @cached_property
    def symbols(self) -> dict[int, str]:
        """The name of each front-end slot that has one."""
        tensors = (raw for root in self._roots.values() for raw in root.raw_tensors.values())
        return {slot: raw.name for raw in tensors for slot in raw.frontend_slots if raw.name}

    def has_any(self, hashes: Iterable[int]) -> bool:
        return any(str(value) in self._roots or str(value) in self._leaf_functions for value in hashes)

    def has_more_roots_than(self, hashes: Iterable[int]) -> bool:
        """Whether these are some of its roots that have ops, and not all of them."""
        known = set(map(str, hashes))
        return known <= self._roots.keys() and any(
            root.has_ops for key, root in self._roots.items() if key not in known
        )

    def leaf(self, leaf_hash: int) -> Leaf | None:
        if leaf_hash not in self._leaves:
            function = self._leaf_functions.get(str(leaf_hash))
            self._leaves[leaf_hash] = Leaf(function) if function else None
        return self._leaves[leaf_hash]

    def call(self, root_hash: int, opmagic: int) -> Operation | None:
        root = self._roots.get(str(root_hash))
        return root.calls.get(opmagic) if root else None

    def raw_tensor(self, root_hash: int, magic: int) -> RawTensor | None:
        root = self._roots.get(str(root_hash))
        return root.raw_tensors.get(magic) if root else None

    def lines(self, root_hash: int) -> tuple[str, int, int] | None:
        """The file that has most of a root's lines, with the first and the last of them."""
        root = self._roots.get(str(root_hash))
        files = root.graph.own_lines if root and root.graph else {}
        file = max(files, key=lambda file: len(files[file]), default=None)
        return (file, files[file][0], files[file][-1]) if file else None

    def source(self, root_hash: int, opmagic: int, leaf_hash: int, writes: bool, ordinal: int) -> Source | None:
        """The kernel line of one operand of a task, or failing that the nearest of the task's lines."""
        key = root_hash, opmagic, leaf_hash, writes, ordinal
        if key not in self._sources:
            self._sources[key] = self._find_source(*key)
        return self._sources[key]

    def _find_source(self, root_hash: int, opmagic: int, leaf_hash: int, writes: bool, ordinal: int) -> Source | None:
        root, leaf, call = self._roots.get(str(root_hash)), self.leaf(leaf_hash), self.call(root_hash, opmagic)
        code = root.graph if root else None
        own = code.subgraphs.get(call.subgraphid) if code and call else None
        if not own:  # identical subgraphs share one leaf, with the lines of just one of them
            code, own = leaf, leaf.located if leaf else None
        if not (code and own and own.operations):
            return None
        keys: list[object] = [(writes, tensor) for tensor in call.side(writes)[ordinal : ordinal + 1]] if call else []
        if leaf and (toucher := leaf.toucher(writes, ordinal)):
            keys += (toucher.file, toucher.line), toucher.opcode
        op = own.nearest(writes, keys)
        assert op.file and op.line
        return Source(op.file, op.line, code.line_ranks[op.file, op.line])

"""`program.json`: the ops of each leaf, the tensors of each root, and which kernel line a task comes from."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from auditor.kinds.function_names import loop_of
from auditor.kinds.program_file.lines import is_kernel_file
from auditor.kinds.program_file.schema import LEAF, ROOT, Document, Function, Operation
from auditor.kinds.runtime.formats.lines import Code, Located, Source

_FIRST_OP = re.compile(rb"\[\s*\{")
_Place = tuple[str, int]
# A line as a fingerprint has it: its loop's name, its file and its rank.
_Term = tuple[str, str, int]


class RawTensor(NamedTuple):
    name: str | None
    nibbles: int | None
    frontend_slots: frozenset[int]
    shape: tuple[int, ...] | None


class Output(NamedTuple):
    """What a root binds to a slot: a tensor that it writes at `source`, or a mere view of the slot `viewed`."""

    tensor: RawTensor
    source: str | None
    viewed: int | None


class Leaf(Code):
    """`casts[writes]` has a tensor for each of a task's `R` or `W` rows."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self.text = function.operations_text
        self.casts = [[tensor for tensor, _ in function.casts(writes)] for writes in (False, True)]

    def toucher(self, writes: bool, ordinal: int) -> Operation | None:
        tensors = self.casts[writes]
        return next(iter(self.touchers(writes, tensors[ordinal])), None) if ordinal < len(tensors) else None


class _Root:
    def __init__(self, function: Function, tile_graph: Function | None) -> None:
        self._function, self._tile_graph = function, tile_graph
        self.name = function.rawname or str(function.hash)
        self._places: dict[tuple[bool, int], set[_Place]] = {}

    @property
    def has_ops(self) -> bool:
        return bool(_FIRST_OP.match(memoryview(self._function.operations_text)))

    @cached_property
    def statement(self) -> tuple[str, int | None] | str:
        """The same for all roots that one loop of the source gives. The older front end records no line for it."""
        graph = self._tile_graph
        if graph and graph.file and is_kernel_file(graph.file):
            return graph.file, graph.line
        return loop_of(self.name)

    @cached_property
    def calls(self) -> dict[int, Operation]:
        return {call.opmagic: call for call in self._function.operations}

    @cached_property
    def graph(self) -> Code | None:
        return Code(self._tile_graph) if self._tile_graph else None

    @cached_property
    def _casts(self) -> list[dict[int, list[int]]]:
        """For each tensor that the root takes in, and for each that it gives out, its slots."""
        return [dict(self._tile_graph.casts(writes) if self._tile_graph else ()) for writes in (False, True)]

    @cached_property
    def _raw_magics(self) -> dict[int, int]:
        return self._tile_graph.raw_magics() if self._tile_graph else {}

    @cached_property
    def raw_tensors(self) -> dict[int, RawTensor]:
        slots: dict[int, set[int]] = {}
        for side in self._casts:
            for tensor, bound in side.items():
                slots.setdefault(self._raw_magics.get(tensor, -1), set()).update(bound)
        return {
            raw.rawmagic: RawTensor(
                raw.symbol or None, raw.nibbles, frozenset(slots.get(raw.rawmagic, ())), raw.rawshape
            )
            for raw in self._function.raw_tensors
        }

    def output(self, slot: int) -> Output | None:
        tensor = next((tensor for tensor, slots in self._casts[True].items() if slot in slots), -1)
        if not (self.graph and (raw := self.raw_tensors.get(self._raw_magics.get(tensor, -1)))):
            return None
        viewed = self._casts[False].get(self.graph.aliased(tensor), [])
        lines = (f"{op.file}:{op.line}" for op in self.graph.nearest_to(True, tensor))
        return Output(raw, next(lines, None), next(iter(viewed), None))

    def slots_of(self, writes: bool, tensors: Iterable[int] | None = None) -> set[int]:
        """Those of these tensors, or of all."""
        casts = self._casts[writes]
        return {slot for tensor in (casts if tensors is None else tensors) for slot in casts.get(tensor, ())}

    def places_on(self, writes: bool, slot: int) -> set[_Place]:
        """The lines at which the root writes the slot, or reads it."""
        if (writes, slot) not in self._places:
            tensors = [tensor for tensor, slots in self._casts[writes].items() if slot in slots]
            ops = (op for tensor in tensors for op in self.graph.nearest_to(writes, tensor)) if self.graph else ()
            self._places[writes, slot] = {(op.file, op.line) for op in ops if op.file and op.line}
        return self._places[writes, slot]

    def ops_of(self, call: Operation, leaf: Leaf | None, is_in_wrap: bool) -> Located | None:
        """The ops of a call in the tile graph. The members of a wrap are split from one subgraph and numbered anew."""
        if not self.graph:
            return None
        if not is_in_wrap:
            return self.graph.subgraphs.get(call.subgraphid)
        numbers, own = self.graph.subgraphs_with(call), {op.subgraphid for op in (leaf.operations if leaf else ())}
        return self.graph.subgraphs.get(min(numbers & own or numbers or own, default=-1))


class Program:
    def __init__(self, document: Document) -> None:
        self.kernel, functions = document.kernel, document.functions
        graphs = {function.root_func_magic: function for function in functions}
        self._roots = {
            str(one.hash): _Root(one, graphs.get(one.funcmagic)) for one in functions if one.graphtype == ROOT
        }
        self._leaf_functions = {str(one.hash): one for one in functions if one.graphtype == LEAF}
        self._leaves: dict[int, Leaf | None] = {}
        self._terms: dict[_Root, dict[_Term, list[_Place]]] = {}
        self._sources: dict[tuple[int, ...], Source | None] = {}

    @cached_property
    def symbols(self) -> dict[int, list[str]]:
        """The names under which the roots know each front-end slot."""
        names: dict[int, list[str]] = {}
        for raw in (raw for root in self._roots.values() for raw in root.raw_tensors.values()):
            for slot in raw.frontend_slots:
                names.setdefault(slot, []).extend(filter(None, [raw.name]))
        return names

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

    def output(self, root_hash: int, frontend_slot: int) -> Output | None:
        root = self._roots.get(str(root_hash))
        return root.output(frontend_slot) if root else None

    def statement(self, root_hash: int) -> str | None:
        """The line of the loop or the `if` whose body the root is."""
        root = self._roots.get(str(root_hash))
        place = root.statement if root else None
        return f"{place[0]}:{place[1]}" if isinstance(place, tuple) and place[1] else None

    def lines(self, root_hash: int) -> tuple[str, int, int] | None:
        """The file that has most of a root's lines, with the first and the last of them."""
        root = self._roots.get(str(root_hash))
        files = root.graph.own_lines if root and root.graph else {}
        file = max(files, key=lambda file: len(files[file]), default=None)
        return (file, files[file][0], files[file][-1]) if file else None

    def source(
        self, root_hash: int, opmagic: int, leaf_hash: int, is_in_wrap: bool, writes: bool, ordinal: int
    ) -> Source | None:
        """The kernel line of one operand of a task, or failing that the nearest of the task's lines."""
        key = root_hash, opmagic, leaf_hash, is_in_wrap, writes, ordinal
        if key not in self._sources:
            self._sources[key] = self._find_source(*key)
        return self._sources[key]

    def _find_source(
        self, root_hash: int, opmagic: int, leaf_hash: int, is_in_wrap: bool, writes: bool, ordinal: int
    ) -> Source | None:
        root, leaf, call = self._roots.get(str(root_hash)), self.leaf(leaf_hash), self.call(root_hash, opmagic)
        # Identical subgraphs share one leaf, with the lines of just one of them. So the leaf is the last resort.
        in_graph = root.ops_of(call, leaf, is_in_wrap) if root and call else None
        if not (own := in_graph or (leaf.located if leaf else None)) or not own.operations:
            return None
        tensors = call.side(writes)[ordinal : ordinal + 1] if call else []
        keys: list[object] = [(writes, tensor) for tensor in tensors]
        if leaf and (toucher := leaf.toucher(writes, ordinal)):
            keys += (toucher.file, toucher.line), toucher.opcode
        op = own.nearest(writes, keys)
        assert op.file and op.line
        place = op.file, op.line
        if not (root and in_graph):
            assert leaf
            return Source(*place, root_hash, leaf.line_ranks[place], 0, own.is_near(op))
        rivals = self._rivals(root, place, writes, root.slots_of(writes, tensors))
        return Source(*place, *self._rank(root, place), len(rivals), own.is_near(op))

    def _rank(self, root: _Root, place: _Place) -> tuple[int, int]:
        """The hash of the first root of the loop that has this line, and the line's rank there."""
        graphs = ((key, one.graph) for key, one in self._loops[root.statement])
        return next((key, graph.line_ranks[place]) for key, graph in graphs if graph and place in graph.line_ranks)

    def _rivals(self, root: _Root, place: _Place, writes: bool, slots: set[int]) -> set[_Place]:
        """The earlier lines whose accesses to these slots the loop's name and the rank do not tell from this one's."""
        own = self._term(root, place)
        namesakes = dict.fromkeys(one for slot in slots for one in self._users.get((own[0], writes, slot), ()))
        # Lines are compared first, since the ops of a tile graph are the costliest part of a program.
        alike = ((one, other) for one in namesakes for other in self._lines_by_term(one).get(own, ()) if other < place)
        return {other for one, other in alike if any(other in one.places_on(writes, slot) for slot in slots)}

    def _term(self, root: _Root, place: _Place) -> _Term:
        first, rank = self._rank(root, place)
        return loop_of(self._roots[str(first)].name), place[0], rank

    def _lines_by_term(self, root: _Root) -> dict[_Term, list[_Place]]:
        if root not in self._terms:
            self._terms[root] = {}
            for place in root.graph.line_ranks if root.graph else ():
                self._terms[root].setdefault(self._term(root, place), []).append(place)
        return self._terms[root]

    @cached_property
    def _users(self) -> dict[tuple[str, bool, int], list[_Root]]:
        """For each loop's name, the roots that write a slot and those that read it."""
        users: dict[tuple[str, bool, int], list[_Root]] = {}
        for root in (root for key, root in self._roots.items() if key.isdecimal()):
            for writes in (False, True):
                for slot in root.slots_of(writes):
                    users.setdefault((loop_of(root.name), writes, slot), []).append(root)
        return users

    @cached_property
    def _loops(self) -> dict[object, list[tuple[int, _Root]]]:
        """The roots of each loop of the source, in order. A line is ranked in the first that has it."""
        loops: dict[object, list[tuple[int, _Root]]] = {}
        for key, root in sorted(self._roots.items(), key=lambda item: _ranking_order(item[1].name)):
            if key.isdecimal():
                loops.setdefault(root.statement, []).append((int(key), root))
        return loops


def _ranking_order(root_name: str) -> list[str | int]:
    """A key that sorts loops by their numbers, and a loop's most unrolled body and last branch path first."""
    parts = re.split(r"(\d{1,9})", root_name)
    return [
        (-int(part) if parts[at - 1].endswith(("_Unroll", "_PATH")) else int(part)) if at % 2 else part
        for at, part in enumerate(parts)
    ]

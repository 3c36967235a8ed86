"""One function's graph, with the edges that the dump leaves implicit."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from auditor.kinds.graph.formats.attributes import Placement, Vector, placement
from auditor.kinds.graph.formats.passes import Phase
from auditor.kinds.graph.formats.schema import ASSEMBLES, VIEWS, Op, RawTensor, Tensor

# A destination with one of these producers is no plain union of its assembles' buffers.
_OTHER_ALIASES = VIEWS | {"RESHAPE", "INDEX_OUTCAST"}
_ENTRY = re.compile(r"TENSOR___entry__(?:_\d+)?")


class Assemble(NamedTuple):
    """`is_placed` says that its `attr` parses and fits the destination. `offset` is None unless it is constant."""

    op: Op
    source: Tensor
    is_placed: bool
    offset: Vector | None

    @classmethod
    def of(cls, op: Op, source: Tensor, destination: Tensor, where: Placement | None) -> "Assemble":
        if where is None or where.rank != len(destination.shape):
            return cls(op, source, False, None)
        return cls(op, source, True, where.offset)


class Group(NamedTuple):
    """The assembles that take windows of one raw tensor into one destination."""

    destination: int
    raw: int
    assembles: list[Assemble]


@dataclass(eq=False)
class Function:
    """Tensors are known by their magics. Every magic that the ops and casts name is in its table."""

    name: str
    ops: list[Op]
    tensors: dict[int, Tensor]
    raws: dict[int, RawTensor]
    incasts: list[int]
    outcasts: list[int]
    subgraph_count: int
    file: str | None
    line: int | None
    checked_as: Phase  # its own, unless it is read to trace a later fault back

    @property
    def is_empty_entry(self) -> bool:
        """The default front end compiles such a function beside every kernel."""
        return not (self.ops or self.incasts or self.outcasts) and bool(_ENTRY.fullmatch(self.name))

    def ops_of(self, opcodes: Collection[str]) -> list[Op]:
        return [op for op in self.ops if op.opcode in opcodes]

    def symbol(self, tensor: int) -> str | None:
        return self.raws[self.tensors[tensor].rawtensor].symbol or None

    def tensor_text(self, tensor: int) -> str:
        symbol = self.symbol(tensor)
        return f"tensor {tensor} ('{symbol}')" if symbol else f"tensor {tensor}"

    @cached_property
    def producers(self) -> dict[int, list[Op]]:
        return self._users("outputs")

    @cached_property
    def consumers(self) -> dict[int, list[Op]]:
        return self._users("inputs")

    def readers_of(self, opcodes: Collection[str]) -> Iterable[tuple[Op, int, list[Op]]]:
        """Each output of the ops with these opcodes, with its op and its consumers."""
        for op in self.ops_of(opcodes):
            for tensor in dict.fromkeys(op.outputs):
                yield op, tensor, self.consumers.get(tensor, [])

    @cached_property
    def assembles(self) -> dict[int, list[Assemble]]:
        """By destination."""
        found: dict[int, list[Assemble]] = {}
        for op in self.ops_of(ASSEMBLES):
            source, destination = self.tensors[op.inputs[0]], self.tensors[op.outputs[0]]
            found.setdefault(destination.magic, []).append(Assemble.of(op, source, destination, placement(op)))
        return found

    @cached_property
    def groups(self) -> list[Group]:
        """Only of the destinations that assembles alone lay out, each from a known place."""
        groups = []
        for destination, assembles in self.assembles.items():
            is_aliased = any(op.opcode in _OTHER_ALIASES for op in self.producers[destination])
            if is_aliased or not all(assemble.is_placed for assemble in assembles):
                continue
            by_raw: dict[int, list[Assemble]] = {}
            for assemble in assembles:
                by_raw.setdefault(assemble.source.rawtensor, []).append(assemble)
            groups += [Group(destination, raw, members) for raw, members in by_raw.items()]
        return groups

    def _users(self, side: str) -> dict[int, list[Op]]:
        """For each tensor that has any, the distinct ops with it on that side."""
        users: dict[int, list[Op]] = {}
        for op, tensors in zip(self.ops, map(attrgetter(side), self.ops), strict=True):
            for tensor in tensors:
                if tensor not in users:
                    users[tensor] = [op]
                elif users[tensor][-1] is not op:
                    users[tensor].append(op)
        return users

"""Which line of the kernel an access comes from, among the ops of a tile graph or of a leaf."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from auditor.kinds.program_file.lines import is_kernel_file
from auditor.kinds.program_file.schema import Function, Operation

ALIASING = {"VIEW", "SLICE", "RESHAPE"}
_COPIES = {"COPY_IN", "COPY_OUT"}
# The starts of the opcodes that an author asks for by name, and that so have the line of the access itself.
_ASKED_FOR = "INDEX_", "GATHER", "SCATTER_", "SHMEM_", "BIND_TENSOR"


class Source(NamedTuple):
    """`rank` is the line's place among those of the root with the hash `root`. It survives edits outside that loop.

    Lines in different branches, or in loops of one name, can have the same rank. `rivals` counts the earlier ones
    that do, and that also touch the same tensor in the same way.
    A line that `is_near` computes what is stored or uses what is loaded. The copy itself may be on another.
    """

    file: str
    line: int
    root: int
    rank: int
    rivals: int
    is_near: bool

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Located:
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

    @cached_property
    def _lines_that_compute(self) -> set[tuple[str | None, int | None]]:
        return {(op.file, op.line) for op in self.operations if op.opcode not in _COPIES}

    def nearest(self, writes: bool, keys: Iterable[object]) -> Operation:
        """For the first key that fits: the last op of a write, or the first of a read."""
        return next(filter(None, map(self._alike.get, keys)), self.operations)[-1 if writes else 0]

    def is_near(self, op: Operation) -> bool:
        """The compiler gives a copy the line of the op that it feeds or is fed by."""
        return not op.opcode.startswith(_ASKED_FOR) and (op.file, op.line) in self._lines_that_compute


class Code:
    """The ops of a leaf or of a tile graph."""

    def __init__(self, function: Function) -> None:
        self._function = function

    @property
    def operations(self) -> list[Operation]:
        return self._function.operations

    @cached_property
    def line_ranks(self) -> dict[tuple[str, int], int]:
        lines = sorted(self._function.lines())
        return {place: rank for _, own in groupby(lines, lambda place: place[0]) for rank, place in enumerate(own)}

    @cached_property
    def own_lines(self) -> dict[str, list[int]]:
        """For each of the kernel's own files, its lines in order."""
        files = groupby(self.line_ranks, lambda place: place[0])
        lines = {file: [line for _, line in own] for file, own in files}
        return {file: own for file, own in lines.items() if is_kernel_file(file)}

    @cached_property
    def located(self) -> Located:
        return Located([op for op in self.operations if op.line and op.file in self.own_lines])

    @cached_property
    def subgraphs(self) -> dict[int, Located]:
        subgraphs: dict[int, list[Operation]] = {}
        for op in self.located.operations:
            subgraphs.setdefault(op.subgraphid, []).append(op)
        return {number: Located(own) for number, own in subgraphs.items()}

    @cached_property
    def _touchers(self) -> list[dict[int, list[Operation]]]:
        sides: list[dict[int, list[Operation]]] = [{}, {}]
        for op in self.operations:
            for writes in (False, True):
                for tensor in op.side(writes):
                    sides[writes].setdefault(tensor, []).append(op)
        return sides

    def touchers(self, writes: bool, tensor: int) -> list[Operation]:
        return self._touchers[writes].get(tensor, [])

    def nearest_to(self, writes: bool, tensor: int) -> Iterator[Operation]:
        """For each op that touches the tensor, the nearest op of its subgraph that has a line of the kernel."""
        subgraphs = (self.subgraphs.get(op.subgraphid) for op in self.touchers(writes, tensor))
        return (own.nearest(writes, [(writes, tensor)]) for own in subgraphs if own)

    def subgraphs_with(self, call: Operation) -> set[int]:
        """Those that touch the operand of a call which the fewest ops touch."""
        operands = (self.touchers(writes, tensor) for writes in (False, True) for tensor in call.side(writes))
        return {op.subgraphid for op in min(operands, key=len, default=[])}

    def aliased(self, tensor: int) -> int:
        """The tensor of which this one is only another view, or else itself."""
        for _ in self.operations:  # a bound, in case the ops form a cycle
            makers = self.touchers(True, tensor)
            if len(makers) != 1 or makers[0].opcode not in ALIASING or not makers[0].ioperands:
                break
            tensor = makers[0].ioperands[0]
        return tensor

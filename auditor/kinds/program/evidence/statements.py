"""The kernel's statement behind each step, by its line and by a name that outlasts a compilation."""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from auditor.kinds.program.model.batch import Batch
from auditor.kinds.program.model.forms import Role
from auditor.kinds.program.model.units import Program
from auditor.kinds.program_file.lines import is_kernel_file
from auditor.kinds.program_file.schema import LEAF, TILE_GRAPH, Operation


class Line(NamedTuple):
    """It is `near` if it is borrowed from a neighbour."""

    file: str
    number: int
    near: bool = False

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


class Statements:
    """Works on a unit when it is first asked about one of its steps."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._lines: dict[int, Line | None] = {}
        self._ranks: dict[Program, dict[tuple[str, int], int]] = {}

    def line(self, step: int) -> Line | None:
        if step not in self._lines:
            self._lines |= self._lines_of_unit(self._batch.steps["unit"][step])
        return self._lines[step]

    def name(self, step: int) -> str:
        """The file and the line's rank among the kernel's lines in it, which survives comments and moves."""
        if not (line := self.line(step)):
            return self._batch.ops[step].opcode
        program = self._batch.units[self._batch.steps["unit"][step]].program
        if program not in self._ranks:
            self._ranks[program] = _ranks(program)
        return f"{posixpath.basename(line.file)}#{self._ranks[program][line.file, line.number]}"

    def _lines_of_unit(self, unit: int) -> dict[int, Line | None]:
        """A step that the compiler added has no line. It borrows that of the op which it serves."""
        batch = self._batch
        steps = batch.steps.take(range(*np.searchsorted(batch.steps["unit"], (unit, unit + 1))))
        accesses = batch.accesses.take(range(*np.searchsorted(batch.accesses["unit"], (unit, unit + 1))))
        lines = {step: _own_line(batch.ops[step]) for step in steps["step"].tolist()}
        values = accesses.where(accesses["is_placed"]).tuples("step", "value", "writes")
        # A load serves the first reader of what it writes, and a store the last writer of what it reads.
        _borrow(lines, values[::-1])
        _borrow(lines, [(step, value, not writes) for step, value, writes in values])
        # A wait serves the next op on its pipe, and a set the last one.
        lanes = steps.tuples("step", "part", "role", "start", "end")
        starts = [(step, (part, start), role != Role.OP) for step, part, role, start, _ in lanes if role != Role.SET]
        _borrow(lines, starts[::-1])
        _borrow(lines, [(step, (part, end), role != Role.OP) for step, part, role, _, end in lanes])
        return lines


def _borrow(lines: dict[int, Line | None], links: Sequence[tuple[int, object, bool]]) -> None:
    """In turn, each step leaves its line under a key, or if it borrows and has none, takes the line that is there."""
    left: dict[object, Line] = {}
    for step, key, borrows in links:
        if not borrows and (line := lines[step]):
            left[key] = line
        elif borrows and not lines[step] and key in left:
            lines[step] = left[key]._replace(near=True)


def _own_line(op: Operation) -> Line | None:
    return Line(op.file, op.line) if op.line and op.file and is_kernel_file(op.file) else None


def _ranks(program: Program) -> dict[tuple[str, int], int]:
    """Equal code shares one leaf, so only the tile graphs have all lines. Files of one name share their ranks."""
    functions = (one for one in program.document.functions if one.graphtype in (TILE_GRAPH, LEAF))
    lines = {(op.file, op.line) for one in functions for op in one.operations if op.file and op.line}
    of_names: dict[str, list[tuple[str, int]]] = {}
    for file, number in sorted(lines):
        of_names.setdefault(posixpath.basename(file), []).append((file, number))
    return {line: rank for own in of_names.values() for rank, line in enumerate(own)}

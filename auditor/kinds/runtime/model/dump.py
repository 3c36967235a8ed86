"""What holds for a runtime dump as a whole: the state of its files, and what was compiled."""

import re
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any

import polars as pl

from auditor.core.kind import Trace
from auditor.core.rule import Gap
from auditor.errors import UnreadableError
from auditor.io.jsonfile import CutFileError
from auditor.kinds.runtime.formats.headers import Header, find_header
from auditor.kinds.runtime.formats.program import Program
from auditor.kinds.runtime.formats.tables import MEMORY, OVERVIEW, PROGRAM, WORKSPACE, Table

# Gaps, each with the index of its dump in the batch.
Gaps = list[tuple[int, Gap]]


class Condition(Enum):
    WHOLE = "is whole"
    ABSENT = "is missing"
    EMPTY = "is empty"
    TORN = "stops inside its last line"


@dataclass(frozen=True, slots=True)
class Damage:
    """A flaw of the capture. Rules that read `file` cannot run to the end."""

    file: str
    reason: str


@dataclass(frozen=True, slots=True)
class Root:
    name: str
    reads: frozenset[int]
    writes: frozenset[int]
    hash: int = 0


@dataclass(frozen=True, slots=True)
class Slot:
    is_internal: bool
    frontend_slot: int
    tensor: str | None
    function: str | None


@dataclass(eq=False)
class Dump:
    """`policies` has the stitch policy of each slot in the cell table. `slot_rows` can hold other dumps too."""

    trace: Trace
    conditions: dict[str, Condition] = field(default_factory=dict)
    index: int = 0
    roots: dict[int, Root] = field(default_factory=dict)
    policies: dict[int, str] = field(default_factory=dict)
    slot_rows: pl.DataFrame | None = None
    damage: dict[Damage, None] = field(default_factory=dict)
    # In one piece: the roots that have writes in the slot log, and those that have none at its end.
    logging_roots: set[int] = field(default_factory=set)
    silent_roots: set[int] = field(default_factory=set)
    # Holds the program once it is read, for all the pieces of this dump in this process.
    _programs: list[Program | UnreadableError] = field(default_factory=list)

    def afresh(self) -> "Dump":
        return Dump(self.trace, dict(self.conditions), _programs=self._programs)

    def condition(self, table: Table) -> Condition:
        return self.conditions.get(table.file, Condition.ABSENT)

    def note_damage(self, file: str, reason: str) -> None:
        self.damage[Damage(file, reason)] = None

    def is_intact(self, table: Table) -> bool:
        """Whether the file exists, and no damage to it is known so far."""
        return self.condition(table) is Condition.WHOLE and all(flaw.file != table.file for flaw in self.damage)

    def has(self, table: Table) -> bool:
        return table.file in self.trace.files

    @property
    def predates_memory_files(self) -> bool:
        names = MEMORY.file, WORKSPACE.file, OVERVIEW
        return not self.trace.may_lack_files and not any(name in self.trace.files for name in names)

    def readers_of(self, slot: int) -> set[int]:
        return self._users.get((slot, False), set())

    def writers_of(self, slot: int) -> set[int]:
        return self._users.get((slot, True), set())

    @cached_property
    def _users(self) -> dict[tuple[int, bool], set[int]]:
        users: dict[tuple[int, bool], set[int]] = {}
        for key, root in self.roots.items():
            for slots, writes in ((root.reads, False), (root.writes, True)):
                for slot in slots:
                    users.setdefault((slot, writes), set()).add(key)
        return users

    @cached_property
    def slots(self) -> dict[int, Slot]:
        if self.slot_rows is None:
            return {}
        first, end = self.slot_rows["dump_index"].to_numpy().searchsorted([self.index, self.index + 1])
        columns = "slot", "frontend_slot", "role", "tensor", "function"
        return {
            slot: Slot(role.upper() == "INTERNAL", frontend, tensor or None, function or None)
            for slot, frontend, role, tensor, function in self.slot_rows[first:end][columns].iter_rows()
        }

    @cached_property
    def overview(self) -> dict[str, int]:
        """The two keys of `mem_overview.txt` that bear on an audit, where it has them."""
        file = self.trace.files.get(OVERVIEW)
        text = file.read(0, 1 << 16).lower() if file else b""
        found = re.findall(rb'\n[ "]*(parallelism|workspacebytes) *= *(\d{1,20})[ "\r]*(?=\n)', text)
        return {key.decode(): int(value) for key, value in found}

    @property
    def _program(self) -> Program | UnreadableError | None:
        file = self.trace.extras.get(PROGRAM)
        if file is None:
            return CutFileError(f"{PROGRAM} may lie past the archive's cut") if self.trace.may_lack_files else None
        if not self._programs:
            try:
                self._programs.append(Program(file))
            except UnreadableError as error:
                self._programs.append(error.with_traceback(None))
        return self._programs[0]

    @property
    def program(self) -> Program | None:
        """Read on first use, since it can dwarf the rest. None also if it is damaged."""
        return self._program if isinstance(self._program, Program) else None

    def program_gap(self, hashes: set[int]) -> Gap | None:
        """What keeps suspects in these functions from being reported, if anything does.

        A damaged or foreign program would make atomic adds look like races.
        """
        program = self._program
        if program is None or (isinstance(program, Program) and program.has_any(hashes)):
            return None
        cause = f"{PROGRAM} describes another kernel" if isinstance(program, Program) else program
        failure = None if isinstance(program, Program | CutFileError) else program
        return Gap(f"{cause}, so suspect accesses could not be judged", failure)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_programs": []}


def open_rows(dump: Dump, table: Table, head: bytes) -> tuple[Header, int, int] | None:
    """`find_header`, with a note in the dump on what state the file is in so far."""
    found = find_header(table, head)
    dump.conditions[table.file] = Condition.WHOLE if found else Condition.TORN if head.strip() else Condition.EMPTY
    return found

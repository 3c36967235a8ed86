"""What holds for a runtime dump as a whole: the state of its files, and what was compiled."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from auditor.algorithms.columns import Columns
from auditor.core.kind import Trace
from auditor.core.record_kind import record_of
from auditor.core.records import DumpRecord, SharedArgument
from auditor.core.rule import Gap
from auditor.errors import UnavailableError, UnreadableError
from auditor.io.files import File, HeldFile, fetch
from auditor.io.jsonfile import CutFileError
from auditor.kinds.program_file import PROGRAM
from auditor.kinds.program_file.reader import read_program
from auditor.kinds.runtime.formats.headers import Header, find_header
from auditor.kinds.runtime.formats.program import Program
from auditor.kinds.runtime.formats.tables import MEMORY, OVERVIEW, TOPO, WORKSPACE, Table

# Gaps, each with the index of its dump in the batch.
Gaps = list[tuple[int, Gap]]

# A larger program is read by itself, on first use.
_HELD_PROGRAM = 16 << 20
_OVERVIEW_KEY = re.compile(rb'\n[ "]*(parallelism|workspacebytes) *= *(\d{1,20})[ "]*(?=\n)')
_OVERVIEW_END = re.compile(rb"largestworkspacetensor\].*(?:valid *= *0|location *=).*\n", re.DOTALL)


class Condition(Enum):
    WHOLE = "is whole"
    ABSENT = "is missing"
    EMPTY = "is empty"
    TORN = "stops inside its last line"


class Damage(msgspec.Struct, frozen=True):
    """A flaw of the capture. Rules that read `file` cannot run to the end."""

    file: str
    reason: str


class Root(msgspec.Struct, frozen=True):
    name: str
    reads: frozenset[int]
    writes: frozenset[int]
    hash: int = 0


class Slot(msgspec.Struct, frozen=True):
    is_internal: bool
    frontend_slot: int
    tensor: str | None
    function: str | None


class Binding(NamedTuple):
    """A slot holds the buffer at `base`, whose size is so many `blocks`."""

    run: int
    epoch: int
    slot: int
    base: int
    blocks: int


class Signs(NamedTuple):
    """What one batch shows of which buffers are arguments, and of which moved. See `scope.py`."""

    buffers: Columns
    made_up_launches: set[int]
    bindings: list[Binding]


@dataclass(eq=False)
class Dump:
    """`policies` has the stitch policy of each slot in the cell table."""

    trace: Trace
    conditions: dict[str, Condition] = field(default_factory=dict)
    # Whether `dyn_topo.txt` has a layout from before there was a debug folder.
    has_old_layout: bool = False
    roots: dict[int, Root] = field(default_factory=dict)
    policies: dict[int, str] = field(default_factory=dict)
    slots: dict[int, Slot] = field(default_factory=dict)
    damage: dict[Damage, None] = field(default_factory=dict)
    # In one piece: what `short_files.py` judges once all pieces are read.
    tallies: dict[Table, dict[str, Any]] = field(default_factory=dict)
    # One for each piece. The first dump of a batch has them for all.
    signs: list[Signs] = field(default_factory=list)
    # Why the program could not be had just now.
    passing_failure: UnavailableError | None = None
    # Holds the program once it is read, for all the pieces of this dump in this process.
    _programs: list[Program | UnreadableError] = field(default_factory=list)

    def afresh(self) -> "Dump":
        return Dump(self.trace, dict(self.conditions), has_old_layout=self.has_old_layout, _programs=self._programs)

    def condition(self, table: Table) -> Condition:
        return self.conditions.get(table.file, Condition.ABSENT)

    def note_damage(self, file: str, reason: str) -> None:
        self.damage[Damage(file, reason)] = None

    def is_intact(self, table: Table) -> bool:
        """Whether the file exists, and no damage to it is known so far."""
        return self.condition(table) is Condition.WHOLE and all(flaw.file != table.file for flaw in self.damage)

    def has(self, table: Table) -> bool:
        return table.file in self.trace.files

    @cached_property
    def record(self) -> DumpRecord | None:
        record = record_of(self.trace)
        return record if isinstance(record, DumpRecord) else None

    @property
    def shared(self) -> list[SharedArgument]:
        return self.record.shared if self.record else []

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
    def runtime_slots(self) -> dict[int, list[int]]:
        """For each slot of the front end."""
        slots: dict[int, list[int]] = {}
        for key, slot in self.slots.items():
            slots.setdefault(slot.frontend_slot, []).append(key)
        return slots

    @cached_property
    def _overview(self) -> tuple[dict[str, int], bool]:
        file = self.trace.files.get(OVERVIEW)
        text = file.read(0, 1 << 16).lower().replace(b"\r", b"\n") if file else b""
        keys = {key.decode(): int(value) for key, value in _OVERVIEW_KEY.findall(text)}
        ends_early = b"[overall]" in text and not _OVERVIEW_END.search(text, max(text.rfind(b"["), 0))
        return keys, file is not None and (ends_early or "parallelism" not in keys)

    @property
    def overview(self) -> dict[str, int]:
        """The two keys of `mem_overview.txt` that bear on an audit, where it has them."""
        return self._overview[0]

    @property
    def has_cut_overview(self) -> bool:
        return self._overview[1]

    @property
    def may_have_program(self) -> bool:
        return PROGRAM in self.trace.extras or self.trace.may_lack_files

    @property
    def unread_program(self) -> File | None:
        return None if self._programs else self.trace.extras.get(PROGRAM)

    @property
    def program(self) -> Program | None:
        """Read on first use, since it can dwarf the rest. None also if it is damaged."""
        if not self._programs and (file := self.unread_program):
            self.take_program(file)
        return self._programs[0] if self._programs and isinstance(self._programs[0], Program) else None

    def take_program(self, file: File, fetched: File | None = None) -> None:
        try:
            self._programs.append(Program(read_program(file, fetched)))
        except UnreadableError as error:
            self._programs.append(error.with_traceback(None))
        except MemoryError:
            self._programs.append(UnavailableError(f"{PROGRAM}: reading it needs more memory than this worker has"))
        if isinstance(self._programs[0], UnavailableError):
            self.passing_failure = self._programs[0]

    def program_gap(self, describes_some: bool) -> Gap:
        """Why the program does not describe all tasks."""
        unjudged = "so what the tasks really touch is unknown"
        if self.program and describes_some:
            return Gap(f"{PROGRAM} does not describe every task, so what some really touch is unknown")
        if self.program:
            return Gap(f"{PROGRAM} describes another kernel, {unjudged}")
        if isinstance(error := next(iter(self._programs), None), UnreadableError):
            return Gap(f"{error}, {unjudged}", None if isinstance(error, CutFileError) else error)
        if self.trace.may_lack_files:
            return Gap(f"{PROGRAM} may lie past the archive's cut, {unjudged}")
        return Gap(f"{PROGRAM} is missing, {unjudged}; copy it with the dump")

    def nibbles(self, root_hash: int, magic: int) -> int:
        """A tensor's element size in half bytes, or 0."""
        tensor = self.program.raw_tensor(root_hash, magic) if self.program else None
        return (tensor.nibbles if tensor else None) or 0

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_programs": []}


def read_programs(dumps: Iterable[Dump]) -> None:
    """Those in an object store are fetched side by side. Runs of one kernel have equal ones, and share the work."""
    files = {dump: file for dump in dumps if (file := dump.unread_program) and file.size <= _HELD_PROGRAM}
    remote = [dump for dump, file in files.items() if file.is_remote]
    files.update(zip(remote, fetch([files[dump] for dump in remote]), strict=True))
    by_size: dict[int, tuple[File, Dump]] = {}
    sizes = Counter(file.size for file in files.values())
    for dump, file in files.items():
        (file,) = fetch([file]) if sizes[file.size] > 1 else [file]
        model, first = by_size.setdefault(file.size, (file, dump))
        if first is not dump and isinstance(file, HeldFile) and isinstance(model, HeldFile) and file.data == model.data:
            dump._programs += first._programs
            dump.passing_failure = first.passing_failure
        else:
            dump.take_program(dump.trace.extras[PROGRAM], file)


def open_rows(dump: Dump, table: Table, head: bytes) -> tuple[Header, int, int] | None:
    """`find_header`, with a note in the dump on what state the file is in so far."""
    found = find_header(table, head)
    dump.conditions[table.file] = Condition.WHOLE if found else Condition.TORN if head.strip() else Condition.EMPTY
    if found and table is TOPO:
        dump.has_old_layout = "staticSuccCount" not in found[0].fields
    return found

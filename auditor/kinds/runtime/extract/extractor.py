"""Which sequences and tasks of a runtime dump go into an extract."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from auditor.algorithms.arrays import Ints
from auditor.core.extractor import Cut, Extractor, Files
from auditor.core.figures import Tasks
from auditor.core.findings import Finding
from auditor.core.wording import count
from auditor.errors import UnreadableError
from auditor.kinds.program_file import PROGRAM
from auditor.kinds.program_file.cutting import ProgramCutter
from auditor.kinds.runtime.extract.anonymity import anonymised
from auditor.kinds.runtime.extract.record import bare_record
from auditor.kinds.runtime.extract.text import TableText, table_bytes
from auditor.kinds.runtime.formats.rows import Rows
from auditor.kinds.runtime.formats.tables import (
    COMPILE_TIME,
    DUMP_FOLDER,
    MEMORY,
    OVERVIEW,
    RUN_TIME,
    STITCHES,
    TOPO,
    Table,
)
from auditor.kinds.runtime.formats.topo import SHIFT, decode_tasks
from auditor.kinds.runtime.layout import is_dump_file
from auditor.kinds.runtime.load.pieces import Piece, rows_of, split
from auditor.kinds.runtime.model.sequences import Sequence
from auditor.kinds.runtime.rules import RULES

_ALL = 1 << 32
# PyPTO numbers instances from 0, so the first ones are left out only if they have more tasks than this.
_MOST_LEADING_TASKS = 2000


class _Part(NamedTuple):
    """Some sequences, each from its `first` instance to its `last`."""

    sequences: list[Sequence]
    last: int
    holds: str
    first: int = 0


class RuntimeExtractor(Extractor):
    """A stitch leads only to a later instance, so a stretch of instances keeps all paths between them."""

    def cuts(self, finding: Finding) -> Iterator[Cut]:
        figure = finding.evidence.figure
        involved = {(finding.seq, task) for task in finding.tasks}
        if isinstance(figure, Tasks):
            ancestor = figure.ancestry["ancestor"] if figure.ancestry else None
            involved |= {(task["seq"], task["task"]) for task in (*figure.tasks, ancestor) if task}
        launch = [one for piece in self._pieces for one in _sequences(piece) if one.launch == finding.launch]
        rule = next(rule for rule in RULES if rule.name == finding.rule)
        # What a launch never writes or reads, any part of it would seem to show.
        needs_launch = launch and rule.conclude and rule.argues_from_absence
        record = bare_record(self._pieces[0].dump.shared)
        for part in [_whole_launch(launch)] if needs_launch else self._parts(launch, involved):
            tables = self._tables(part)
            tasks = [task for rows in self._rows(TOPO, part) for task in _tasks(rows)]
            own = [task for task in tasks if (task.seq, task.task) in involved]
            for program in self._programs(own, tasks):
                yield Cut(tables | program | record, part.holds)
        files = self.trace.files | (self.trace.extras if self._cutter else {})
        whole = {_path(name): file.read() for name, file in files.items() if is_dump_file(name)}
        yield Cut(whole | record, "the whole dump")

    def anonymised(self, files: Files) -> Files:
        return anonymised(files)

    def releases(self) -> str | None:
        if MEMORY.file in self.trace.files:
            return "9.2.0-beta.2 or later, as its files show"
        return "before 9.1.0, as its files show" if self._pieces[0].dump.has_old_layout else None

    def _parts(self, launch: list[Sequence], involved: set[tuple[int | None, int]]) -> Iterator[_Part]:
        numbers = sorted({seq for seq, _ in involved if seq is not None})
        if own := [sequence for sequence in launch if sequence.seq in numbers]:
            whole = _Part(own, _ALL, " and ".join(f"sequence {seq}" for seq in numbers))
            tasks = [task for rows in self._rows(TOPO, whole) for task in _tasks(rows)]
            instances = [task.instance for task in tasks if (task.seq, task.task) in involved] or [0, _ALL]
            first, last = min(instances), max(instances)
            if len(own) == 1 and sum(task.instance < first for task in tasks) > _MOST_LEADING_TASKS:
                holds = f"{count(last - first + 1, 'loop iteration')} of {whole.holds}, from number {first}"
                yield _Part(own, last, holds, first)
            if any(task.instance > last for task in tasks):
                yield _Part(own, last, f"{whole.holds} up to loop iteration {last}")
            if len(own) < len(launch):
                yield whole
        if launch:
            yield _whole_launch(launch)

    def _tables(self, part: _Part) -> Files:
        files = {_path(OVERVIEW): self.trace.files[OVERVIEW].read()} if OVERVIEW in self.trace.files else {}
        edges: Counter[tuple[str, ...]] = Counter()
        for table, text in self._texts.items():
            if table in COMPILE_TIME:
                rows = text.rows()
            else:
                rows = text.rows(line for own in self._rows(table, part) for line in own["line"].tolist())
            if table is TOPO and part.last < _ALL:
                _drop_later_successors(rows, text.titles, self._rows(TOPO, part._replace(last=_ALL)), part.last)
            if table is TOPO and part.first:
                edges.update(_stitches(rows, text.titles))
            if table is STITCHES and part.first and rows:
                rows = list(_logged_among(edges, rows, text.titles))
            if rows or table in COMPILE_TIME:  # PyPTO makes a run-time table with its first row
                files[_path(table.file)] = table_bytes(text.titles, rows)
        return files

    def _rows(self, table: Table, part: _Part) -> Iterator[Rows]:
        """Piece by piece."""
        wanted = set(map(id, part.sequences))
        for piece in self._pieces:
            if spans := [one.rows[table] for one in _sequences(piece) if id(one) in wanted and table in one.rows]:
                places: Ints = np.concatenate([np.arange(*span) for span in spans])
                rows = piece.read(table).take(places - rows_of(_sequences(piece), table).start)
                rows = decode_tasks(rows, piece.shifts) if table is TOPO else rows
                yield rows.take(np.flatnonzero((part.first <= rows["instance"]) & (rows["instance"] <= part.last)))

    def _programs(self, own: "list[_Task]", tasks: "list[_Task]") -> Iterator[Files]:
        """With the code of the finding's own tasks, and then with that of all."""
        if not self._cutter:
            yield {}
            return
        roots, few, every = {task.root for task in tasks}, {task.leaf for task in own}, {task.leaf for task in tasks}
        for leaves in [few] * (few != every) + [every]:
            yield {PROGRAM: self._cutter.cut(leaves, roots)}

    @cached_property
    def _pieces(self) -> list[Piece]:
        return split(self.trace)

    @cached_property
    def _texts(self) -> dict[Table, TableText]:
        files = self.trace.files
        return {
            table: TableText(table, files[table.file]) for table in (*RUN_TIME, *COMPILE_TIME) if table.file in files
        }

    @cached_property
    def _cutter(self) -> ProgramCutter | None:
        file = self.trace.extras.get(PROGRAM)
        try:
            return ProgramCutter(file) if file else None
        except UnreadableError:  # the finding was made without it
            return None


class _Task(NamedTuple):
    """`root` and `leaf` are hashes, as the program writes them."""

    seq: int
    task: int
    instance: int
    root: str
    leaf: str


def _tasks(rows: Rows) -> Iterator[_Task]:
    hashes = (map(str, rows[name].view(np.uint64).tolist()) for name in ("root_hash", "leaf_hash"))
    return map(_Task, *(rows[name].tolist() for name in ("seq", "task", "instance")), *hashes)


def _sequences(piece: Piece) -> list[Sequence]:
    return piece.index.sequences if piece.index else []


def _whole_launch(launch: list[Sequence]) -> _Part:
    return _Part(launch, _ALL, f"a whole launch of {count(len(launch), 'sequence')}")


def _drop_later_successors(rows: list[list[str]], titles: list[str], whole: Iterator[Rows], last: int) -> None:
    """An edge to a task that never existed stays."""
    later = {(str(task.seq), str(task.task)) for own in whole for task in _tasks(own) if task.instance > last}
    seq, tail = titles.index("seqNo"), len(titles) - 1
    for row in rows:
        row[tail:] = [successor for successor in row[tail:] if (row[seq], successor) not in later]


def _stitches(rows: list[list[str]], titles: list[str]) -> Iterator[tuple[str, ...]]:
    """Each by its consumer, and its producer's root and op, which is all that the log says rightly of the producer."""
    for row in rows:
        task = dict(zip(titles, row, strict=False))
        op = str(int(task["taskId"]) % (1 << SHIFT))
        for consumer in row[len(titles) - 1 + int(task.get("staticSuccCount", 0)) :]:
            yield consumer, task["rootIndex"], op


def _logged_among(edges: Counter[tuple[str, ...]], rows: list[list[str]], titles: list[str]) -> Iterator[list[str]]:
    edge_of = itemgetter(*map(titles.index, ("consumerTaskId", "producerFuncKey", "producerOpIdx")))
    for row in rows:
        edges[edge_of(row)] -= 1
        if edges[edge_of(row)] >= 0:
            yield row


def _path(name: str) -> str:
    return name if name in (TOPO.file, PROGRAM) else f"{DUMP_FOLDER}/{name}"

"""Cutting a large dump into pieces of whole sequences, so that memory stays flat and workers can share it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from auditor import limits
from auditor.core.kind import Trace
from auditor.io.files import File
from auditor.kinds.runtime.formats.headers import Excerpt, Header, whole_lines_end
from auditor.kinds.runtime.formats.rows import read_rows
from auditor.kinds.runtime.formats.tables import RUN_TIME, STITCHES, TOPO, Table
from auditor.kinds.runtime.formats.topo import decode_tasks
from auditor.kinds.runtime.model.dump import Condition, Dump, open_rows
from auditor.kinds.runtime.model.survey import (
    SEQUENCED,
    Sequence,
    Stretch,
    Survey,
    columns_for_stretches,
    find_stretches,
    survey,
)

PIECE_BYTES = 16 << 20
CHUNK_BYTES = limits.LINE_BYTES.most
_ROWS_PER_MARK = 256


@dataclass(frozen=True)
class Span:
    """Where an `Excerpt` lies in its file."""

    header: Header
    start: int
    stop: int
    count: int
    line: int
    row: int


@dataclass
class Piece:
    """Some sequences of a dump: those of its `survey`. Without a survey, the whole dump."""

    dump: Dump
    survey: Survey | None = None
    spans: dict[Table, Span] = field(default_factory=dict)


@dataclass
class _Marks:
    """The row, line and byte of every so many rows of a file, and of its end."""

    header: Header
    rows: list[int] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    bytes: list[int] = field(default_factory=list)

    def around(self, start: int, stop: int) -> tuple[int, int]:
        return bisect_right(self.rows, start) - 1, bisect_left(self.rows, stop)


def split(trace: Trace) -> list[Piece]:
    """Read each file once, a chunk at a time and only as far as the survey needs."""
    dump = Dump(trace)
    stretches: dict[Table, list[Stretch]] = {}
    marks: dict[Table, _Marks] = {}
    for table in RUN_TIME:
        file = trace.files.get(table.file)
        if file and (opened := open_rows(dump, table, file.read(0, CHUNK_BYTES))):
            marks[table], stretches[table] = _scout(dump, table, file, *opened)
    whole = survey(stretches, marks[STITCHES].rows[-1] if STITCHES in marks else 0)
    return [
        Piece(dump, replace(whole, sequences=sequences), _spans(sequences, marks))
        for sequences in _group(whole.sequences, marks)
    ]


def _scout(dump: Dump, table: Table, file: File, header: Header, start: int, line: int) -> tuple[_Marks, list[Stretch]]:
    marks, row = _Marks(header), 0
    stretches: list[Stretch] = []
    # Successors are slow to read, and only needed to give the stitch log's rows their sequences.
    columns = [name for name in columns_for_stretches(table) if name != "tail" or dump.has(STITCHES)]
    for body in _chunks(dump, table, file, start):
        if not body:
            limits.LINE_BYTES.check(CHUNK_BYTES + 1, f"{table.file} line {line}")
        line_starts = np.append(0, np.flatnonzero(np.frombuffer(body, np.uint8) == 10) + 1)
        rows = read_rows(table, [Excerpt(0, header, body, len(line_starts) - 1, line, row)], only=columns)
        if table in SEQUENCED:
            stretches += (
                stretch for _, stretch in find_stretches(table, decode_tasks(rows) if table is TOPO else rows)
            )
        marked = rows["line"].gather_every(_ROWS_PER_MARK).to_numpy()
        marks.rows += range(row, row + len(rows), _ROWS_PER_MARK)
        marks.lines += marked.tolist()
        marks.bytes += (start + line_starts[marked - line]).tolist()
        start, line, row = start + len(body), line + len(line_starts) - 1, row + len(rows)
    marks.rows.append(row)
    marks.lines.append(line)
    marks.bytes.append(start)
    return marks, stretches


def _chunks(dump: Dump, table: Table, file: File, start: int) -> Iterator[memoryview]:
    """Whole lines, or nothing where a line is longer than a chunk. Reads only forwards, for archives."""
    rest = b""
    while start < file.size:
        wanted = CHUNK_BYTES - len(rest)
        data = rest + file.read(start, start + wanted)
        start += wanted
        end, is_torn = whole_lines_end(data)
        dump.conditions[table.file] = Condition.TORN if is_torn else Condition.WHOLE
        if end or start < file.size:
            yield memoryview(data)[:end]
        rest = data[end:]


def _group(sequences: list[Sequence], marks: dict[Table, _Marks]) -> list[list[Sequence]]:
    groups: list[list[Sequence]] = [[]]
    size = 0
    for sequence in sequences:
        place, own_size = f"sequence {sequence.seq}", 0
        for table, (start, stop) in sequence.rows.items():
            if start < stop:
                known = marks[table]
                first, last = known.around(start, stop)
                limits.SEQUENCE_LINES.check(known.lines[last] - known.lines[first], f"{table.file}, {place}")
                own_size += (
                    (known.bytes[last] - known.bytes[first]) * (stop - start) // (known.rows[last] - known.rows[first])
                )
        limits.SEQUENCE_BYTES.check(own_size, place)
        if size and size + own_size > PIECE_BYTES:
            groups.append([])
            size = 0
        groups[-1].append(sequence)
        size += own_size
    return groups


def _spans(sequences: list[Sequence], marks: dict[Table, _Marks]) -> dict[Table, Span]:
    spans = {}
    for table, known in marks.items():
        ranges = [sequence.rows[table] for sequence in sequences if table in sequence.rows]
        if ranges and ranges[0][0] < ranges[-1][1]:
            first, last = known.around(ranges[0][0], ranges[-1][1])
            size, lines = (known.bytes[first], known.bytes[last]), known.lines[last] - known.lines[first]
            spans[table] = Span(known.header, *size, lines, known.lines[first], known.rows[first])
    return spans

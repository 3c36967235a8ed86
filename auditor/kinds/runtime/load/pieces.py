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
from auditor.kinds.runtime.formats.tables import RUN_TIME, STITCHES, TOPO, Layout
from auditor.kinds.runtime.formats.topo import decode_tasks
from auditor.kinds.runtime.model.dump import Condition, Dump, open_rows
from auditor.kinds.runtime.model.survey import SEQUENCED, Run, Sequence, Survey, columns_for_runs, find_runs, survey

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
    spans: dict[Layout, Span] = field(default_factory=dict)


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
    runs: dict[Layout, list[Run]] = {}
    marks: dict[Layout, _Marks] = {}
    for layout in RUN_TIME:
        file = trace.files.get(layout.file)
        if file and (opened := open_rows(dump, layout, file.read(0, CHUNK_BYTES))):
            marks[layout], runs[layout] = _scout(dump, layout, file, *opened)
    whole = survey(runs, marks[STITCHES].rows[-1] if STITCHES in marks else 0)
    return [
        Piece(dump, replace(whole, sequences=sequences), _spans(sequences, marks))
        for sequences in _group(whole.sequences, marks)
    ]


def _scout(dump: Dump, layout: Layout, file: File, header: Header, start: int, line: int) -> tuple[_Marks, list[Run]]:
    marks, row = _Marks(header), 0
    runs: list[Run] = []
    # Successors are slow to read, and only needed to give the stitch log's rows their sequences.
    columns = [name for name in columns_for_runs(layout) if name != "tail" or dump.has(STITCHES)]
    for body in _chunks(dump, layout, file, start):
        if not body:
            limits.LINE_BYTES.check(CHUNK_BYTES + 1, f"{layout.file} line {line}")
        line_starts = np.append(0, np.flatnonzero(np.frombuffer(body, np.uint8) == 10) + 1)
        rows = read_rows(layout, [Excerpt(0, header, body, len(line_starts) - 1, line, row)], only=columns)
        if layout in SEQUENCED:
            runs += (run for _, run in find_runs(layout, decode_tasks(rows) if layout is TOPO else rows))
        marked = rows["line"].gather_every(_ROWS_PER_MARK).to_numpy()
        marks.rows += range(row, row + len(rows), _ROWS_PER_MARK)
        marks.lines += marked.tolist()
        marks.bytes += (start + line_starts[marked - line]).tolist()
        start, line, row = start + len(body), line + len(line_starts) - 1, row + len(rows)
    marks.rows.append(row)
    marks.lines.append(line)
    marks.bytes.append(start)
    return marks, runs


def _chunks(dump: Dump, layout: Layout, file: File, start: int) -> Iterator[memoryview]:
    """Whole lines, or nothing where a line is longer than a chunk. Reads only forwards, for archives."""
    rest = b""
    while start < file.size:
        wanted = CHUNK_BYTES - len(rest)
        data = rest + file.read(start, start + wanted)
        start += wanted
        end, is_torn = whole_lines_end(data)
        dump.conditions[layout.file] = Condition.TORN if is_torn else Condition.WHOLE
        if end or start < file.size:
            yield memoryview(data)[:end]
        rest = data[end:]


def _group(sequences: list[Sequence], marks: dict[Layout, _Marks]) -> list[list[Sequence]]:
    groups: list[list[Sequence]] = [[]]
    size = 0
    for sequence in sequences:
        place, own_size = f"sequence {sequence.seq}", 0
        for layout, (start, stop) in sequence.rows.items():
            if start < stop:
                known = marks[layout]
                first, last = known.around(start, stop)
                limits.SEQUENCE_LINES.check(known.lines[last] - known.lines[first], f"{layout.file}, {place}")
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


def _spans(sequences: list[Sequence], marks: dict[Layout, _Marks]) -> dict[Layout, Span]:
    spans = {}
    for layout, known in marks.items():
        ranges = [sequence.rows[layout] for sequence in sequences if layout in sequence.rows]
        if ranges and ranges[0][0] < ranges[-1][1]:
            first, last = known.around(ranges[0][0], ranges[-1][1])
            size, lines = (known.bytes[first], known.bytes[last]), known.lines[last] - known.lines[first]
            spans[layout] = Span(known.header, *size, lines, known.lines[first], known.rows[first])
    return spans

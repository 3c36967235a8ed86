"""The one pass over a large file. It is parsed a chunk at a time, on as many threads as polars may use."""

import contextlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace

from auditor import limits
from auditor.errors import UnavailableError, UnreadableError
from auditor.io.files import File
from auditor.kinds.runtime.formats.headers import Excerpt, Header, whole_lines_end
from auditor.kinds.runtime.formats.parser import read_rows
from auditor.kinds.runtime.formats.rows import Rows
from auditor.kinds.runtime.formats.tables import Table
from auditor.kinds.runtime.model.dump import Condition, Dump, open_rows

CHUNK_BYTES = 2 << 20
_HEAD_BYTES = 1 << 16
_MOST_THREADS = 8


class Chunk(msgspec.Struct):
    """Whole lines of a file. `held` has them parsed and numbered from 0, unless memory is short."""

    header: Header
    bytes: range
    lines: range
    rows: range
    held: Rows | None

    def read(self, table: Table, file: File, wanted: range) -> Rows:
        """Those of the wanted rows of the file that lie here."""
        if (rows := self.held) is None:
            rows = self._parse_again(table, file)
        if wanted.start <= self.rows.start and self.rows.stop <= wanted.stop:  # no other piece needs them
            self.held = None
        rows = rows.take(slice(max(wanted.start - self.rows.start, 0), min(wanted.stop - self.rows.start, len(rows))))
        return rows.with_columns(line=np.add(rows["line"], self.lines.start, dtype=np.int64))

    def _parse_again(self, table: Table, file: File) -> Rows:
        body = file.read(self.bytes.start, self.bytes.stop)
        with contextlib.suppress(UnreadableError):
            rows, _ = read_rows(table, [Excerpt(0, self.header, memoryview(body)[: whole_lines_end(body)[0]], 0)])
            if len(rows) == len(self.rows):
                return rows
        raise UnavailableError(f"{table.file}: changed while it was being read")

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process parses the bytes faster than it could be sent the rows."""
        return Chunk, (self.header, self.bytes, self.lines, self.rows, None)


def read_chunks(dump: Dump, table: Table, file: File) -> Iterator[tuple[Chunk, Rows]]:
    """Each chunk with its rows, in order. Notes the file's condition in the dump."""
    head = file.read(0, max(CHUNK_BYTES, _HEAD_BYTES))
    if not (opened := open_rows(dump, table, head)):
        return
    header, start, line = opened
    row = 0
    for excerpt, parsing in _ahead(
        table, (Excerpt(0, header, body, 0) for body in _bodies(dump, table, file, head, start))
    ):
        if not excerpt.body:
            limits.LINE_BYTES.check(limits.LINE_BYTES.most + 1, f"{table.file} line {line}")
        try:
            rows, packed, lines = parsing.result()
        except UnreadableError:  # only now is the number of its first line known
            read_rows(table, [replace(excerpt, line=line)])
            raise
        stop = start + len(excerpt.body)
        chunk = Chunk(header, range(start, stop), range(line, line + lines), range(row, row + len(rows)), packed)
        yield chunk, rows.with_columns(line=rows["line"] + line)
        start, line, row = stop, line + lines, row + len(rows)
        limits.BLANK_LINES.check(line - row, table.file)


def _ahead(table: Table, excerpts: Iterator[Excerpt]) -> Iterator[tuple[Excerpt, Future[tuple[Rows, Rows, int]]]]:
    def parse(excerpt: Excerpt) -> tuple[Rows, Rows, int]:
        rows, lines = read_rows(table, [excerpt])
        return rows, rows.packed(), int(lines[0])

    count = min(pl.thread_pool_size(), _MOST_THREADS)
    started: deque[tuple[Excerpt, Future[tuple[Rows, Rows, int]]]] = deque()
    with ThreadPoolExecutor(count) as threads:
        for excerpt in excerpts:
            started.append((excerpt, threads.submit(parse, excerpt)))
            if len(started) > count:
                yield started.popleft()
        yield from started


def _bodies(dump: Dump, table: Table, file: File, head: bytes, start: int) -> Iterator[memoryview]:
    """Whole lines, or at last nothing if a line is past the limit. Reads only forwards, for archives."""
    rest = b""
    for at in range(start, file.size, CHUNK_BYTES):
        block = head[at : at + CHUNK_BYTES]
        block += file.read(at + len(block), at + CHUNK_BYTES)
        end = block.rfind(b"\n") + 1
        if len(rest) + (block.find(b"\n") if end else len(block)) > limits.LINE_BYTES.most:
            yield memoryview(b"")
            return
        if end:
            yield memoryview(b"".join((rest, block)))[: len(rest) + end]  # unlike +, this lets other threads run
        rest = block[end:] if end else rest + block
    if rest.strip():
        dump.conditions[table.file] = Condition.TORN

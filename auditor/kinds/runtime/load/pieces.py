"""Cutting a large dump into pieces of whole sequences, so that memory stays flat and workers can share it."""

from bisect import bisect_left, bisect_right

import msgspec
import numpy as np
from msgspec.structs import replace

from auditor import limits
from auditor.core.kind import Trace
from auditor.kinds.runtime.formats.parser import read_rows
from auditor.kinds.runtime.formats.rows import Rows
from auditor.kinds.runtime.formats.tables import LOCAL, MEMORY, RUN_TIME, STITCHES, TOPO, Table
from auditor.kinds.runtime.formats.topo import decode_tasks, id_shifts
from auditor.kinds.runtime.load.chunks import Chunk, read_chunks
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.model.sequences import Sequence, SequenceIndex, index_sequences
from auditor.kinds.runtime.model.stretches import SEQUENCED, StretchFinder

PIECE_BYTES = 16 << 20
# Parsed rows take about half the room of their text. Those past this much are parsed again when their piece is due.
HELD_BYTES = 128 << 20


class Piece(msgspec.Struct):
    """Some sequences of a dump: those of its `index`, which lie in `chunks`. Without an index, the whole dump."""

    dump: Dump
    index: SequenceIndex | None = None
    chunks: dict[Table, list[Chunk]] = {}
    shifts: dict[int, int] = {}

    def read(self, table: Table) -> Rows:
        """The rows of a run-time table from the piece's first to its last."""
        assert self.index
        wanted, file = rows_of(self.index.sequences, table), self.dump.trace.files.get(table.file)
        if not file or not wanted:
            return read_rows(table, [])[0]
        return Rows.concat([chunk.read(table, file, wanted) for chunk in self.chunks[table]])


def split(trace: Trace) -> list[Piece]:
    """Parse each run-time file, and find the sequences on the way."""
    dump, room, scratch = Dump(trace), HELD_BYTES, 0
    chunks: dict[Table, list[Chunk]] = {table: [] for table in RUN_TIME}
    finders = {table: StretchFinder(table) for table in SEQUENCED}
    shifts: dict[int, int] = {}
    for table in filter(dump.has, RUN_TIME):
        for chunk, rows in read_chunks(dump, table, trace.files[table.file]):
            if table is TOPO:
                shifts = shifts or id_shifts(rows)
                rows = decode_tasks(rows, shifts)
            if table in finders:
                finders[table].add(rows)
            if chunk.held and (room := room - chunk.held.bytes) < 0:
                chunk.held = None
            if table is MEMORY:
                scratch += int(np.count_nonzero(rows["location"] == LOCAL))
            chunks[table] += [chunk] * bool(chunk.rows)
    logged = sum(len(chunk.rows) for chunk in chunks[STITCHES])
    whole = index_sequences({table: finder.stretches() for table, finder in finders.items()}, logged)
    # Only a whole launch shows which buffers are the arguments that share memory.
    groups = [whole.sequences] if dump.shared else _group(whole.sequences, chunks, scratch)
    return [
        Piece(
            dump,
            replace(whole, sequences=sequences),
            {table: _holding(own, rows_of(sequences, table)) for table, own in chunks.items()},
            shifts,
        )
        for sequences in groups
    ]


def rows_of(sequences: list[Sequence], table: Table) -> range:
    ranges = [sequence.rows[table] for sequence in sequences if table in sequence.rows]
    return range(ranges[0][0], ranges[-1][1]) if ranges else range(0)


def _holding(chunks: list[Chunk], rows: range) -> list[Chunk]:
    first = bisect_right(chunks, rows.start, key=lambda chunk: chunk.rows.stop)
    return chunks[first : bisect_left(chunks, rows.stop, key=lambda chunk: chunk.rows.start)] if rows else []


def _group(sequences: list[Sequence], chunks: dict[Table, list[Chunk]], scratch_rows: int) -> list[list[Sequence]]:
    row_bytes = {
        table: (own[-1].bytes.stop - own[0].bytes.start) / own[-1].rows.stop for table, own in chunks.items() if own
    }
    # Most scratch repeats, and is dropped before the rules, so a piece can take more of it.
    room = PIECE_BYTES * (1 + (scratch_rows and scratch_rows / chunks[MEMORY][-1].rows.stop))
    groups: list[list[Sequence]] = [[]]
    size = 0.0
    for sequence in sequences:
        place, own_size = f"sequence {sequence.seq}", 0.0
        for table, (start, stop) in sequence.rows.items():
            limits.SEQUENCE_LINES.check(stop - start, f"{table.file}, {place}")
            own_size += (stop - start) * row_bytes[table]
        limits.SEQUENCE_BYTES.check(int(own_size), place)
        if size and size + own_size > room:
            groups.append([])
            size = 0
        groups[-1].append(sequence)
        size += own_size
    return groups

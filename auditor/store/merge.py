"""Merging the chunks of a run by ranges of traces, each of which any process can sort alone."""

import bisect
import io
import posixpath
from collections.abc import Sequence

import msgspec
import polars as pl

from auditor.store.folder import Folder
from auditor.store.parts import KEY, MARK_ROWS, Chunk
from auditor.store.schema import SCHEMAS, in_order

# The rows of a range, which bound the memory of a merge. A finding is ten times as long as another row.
MERGE_ROWS = 100_000
_FINDING_WEIGHT = 4


class Range(msgspec.Struct, eq=False):
    """The rows of these chunks whose trace is from `first` on and before `end`."""

    table: str
    first: str
    end: str | None
    chunks: list[Chunk]


def cut_ranges(table: str, chunks: Sequence[Chunk]) -> list[Range]:
    own = [chunk for chunk in chunks if chunk.table == table]
    weight = _FINDING_WEIGHT if table == "violations" else 1
    marks = ((mark, chunk.rows - at * MARK_ROWS) for chunk in own for at, mark in enumerate(chunk.marks))
    firsts, held = [""], 0
    for mark, rows in sorted(marks):
        if held >= MERGE_ROWS and mark > firsts[-1]:
            firsts.append(mark)
            held = 0
        held += weight * min(rows, MARK_ROWS)
    ranges = [Range(table, first, end, []) for first, end in zip(firsts, [*firsts[1:], None], strict=True)]
    for chunk in own:
        for one in ranges[bisect.bisect(firsts, chunk.marks[0]) - 1 : bisect.bisect(firsts, chunk.last)]:
            one.chunks.append(chunk)
    return ranges


def merge_rows(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """In order, with the findings of a trace in theirs. Steps that share an archive may each report its failure."""
    rows = in_order(pl.concat(frames))
    return rows.filter((pl.col("kind").is_not_null() | (KEY == "")) | (KEY.shift(fill_value="") != KEY))


def merge_range(folder: Folder, span: Range) -> pl.DataFrame:
    is_inside = (pl.lit(span.first) <= KEY) & (span.end is None or pl.lit(span.end) > KEY)
    frames = [SCHEMAS[span.table].to_frame()]
    for chunk in span.chunks:
        frame = chunk.read(folder)
        is_cut = chunk.marks[0] < span.first or (span.end is not None and chunk.last >= span.end)
        # A filtered frame would keep the text of all its rows alive.
        frames.append(pl.read_ipc(frame.filter(is_inside).write_ipc(None).getvalue()) if is_cut else frame)
    return merge_rows(frames)


def save_range(folder: Folder, span: Range, path: str) -> None:
    """For a table that is too long to hold. An Arrow file would be several times as large, and slower to read."""
    buffer = io.BytesIO()
    merge_range(folder, span).write_parquet(buffer, row_group_size=MERGE_ROWS // _FINDING_WEIGHT // 2 + 1)
    folder.write(path, buffer.getvalue(), aside=posixpath.dirname(path))

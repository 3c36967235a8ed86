"""Rows of earlier scans that a new one can take over. A step reads only those near its own traces."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import polars as pl

from auditor.errors import AuditorError
from auditor.io.storage import side_by_side
from auditor.io.watchdog import beat
from auditor.store.folder import Folder
from auditor.store.parts import Chunk, Part, chunks_of, finished_parts
from auditor.store.reader import if_undamaged, read_manifest
from auditor.store.schema import SCHEMAS, table_path, work_path

# So many runs are looked at, and so many of them searched.
_RUNS_BACK = 32
_RUNS_SEARCHED = 8
_IDENTITY = pl.col("kind").fill_null("") + " " + pl.col("trace")


class Places:
    """Where some traces lie in the order of a table. An archive's lie from its address to that of its last member."""

    def __init__(self, firsts: list[str], lasts: list[str]) -> None:
        self._firsts, self._lasts = sorted(firsts), sorted(lasts)

    def touch(self, first: str, last: str) -> bool:
        return bisect.bisect_right(self._firsts, last) > bisect.bisect_left(self._lasts, first)


class Earlier(Protocol):
    def near(self, folder: Folder, table: str, places: Places) -> Iterator[pl.DataFrame]:
        """At least the rows at those places, as frames that are each in order."""


@dataclass(frozen=True)
class _Finished:
    run: str

    def near(self, folder: Folder, table: str, places: Places) -> Iterator[pl.DataFrame]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        path = table_path(table, self.run)
        try:
            with folder.open(path) as opened, pq.ParquetFile(opened, page_checksum_verification=True) as file:
                for group in range(file.num_row_groups):
                    seen = file.metadata.row_group(group).column(0).statistics
                    if not seen or not seen.has_min_max or seen.null_count or places.touch(seen.min, seen.max):
                        yield pl.DataFrame(file.read_row_group(group, use_threads=False)).cast(SCHEMAS[table])
        except (pa.ArrowException, UnicodeError) as error:
            raise AuditorError(f"{folder.url(path)}: is damaged") from error


@dataclass(frozen=True)
class _Unfinished:
    chunks: list[Chunk]

    def near(self, folder: Folder, table: str, places: Places) -> Iterator[pl.DataFrame]:
        for chunk in self.chunks:
            if chunk.table == table and (not chunk.marks[0] or places.touch(chunk.marks[0], chunk.last)):
                yield chunk.read(folder)


def finished_to_search(folder: Folder, runs: Sequence[str], key: str) -> list[Earlier]:
    """Of the runs of each list of sources the last and the largest, so that a partial scan hides no whole one."""
    recent = runs[::-1][:_RUNS_BACK]
    manifests = side_by_side(lambda run: if_undamaged(partial(read_manifest, folder, run)), recent)
    alike: dict[str, dict[str, int]] = {}
    for run, manifest in zip(recent, manifests, strict=True):
        if manifest and manifest.get("reuse_key") == key:
            alike.setdefault(repr(manifest["sources"]), {})[run] = manifest["totals"]["traces"]
    sizes = {run: own[run] for own in alike.values() for run in (max(own), max(own, key=own.__getitem__))}
    largest = sorted(sizes, key=lambda run: (run != max(sizes), -sizes[run]))[:_RUNS_SEARCHED]
    return [_Finished(run) for run in sorted(largest, reverse=True)]


def unfinished_to_search(folder: Folder, runs: Sequence[str]) -> list[Earlier]:
    def chunks(run: str) -> list[Chunk]:
        parts = finished_parts(folder, work_path(run))
        indexes = side_by_side(lambda path: if_undamaged(partial(chunks_of, folder, path)), parts)
        return [chunk for index in indexes for chunk in index or ()]

    return [_Unfinished(left) for run in reversed(runs) if (left := chunks(run))]


def take_over(folder: Folder, earlier: Earlier, plan: pl.DataFrame) -> tuple[Part, pl.DataFrame]:
    """The rows for the stamps of a plan, and their `inputs`. The plan also has each item's `first` and `last` place.

    They are copied at once, so damage shows here, and nothing else depends on the earlier scan's files.
    """
    places, part = Places(plan["first"].to_list(), plan["last"].to_list()), Part()
    found = [
        rows.join(plan, on="stamp", how="semi", maintain_order="left")
        for rows in earlier.near(folder, "inputs", places)
    ]
    inputs = pl.concat([pl.DataFrame(schema=SCHEMAS["inputs"]), *found])
    for rows in found:
        part.add("inputs", rows)
    traces = inputs["trace"].drop_nulls().to_list()
    places, is_wanted = Places(traces, traces), _IDENTITY.is_in(inputs.select(_IDENTITY.implode()).to_series())
    for table in ("traces", "violations") if traces else ():
        for rows in earlier.near(folder, table, places):
            beat()
            part.add(table, rows.filter(is_wanted))
    return part, inputs

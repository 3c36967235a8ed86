"""Writing a run: what earlier scans left is reused, shard results are merged, and the manifest comes last."""

import contextlib
import io
import json
import secrets
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import polars as pl

from auditor.errors import AuditorError, OutageError, StorageError
from auditor.store.folder import Folder
from auditor.store.lease import Lease, is_abandoned
from auditor.store.parts import finished_parts, part_path, write_part
from auditor.store.reader import RUN_TIME, finished_runs, if_undamaged, read_manifest, start_of, unfinished_runs
from auditor.store.retention import remove_tables_without_manifest
from auditor.store.schema import FORMAT_VERSION, SCHEMAS, Tables, manifest_path, table_path, work_path

# Violations are sorted this many at a time, which bounds the memory of a merge.
MERGE_ROWS = 100_000
# Reports read the evidence of a few findings, and have to unpack the whole row group of each.
GROUP_ROWS = 20_000
_IDENTITY = pl.col("kind").fill_null("") + " " + pl.col("trace")


class RunWriter:
    """Use as a context manager. If the block fails, the finished shards stay for the next scan."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._earlier = finished_runs(folder)
        if self._earlier:
            read_manifest(folder, self._earlier[-1])  # refuses a newer format
        self.unfinished = unfinished_runs(folder)
        self.run = _new_run_id(self._earlier + self.unfinished)
        self.work = work_path(self.run)
        self._parts: list[str] = []
        self._reused: dict[str, pl.LazyFrame] = {}

    def __enter__(self) -> "RunWriter":
        self._lease = Lease(self.folder, self.work, reads=max(self._earlier, default=""))
        self._earlier = finished_runs(self.folder)  # again, in case retention ran before it could see the lease
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            return
        self._lease.give_up()
        if not issubclass(error_type, OutageError):
            with contextlib.suppress(StorageError):
                if not finished_parts(self.folder, self.work):
                    self.folder.remove(self.work)

    def reuse(self, stamps: Iterable[str], from_finished: bool) -> set[str]:
        """Take over the rows for these stamps from the last run and from unfinished ones. Returns those found."""
        wanted, found = set(stamps), set[str]()
        if from_finished and self._earlier:
            paths = {table: [table_path(table, self._earlier[-1])] for table in SCHEMAS}
            self._reused, found = if_undamaged(partial(self._rows_for, wanted, paths)) or ({}, found)
        for run in reversed(self.unfinished):
            # Its owner may be alive and about to remove its parts, so the rows are copied at once.
            if left := if_undamaged(partial(self._left_by, run, wanted - found)):
                self.add(write_part(self.folder, self.work, f"from-{run}", left[0]))
                found |= left[1]
        return found

    def add(self, part: str) -> None:
        self._parts.append(part)

    def merged(self) -> dict[str, pl.LazyFrame]:
        """The rows of all shards, and those that are reused."""
        return {table: self._all_rows(table) for table in SCHEMAS}

    def finish(self, scan: Callable[[str], pl.LazyFrame], manifest: dict[str, Any]) -> None:
        """Publish the run with the tables that `scan` gives. A run without traces is dropped."""
        self._remove_abandoned_runs()
        traces = scan("traces").sort("trace", "kind").collect()
        if len(traces):
            inputs = scan("inputs").sort("trace", "kind", "stamp", "share").collect()
            self._publish(scan("violations"), traces, inputs, {"format_version": FORMAT_VERSION, **manifest})
        self._lease.end()
        with contextlib.suppress(StorageError):  # the run stands, and the next scan tidies up
            self.folder.remove(self.work)

    def _left_by(self, run: str, wanted: set[str]) -> tuple[Tables, set[str]] | None:
        parts = finished_parts(self.folder, work_path(run))
        rows, found = self._rows_for(wanted, {table: [part_path(part, table) for part in parts] for table in SCHEMAS})
        return (Tables(**{table: frame.collect() for table, frame in rows.items()}), found) if found else None

    def _rows_for(self, wanted: set[str], paths: dict[str, list[str]]) -> tuple[dict[str, pl.LazyFrame], set[str]]:
        inputs = self.folder.scan(paths["inputs"], SCHEMAS["inputs"]).collect()
        inputs = inputs.filter(pl.col("stamp").is_in(pl.Series(list(wanted), dtype=pl.String).implode()))
        inputs = inputs.filter(pl.col("share").n_unique().over("stamp", "shares") == pl.col("shares"))
        if inputs.is_empty():
            return {}, set()
        is_wanted = _IDENTITY.is_in(inputs.select(_IDENTITY.drop_nulls().implode()).to_series())
        rows = {
            table: self.folder.scan(paths[table], SCHEMAS[table]).filter(is_wanted)
            for table in ("violations", "traces")
        }
        for frame in rows.values():  # a damaged file must fail here, and not in the merge
            frame.select(pl.struct(pl.all()).hash().max()).collect(engine="streaming")
        return rows | {"inputs": inputs.lazy()}, set(inputs["stamp"])

    def _all_rows(self, table: str) -> pl.LazyFrame:
        own = self.folder.scan([part_path(part, table) for part in self._parts], SCHEMAS[table])
        return pl.concat([own, self._reused[table]]) if self._reused else own

    def _publish(
        self, violations: pl.LazyFrame, traces: pl.DataFrame, inputs: pl.DataFrame, manifest: dict[str, Any]
    ) -> None:
        files = {
            table_path(table, self.run): to_parquet(frames, SCHEMAS[table])
            for table, frames in (
                ("violations", _sorted_batches(violations)),
                ("traces", [traces]),
                ("inputs", [inputs]),
            )
        }
        try:
            for path, data in files.items():
                self.folder.write(path, data, aside=self.work)
            if self.folder.read(f"{self.work}/lease.json") is None:
                raise AuditorError("this scan stalled for so long that another took it for dead; run it again")
            self.folder.write(manifest_path(self.run), json.dumps(manifest, indent=2).encode() + b"\n", aside=self.work)
        except OutageError:
            raise  # the manifest may yet arrive, and the next scan tidies up if it does not
        except BaseException:
            with contextlib.suppress(StorageError):
                remove_tables_without_manifest(Folder(self.folder.fs, self.folder.root, patience=0), self.run)
            raise

    def _remove_abandoned_runs(self) -> None:
        for run in self.unfinished:
            if is_abandoned(self.folder, run):
                remove_tables_without_manifest(self.folder, run)
                self.folder.remove(work_path(run))


def _new_run_id(known: list[str]) -> str:
    """Later than every known id, even if another machine's clock runs ahead."""
    now, last = datetime.now(UTC), max(known, default="")
    if f"{now:{RUN_TIME}-%f}" <= last:
        now = start_of(last) + timedelta(seconds=1)
    return f"{now:{RUN_TIME}-%f}{secrets.token_hex(3)}"


def _sorted_batches(violations: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    counts = violations.group_by("trace").len().sort("trace").collect()
    spans = counts.group_by(pl.col("len").cum_sum() // MERGE_ROWS, maintain_order=True)
    for _, first, last in spans.agg(first=pl.col("trace").first(), last=pl.col("trace").last()).iter_rows():
        batch = violations.filter(pl.col("trace").is_between(pl.lit(first), pl.lit(last))).collect()
        yield batch.sort("trace", "kind", maintain_order=True)


def to_parquet(frames: Iterable[pl.DataFrame], schema: pl.Schema) -> bytes:
    import pyarrow.parquet as pq

    buffer, empty = io.BytesIO(), pl.DataFrame(schema=schema)
    # Without Arrow's own copy of the schema, readers see plain strings and lists, whichever polars wrote them.
    with pq.ParquetWriter(buffer, empty.to_arrow().schema, compression="zstd", store_schema=False) as writer:
        for frame in frames:
            for some in frame.iter_slices(GROUP_ROWS):
                writer.write_table(some.cast(schema).to_arrow())
    return buffer.getvalue()

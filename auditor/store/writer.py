"""Writing a run: each table is streamed into its one file, and the manifest comes last."""

import contextlib
import json
import secrets
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import repeat
from typing import IO

import polars as pl

from auditor.errors import AuditorError, OutageError, StorageError
from auditor.store.folder import Folder
from auditor.store.lease import Lease, is_abandoned
from auditor.store.manifest import Manifest
from auditor.store.parts import has_results
from auditor.store.reader import RUN_TIME, finished_runs, read_manifest, start_of, unfinished_runs
from auditor.store.retention import remove_tables_without_manifest
from auditor.store.schema import FORMAT_VERSION, SCHEMAS, manifest_path, table_path, work_path

GROUP_ROWS = 20_000
# Arrow encodes a file on one thread, and each table waits for its disk or server.
_TABLES_AT_ONCE = 2
# Evidence is long, and a report unpacks the whole row group of each finding that it shows.
_EVIDENCE_GROUP_ROWS = 5_000
# A dictionary of these costs more than it saves.
_UNIQUE = "trace", "name", "case", "stamp", "output", "modified", "seconds"


class RunWriter:
    """Use as a context manager. If the block fails, the finished shards stay for the next scan."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.earlier = finished_runs(folder)
        if self.earlier:
            read_manifest(folder, self.earlier[-1])  # refuses a newer format
        self.unfinished = unfinished_runs(folder)
        self.run = _new_run_id(self.earlier + self.unfinished)
        self.work = work_path(self.run)

    def __enter__(self) -> "RunWriter":
        self._lease = Lease(self.folder, self.work, reads=max(self.earlier, default=""))
        self.earlier = finished_runs(self.folder)  # again, in case retention ran before it could see the lease
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self._lease.end()
            with contextlib.suppress(StorageError):  # the run stands, and the next scan tidies up
                self.folder.remove(self.work)
            return
        self._lease.give_up()
        if not issubclass(error_type, OutageError):
            with contextlib.suppress(StorageError):
                if not has_results(self.folder, self.work):
                    self.folder.remove(self.work)

    def publish(self, scan: Callable[[str], pl.LazyFrame], manifest: Manifest) -> None:
        """With the tables that `scan` gives, in their order."""
        self._remove_abandoned_runs()
        try:
            self.write_tables(self.run, {table: scan(table) for table in SCHEMAS})
            if self.folder.read(f"{self.work}/lease.json") is None:
                raise AuditorError("this scan stalled for so long that another took it for dead; run it again")
            self.write_manifest(manifest)
        except OutageError:
            raise  # the manifest may yet arrive, and the next scan tidies up if it does not
        except BaseException:
            with contextlib.suppress(StorageError):
                remove_tables_without_manifest(Folder(self.folder.fs, self.folder.root, patience=0), self.run)
            raise

    def write_tables(self, run: str, tables: Mapping[str, pl.LazyFrame]) -> None:
        with ThreadPoolExecutor(_TABLES_AT_ONCE) as threads:
            list(threads.map(self._write_table, tables, repeat(run), tables.values()))

    def _write_table(self, table: str, run: str, rows: pl.LazyFrame) -> None:
        schema = SCHEMAS[table]
        batches = rows.collect_batches(chunk_size=_EVIDENCE_GROUP_ROWS if "evidence" in schema else GROUP_ROWS)
        with self.folder.writing(table_path(table, run), aside=self.work) as file:
            write_parquet(batches, schema, file)

    def write_manifest(self, manifest: Manifest) -> None:
        text = json.dumps({"format_version": None, **manifest} | {"format_version": FORMAT_VERSION}, indent=2)
        self.folder.write(manifest_path(manifest["run"]), f"{text}\n".encode(), aside=self.work)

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


def write_parquet(frames: Iterable[pl.DataFrame], schema: pl.Schema, file: IO[bytes]) -> None:
    """Unlike polars, Arrow keeps a row group's first and last trace whole, by which the next scan finds a row."""
    import pyarrow.parquet as pq

    repeating = [leaf for name in schema if name not in _UNIQUE for leaf in (name, f"{name}.list.element")]
    options = {"use_dictionary": repeating, "write_statistics": ["trace"], "write_page_checksum": True}
    # Without Arrow's own copy of the schema, readers see plain strings and lists, whichever polars wrote them.
    with pq.ParquetWriter(
        file, schema.to_frame().to_arrow().schema, compression="zstd", store_schema=False, **options
    ) as writer:
        for frame in frames:
            writer.write_table(frame.select(schema.names()).cast(schema).to_arrow())

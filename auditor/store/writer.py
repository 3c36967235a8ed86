"""Writing a run: what earlier scans left is reused, shard results are merged, and the manifest comes last."""

import contextlib
import io
import json
import secrets
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl

from auditor.errors import AuditorError, OutageError, StorageError
from auditor.store.folder import Folder
from auditor.store.lease import Lease, is_abandoned
from auditor.store.parts import finished_parts, part_path, write_part
from auditor.store.reader import RUN_TIME, finished_runs, read_manifest, results_of, start_of, unfinished_runs
from auditor.store.results import Results, totals
from auditor.store.retention import remove_tables_without_manifest
from auditor.store.schema import FORMAT_VERSION, SCHEMAS, Tables, manifest_path, table_path, work_path
from auditor.triage.diff import Diff
from auditor.triage.suppressions import Suppression, apply_suppressions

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
            with contextlib.suppress(_Unusable):
                paths = {table: [table_path(table, self._earlier[-1])] for table in SCHEMAS}
                self._reused, found = self._rows_for(wanted, paths)
        for run in reversed(self.unfinished):
            parts = finished_parts(self.folder, work_path(run))
            # Its owner may be alive and about to remove them, so the rows are copied at once.
            with contextlib.suppress(_Unusable):
                rows, own = self._rows_for(
                    wanted - found, {table: [part_path(part, table) for part in parts] for table in SCHEMAS}
                )
                with _unusable_if_damaged():
                    tables = Tables(**{table: frame.collect() for table, frame in rows.items()})
                if own:
                    self.add(write_part(self.folder, self.work, f"from-{run}", tables))
                    found |= own
        return found

    def add(self, part: str) -> None:
        self._parts.append(part)

    def finish(self, record: dict[str, Any], suppressions: Sequence[Suppression] = ()) -> Results | None:
        """Publish the run, with `record` in its manifest. A run without traces is dropped."""
        rows = {table: self._all_rows(table) for table in SCHEMAS}
        traces = rows["traces"].sort("trace", "kind").collect()
        manifest = None
        self._remove_abandoned_runs()
        if len(traces):
            violations, traces, usage = apply_suppressions(suppressions, rows["violations"], traces)
            inputs = rows["inputs"].sort("trace", "kind", "stamp", "share").collect()
            manifest = {
                "format_version": FORMAT_VERSION,
                "run": self.run,
                **record,
                "totals": totals(traces, violations.select("severity", "suppressed").collect()),
                "suppressions": usage,
            }
            if record["settings"]["fail_on"] == "new":
                merged = {"violations": violations, "traces": traces.lazy(), "inputs": inputs.lazy()}
                manifest["diff"] = self._compared(Results(merged.__getitem__, manifest))
            self._publish(violations, traces, inputs, manifest)
        self._lease.end()
        with contextlib.suppress(StorageError):  # the run stands, and the next scan tidies up
            self.folder.remove(self.work)
        return results_of(self.folder, manifest) if manifest else None

    def _compared(self, current: Results) -> dict[str, Any]:
        """Against the run that `auditor diff` will take. If that is damaged, the run must still be published."""
        if earlier := [run for run in finished_runs(self.folder) if run < self.run]:
            with contextlib.suppress(_Unusable), _unusable_if_damaged():
                baseline = results_of(self.folder, read_manifest(self.folder, earlier[-1]))
                return Diff.if_comparable(baseline, current).totals
        return Diff(None, current).totals

    def _rows_for(self, wanted: set[str], paths: dict[str, list[str]]) -> tuple[dict[str, pl.LazyFrame], set[str]]:
        with _unusable_if_damaged():
            inputs = self.folder.scan(paths["inputs"], SCHEMAS["inputs"]).collect()
            inputs = inputs.filter(pl.col("stamp").is_in(pl.Series(list(wanted), dtype=pl.String).implode()))
            inputs = inputs.filter(pl.col("share").n_unique().over("stamp", "shares") == pl.col("shares"))
            if inputs.is_empty():
                raise _Unusable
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


class _Unusable(Exception):
    """Earlier results that are gone or damaged are simply not reused."""


@contextlib.contextmanager
def _unusable_if_damaged() -> Iterator[None]:
    try:
        yield
    except OutageError:
        raise
    except (AuditorError, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise _Unusable from error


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

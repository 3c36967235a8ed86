"""What one run knows about dumps, in the one shape from which a log is merged."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from auditor.store.reader import if_undamaged
from auditor.store.schema import SIGHTINGS, TIME
from auditor.triage.labels import as_json
from auditor.triage.results import Results

# The last such folder in a path counts. Its time is the writer's local one, and is taken for UTC.
_OUTPUT_TIME = r"/output_[0-9]{8}_[0-9]{6}(?:_[0-9]{6})?"
# Where a trace's name starts.
ROOT = pl.col("trace").str.strip_suffix(pl.col("name"))
# Starts the name of the gap that stands for a ledger which could not be read.
LOST = "lost-ledger/"
_DUMP = (
    "trace",
    "kind",
    "name",
    "case",
    "kernel",
    "dumped_at",
    "shapes",
    "rules",
    "reason",
    "first_run",
    "scan_labels",
)


@dataclass(frozen=True)
class Reading:
    """A sighting's `dump` is a row of `dumps`. One that `is_audit` has only its run's own rows, and no past."""

    run: str
    dumps: pl.LazyFrame
    sightings: pl.LazyFrame
    is_audit: bool


def from_ledger(results: Results) -> Reading:
    dumps = pl.concat(results.scan(table).select(_DUMP) for table in ("dumps", "earlier_dumps"))
    return Reading(results.run or "", dumps, results.scan("sightings"), is_audit=False)


def from_results(results: Results, run: str) -> Reading:
    """From what the run itself audited."""
    rows = {table: results.scan(table) for table in ("traces", "violations")}
    started, labels = (
        datetime.fromisoformat(results.manifest["started"]),
        results.manifest["settings"].get("labels", {}),
    )
    traces = pl.concat([rows["traces"], _inputs(results)], how="horizontal")
    dumps = traces.with_columns(
        dumped_at=pl.coalesce(_time_in_path(), _time_of_files(), pl.lit(started, TIME)),
        rules=pl.col("rules_run").list.join(" ").fill_null(""),
        first_run=pl.lit(run),
        scan_labels=pl.lit(as_json(labels)),
    )
    return Reading(run, dumps.select(_DUMP), _sightings(rows, run), is_audit=True)


def address() -> pl.Expr:
    """A trace's identity within a run. Like every hash here it is never stored, since polars may change them."""
    return hashed("trace", "kind")


def hashed(*columns: str | pl.Expr) -> pl.Expr:
    return pl.struct(columns).hash()


def _inputs(results: Results) -> pl.LazyFrame:
    """A row for each trace. A copy of a store may hold only the public tables."""
    if (inputs := if_undamaged(lambda: results.scan("inputs"))) is not None:
        return inputs.drop_nulls("trace").select("modified", "shapes")
    return (
        results.scan("traces")
        .select("trace")
        .with_columns(modified=pl.lit(None, pl.Float64), shapes=pl.lit(None, pl.String))
        .drop("trace")
    )


def _time_in_path() -> pl.Expr:
    stamp = pl.col("trace").str.extract_all(_OUTPUT_TIME).list.last().str.strip_prefix("/output_")
    seconds = stamp.str.head(15).str.to_datetime("%Y%m%d_%H%M%S", time_unit="us", strict=False, cache=False)
    return (seconds.dt.epoch("us") + stamp.str.slice(16, 6).cast(pl.Int64, strict=False).fill_null(0)).cast(TIME)


def _time_of_files() -> pl.Expr:
    return pl.when(pl.col("modified") > 0).then((pl.col("modified") * 1e6).cast(pl.Int64, strict=False)).cast(TIME)


def _sightings(rows: Mapping[str, pl.LazyFrame], run: str) -> pl.LazyFrame:
    """One for each trace and fingerprint, in the order of the findings."""
    names = "fingerprint", "rule", "severity", "source", "tensor"
    findings = rows["violations"].select(pl.col(names).cast(pl.Categorical), "slot", "occurrences", address=address())
    cause = hashed("address", "fingerprint")
    grouped = (
        findings.cache()
        .with_columns(findings=pl.len().over(cause), occurrences=pl.col("occurrences").sum().over(cause))
        .filter(cause.is_first_distinct())
    )
    dumps = rows["traces"].select(address=address()).with_row_index("dump")
    known = {"first_run": pl.lit(run, pl.Categorical), "last_run": pl.lit(run, pl.Categorical)}
    unknown = {name: pl.lit(None, pl.Categorical) for name in ("loops", "fault", "withdrawn_in")}
    return grouped.join(dumps, on="address", maintain_order="left").with_columns(**known, **unknown).select(*SIGHTINGS)

"""What one run knows about dumps, in the one shape from which a log is merged."""

from dataclasses import dataclass, replace
from datetime import datetime

import polars as pl

from auditor.store.manifest import Naming
from auditor.store.reader import if_undamaged
from auditor.store.schema import INPUTS, PLACE, SIGHTINGS, TIME
from auditor.triage.identity import as_json, locate
from auditor.triage.policy import naming_of
from auditor.triage.results import Results


@dataclass(frozen=True)
class Reading:
    """A sighting's `dump` is a row of `dumps`. One that `is_audit` has only its run's own rows, and no past."""

    run: str
    dumps: pl.LazyFrame
    sightings: pl.LazyFrame
    is_audit: bool = False


def hashed(*columns: str | pl.Expr) -> pl.Expr:
    """Never stored, since polars may change its hashes."""
    return pl.struct(columns).hash()


def from_ledger(results: Results, naming: Naming) -> Reading:
    dumps = pl.concat(results.scan(table) for table in ("dumps", "earlier_dumps"))
    reading = Reading(results.run or "", dumps, results.scan("sightings"))
    return reading if results.manifest["ledger"]["naming"] == naming else located(reading, naming)


def from_audit(results: Results, naming: Naming, run: str | None = None) -> Reading:
    """From what the run itself audited, if need be under another id."""
    manifest, run = results.manifest, run or results.run or ""
    traces, inputs = results.scan("traces"), if_undamaged(lambda: results.scan("inputs"))
    if inputs is None:  # a copy of a store may hold only the public tables
        dumps = pl.concat([traces, INPUTS.to_frame().lazy()], how="diagonal")
    else:
        dumps = pl.concat([traces, inputs.drop_nulls("trace").drop("trace", "kind")], how="horizontal")
    reading = Reading(run, dumps, _sightings(traces, results.scan("violations"), run), is_audit=True)
    if inputs is None or naming_of(manifest) != naming:
        reading = located(reading, naming)

    modified = pl.when(pl.col("modified") > 0).then((pl.col("modified") * 1e6).cast(pl.Int64, strict=False)).cast(TIME)
    stamped = pl.coalesce(
        "recorded_at", _time_in_name(), modified, pl.lit(datetime.fromisoformat(manifest["started"]), TIME)
    )
    dumps = reading.dumps.with_columns(stamped_at=stamped).with_columns(
        # The time in a name is the writer's local one, which may be hours ahead.
        dumped_at=pl.coalesce("recorded_at", pl.min_horizontal("stamped_at", modified)),
        rules=pl.col("rules_run").list.join(" ").fill_null(""),
        first_run=pl.lit(run),
        scan_labels=pl.lit(as_json(manifest["settings"]["labels"])),
        ignores_source=pl.lit(manifest["settings"]["ignore_source"]),
    )
    return replace(reading, dumps=dumps)


def located(reading: Reading, naming: Naming) -> Reading:
    """With each dump's case and place made anew, as after a change of pattern."""
    from auditor.kinds.registry import lasting_name_of

    patterns, schema = (naming["case_pattern"], naming["label_pattern"]), {"case": pl.String(), **PLACE}
    places = [pl.DataFrame(schema=schema)]
    for batch in reading.dumps.select("trace", "name", "recorded_case", "kind").collect_batches():
        own = [locate(url, name, case, *patterns, lasting_name_of(kind)) for url, name, case, kind in batch.iter_rows()]
        places.append(pl.DataFrame(own, schema, orient="row"))
    return replace(reading, dumps=pl.concat([reading.dumps.drop(*schema), pl.concat(places).lazy()], how="horizontal"))


def _time_in_name() -> pl.Expr:
    """Of a name such as `output_20270105_020000_000001_4711_host`."""
    name = pl.col("output")
    seconds = name.str.slice(7, 15).str.to_datetime("%Y%m%d_%H%M%S", time_unit="us", strict=False, cache=False)
    fraction = pl.when(name.str.contains(r"^.{22}_\d{6}")).then(name.str.slice(23, 6).cast(pl.Int64, strict=False))
    return (seconds.dt.epoch("us") + fraction.fill_null(0)).cast(TIME)


def _sightings(traces: pl.LazyFrame, violations: pl.LazyFrame, run: str) -> pl.LazyFrame:
    """One for each trace and fingerprint, in the order of the findings."""
    names, trace = pl.col("fingerprint", "rule", "severity", "source", "tensor"), hashed("trace", "kind")
    cause = hashed("trace", "fingerprint")
    return (
        violations.select(names.cast(pl.Categorical), "slot", "occurrences", trace=trace)
        .cache()
        .with_columns(findings=pl.len().over(cause), occurrences=pl.col("occurrences").sum().over(cause))
        .filter(cause.is_first_distinct())
        .join(traces.select(trace=trace).with_row_index("dump"), on="trace", maintain_order="left")
        .with_columns(
            **dict.fromkeys(("first_run", "last_run", "found_in"), pl.lit(run, pl.Categorical)),
            **dict.fromkeys(("loops", "withdrawn_in", "fixed_by"), pl.lit(None)),
        )
        .select(*SIGHTINGS)
    )

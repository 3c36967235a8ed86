"""What stands in for a log that is damaged, where no other run can make up for it."""

import polars as pl

from auditor.store.reader import start_of
from auditor.store.schema import DUMPS, SIGHTINGS
from auditor.triage.ledger.readings import LOST, Reading

_SHOWN = {"first": "first_seen", "opened": "opened_at", "last": "last_seen"}
_CLEAN = {"clean": "clean_at", "passed": "passed_at", "fixed": "fixed_at"}


def from_faults(faults: pl.DataFrame, run: str) -> Reading:
    """The dumps that the faults name. They are taken to lie as deep in their source as each fault's last one."""
    depth = pl.col("name").str.count_matches("/") + 1
    is_withdrawn = pl.col("fixed_at") == pl.col("last_seen")
    rows = pl.concat(
        faults.with_columns(
            trace=f"{dump}_trace",
            name=pl.col(f"{dump}_trace").str.split("/").list.tail(depth).list.join("/"),
            dumped_at=time,
            scan_labels=f"{dump}_labels",
            fingerprint="first_fingerprint" if dump == "first" else "fingerprint",
            withdrawn_in=pl.when(is_withdrawn & (pl.col(time) == pl.col("last_seen"))).then("last_run"),
            is_shown=dump in _SHOWN,
        )
        for dump, time in (_SHOWN | _CLEAN).items()
    )
    rows = rows.drop_nulls("trace").with_row_index("dump")
    rows = rows.with_columns(rules="rule", fault="first_fingerprint", first_run="last_run")
    return Reading(run, _as(rows, DUMPS), _as(rows.filter("is_shown"), SIGHTINGS), is_audit=False)


def all_settled(faults: pl.LazyFrame) -> pl.LazyFrame:
    """The counts and closings stand, since the dumps behind them are gone."""
    until = pl.max_horizontal("last_seen", "fixed_at")
    return faults.with_columns(settled_seen="seen", settled_checked="checked", settled_until=until)


def loss(run: str) -> Reading:
    """A gap that no dump can close, for a run whose faults nothing else tells."""
    name = f"{LOST}{run}"
    reason = (
        "open faults were lost with this run's damaged ledger; scan their dumps again, "
        "then accept the loss in a [[suppress]] entry with this case and gaps = true"
    )
    row = {"trace": name, "name": name, "case": name, "reason": reason, "dumped_at": start_of(run), "first_run": run}
    dumps = pl.DataFrame([row | {"rules": "", "scan_labels": "{}"}])
    return Reading(run, _as(dumps, DUMPS), SIGHTINGS.to_frame().lazy(), is_audit=False)


def _as(rows: pl.DataFrame, schema: pl.Schema) -> pl.LazyFrame:
    return pl.concat([schema.to_frame(), rows], how="diagonal_relaxed").lazy().select(*schema)

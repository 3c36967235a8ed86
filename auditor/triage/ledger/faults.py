"""From the log to a row for each fault: who accepts it, its life, and what it is now."""

from dataclasses import replace

import polars as pl

from auditor.core.findings import SEVERITIES
from auditor.triage.ledger.log import Log, has_finished
from auditor.triage.policy import Policy
from auditor.triage.suppressions import first_fitting

_TIME = pl.col("time")
_DESCRIPTION = ("fingerprint", "kind", "kernel", "rule", "severity", "source", "tensor", "loops")


def faults_of(log: Log, policy: Policy) -> pl.DataFrame:
    """Each fault's `key`. `suppressed` and `expired` are the first entries that fit any fingerprint that it has had."""
    last = log.sightings.sort("time", maintain_order=True).filter(pl.struct("key", "fingerprint").is_last_distinct())
    last = last.select("key", "fault", "case", "row", *_DESCRIPTION)
    entries, today = policy.suppressions, policy.now.date()
    selected = last
    if any(entry.case for entry in entries):
        names = log.selectable(last.select("row").unique().sort("row")).collect(engine="streaming")
        selected = last.drop("case").join(names, on="row", maintain_order="left")
    fitting = selected.with_columns(
        suppressed=first_fitting(entries, "faults", today, labels=log.keys),
        expired=first_fitting(entries, "faults", today, expired=True, labels=log.keys),
    )
    return (
        last.hstack(fitting.select("suppressed", "expired"))
        .group_by("key")
        .agg(
            pl.col("fault", "case", "kind", "kernel", "rule").last(),
            pl.col("suppressed", "expired").min(),
            fingerprints="fingerprint",
            sighting_rows="row",
        )
    )


def accepted_sightings(log: Log, faults: pl.DataFrame) -> pl.DataFrame:
    """The sightings all of whose faults are `suppressed`."""
    accepted = faults.select("key", "suppressed").drop_nulls()
    if accepted.is_empty():
        return log.sightings.clear().with_columns(suppressed=pl.lit(None, pl.Int32))
    marked = log.sightings.join(accepted, on="key", how="left")
    sighting = pl.struct("row", "fingerprint")
    return marked.filter(pl.col("suppressed").is_not_null().all().over(sighting)).filter(sighting.is_first_distinct())


def with_gaps_of_accepted_faults(log: Log, faults: pl.DataFrame) -> Log:
    """A fault such as a deadlock keeps later rules from running. Whoever accepts it accepts that."""
    stopped = log.dumps.select("row", "stopped_by").drop_nulls()
    if stopped.is_empty():
        return log
    accepted = accepted_sightings(log, faults).select("row", "fingerprint", "suppressed")
    sightings = stopped.join(log.sightings, on="row").join(accepted, on=("row", "fingerprint"), how="left")
    stops, entry = pl.col("rule") == pl.col("stopped_by"), pl.col("suppressed")
    sightings = sightings.filter(stops | (pl.col("severity") == "error"))
    excused = sightings.filter(entry.is_not_null().all().over("row"), stops).group_by("row").agg(entry.min())
    dumps = log.dumps.join(excused, on="row", how="left", maintain_order="left")
    return replace(log, dumps=dumps.with_columns(accepted=pl.coalesce("accepted", entry)).drop("suppressed"))


def described(faults: pl.DataFrame, sightings: pl.DataFrame, night: int) -> pl.DataFrame:
    """Each fault as its last night showed it, with its `last` dump.

    A dump that did not finish the rule, as one without program.json, makes no proved error a mere warning.
    """
    shown = sightings.lazy().join(faults.lazy().select("key", "opened_at", "last_seen"), on="key")
    shown = shown.filter(pl.col("opened_at") <= _TIME)
    proved_at = pl.when(has_finished()).then(_TIME).max().over("key").fill_null(pl.col("opened_at"))
    rank = pl.col("severity").cast(pl.String).cast(pl.Enum(SEVERITIES))
    order = pl.col("withdrawn_in").is_not_null(), rank, "time", "row", pl.col("fingerprint").cast(pl.String)
    best = shown.filter(proved_at - night < _TIME).sort(order, descending=[False, False, True, True, False])
    best = best.filter(pl.col("key").is_first_distinct()).select("key", *_DESCRIPTION, described_row="row")
    last_night = shown.filter(pl.col("last_seen") - night < _TIME).sort("time", "row")
    spread = last_night.filter(pl.struct("key", "copy", "fingerprint").is_last_distinct()).group_by("key").agg(
        pl.col("findings", "occurrences").sum(),
        pl.col("last_run").cast(pl.String).max().cast(pl.Categorical),
        traces=pl.col("copy").n_unique(),
        last=pl.col("row").last(),
    )  # fmt: skip
    faults = faults.lazy().drop(_DESCRIPTION, strict=False).join(best, on="key").join(spread, on="key").collect()
    # Two faults that have come to share a fingerprint are told apart by their first ones.
    is_shared = pl.struct("case", "fingerprint").is_duplicated()
    return faults.with_columns(fingerprint=pl.when(is_shared).then("fault").otherwise("fingerprint"))


def with_states(faults: pl.DataFrame, night: int) -> pl.DataFrame:
    """Of rows with their case's `newest` time. One whose suppression has expired is new from then on."""
    newest, is_fixed = pl.col("newest"), pl.col("fixed_at").is_not_null()
    is_open = ~is_fixed & pl.col("suppressed").is_null()
    has_expired = pl.col("suppressed").is_null() & pl.col("expired").is_not_null()
    expired_at = pl.when(has_expired).then(pl.coalesce("expired_at", newest))
    state = pl.when(is_open).then(pl.lit("open")).when(is_fixed).then(pl.lit("fixed")).otherwise(pl.lit("suppressed"))
    return faults.with_columns(
        state=state.cast(pl.Categorical),
        expired_at=expired_at,
        is_new=is_open & (newest < pl.max_horizontal("opened_at", expired_at) + night),
        is_newly_fixed=is_fixed & (pl.col("is_last_news") | (newest < pl.col("fixed_at") + night)),
        is_in_newest_night=newest < pl.col("last_seen") + night,
    )

"""A run's ledger, from its own rows and its past."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec
import polars as pl

from auditor.store.manifest import LedgerRecord, Naming
from auditor.store.schema import SCHEMAS, VIOLATIONS, conformed
from auditor.triage.ledger import cases as case_states
from auditor.triage.ledger.builds import BUILD, with_builds
from auditor.triage.ledger.faults import faults_table, fold, one_finding_each, with_loops
from auditor.triage.ledger.forgetting import forgotten, with_forgotten_counts
from auditor.triage.ledger.log import FIRST_SEEN, load, merge
from auditor.triage.ledger.past import Past, attempt, gather
from auditor.triage.ledger.proposals import proposal
from auditor.triage.ledger.readings import Reading, from_audit, hashed
from auditor.triage.policy import Policy
from auditor.triage.recorded_tests import tests_table
from auditor.triage.results import Results
from auditor.triage.streaming import COPIED_TEXT
from auditor.triage.suppressions import reason_of

_OF_LOG = ("row", "kernel", "shapes", "rules", "labels", "recorded_labels", "stream", *FIRST_SEEN)
_OF_READING = tuple(name for name in SCHEMAS["dumps"] if name not in (*_OF_LOG, "build", "dumped_at", "accepted"))


@dataclass(frozen=True)
class Ledger:
    """`accepted` has the `spot` and `fingerprint` of the run's findings that an `entry` accepts.

    `usage` has each entry with its `status`, and `record` is what the next ledger needs to know of this one.
    """

    tables: dict[str, pl.LazyFrame]
    accepted: pl.DataFrame
    accepted_gaps: int
    usage: list[dict[str, Any]]
    record: LedgerRecord

    def marked(self, violations: pl.LazyFrame) -> pl.LazyFrame:
        """With the index of an entry, or null, in `suppressed`. The marks of an earlier run are overwritten."""
        if self.accepted.is_empty():
            return violations.with_columns(suppressed=pl.lit(None, pl.Int32))
        fingerprint = pl.col("fingerprint").cast(pl.String)
        marks = self.accepted.lazy().select(suppressed="entry", finding=hashed("spot", fingerprint))
        findings = violations.with_columns(finding=hashed(hashed("trace", "kind").alias("spot"), fingerprint))
        return (
            findings.drop("suppressed").join(marks, on="finding", how="left", maintain_order="left").select(*VIOLATIONS)
        )


def advance(results: Results, earlier: Sequence[str] = (), open_run: Callable[[str], Results] | None = None) -> Ledger:
    """From the `earlier` runs of its store."""
    policy = Policy.of(results.manifest)
    past = gather(earlier, open_run, policy.naming) if open_run else Past()
    return build(results, from_audit(results, policy.naming), past, policy)


def build(results: Results, reading: Reading, past: Past, policy: Policy) -> Ledger:
    run = reading.run
    log = with_builds(merge([*past.loaded, load(reading)]), run, past.forgotten_until, policy)
    audits = [results, *(one for one, own in zip(past.results, past.loaded, strict=True) if own.reading.is_audit)]
    log = replace(log, sightings=with_loops(log.sightings, (one.scan("violations") for one in audits)))

    cases = case_states.latest_dumps(log, policy)
    lives = fold(log, run, past.forgotten_until, policy).join(cases.select("test", "retired"), on="test")
    lives = lives.with_columns(pl.coalesce("suppressed", "retired"))
    accepted = _accepted(lives)
    gaps = case_states.gaps(log, cases, accepted, policy)
    faults = faults_table(log, lives, cases, policy)
    if past.counts is not None:
        faults = with_forgotten_counts(faults, past.counts)

    spare = forgotten(log, cases, lives)
    is_over = ~pl.col("is_present") & pl.col("kind").is_null() & ~pl.col("stands")
    dumps = log.dumps.join(gaps.select("row", "accepted", "stands"), on="row", how="left", maintain_order="left")
    present, earlier = dumps.filter("is_present"), dumps.filter(~pl.col("is_present"), ~is_over)
    earlier = earlier.filter(~pl.col("row").is_in(spare["row"].implode()))
    shown = log.sightings.join(dumps.select("row", "test", "spot", "is_present"), on="row", maintain_order="left")
    shown = shown.join(accepted, on=("test", "fingerprint"), how="left", maintain_order="left")
    own_text = reading.dumps.select(_OF_READING)
    told_cases = case_states.cases_table(log, cases, gaps)
    reason = pl.when(state="unchecked").then("reason").otherwise(reason_of(policy.suppressions, "retired"))
    tables = {
        "faults": faults.lazy(),
        "dumps": pl.concat([_narrow(present, policy).lazy(), own_text], how="horizontal"),
        "earlier_dumps": log.text(_narrow(earlier, policy), *_OF_READING),
        "sightings": _sightings_table(shown, pl.concat([present["row"], earlier["row"]]), run),
        "cases": told_cases.lazy().with_columns(reason=reason),
        "examples": _examples_table(log.sightings, run, past.results),
    }
    tables["tests"] = tests_table(results, tables["dumps"], policy)
    times = [time for time in (past.forgotten_until, spare["time"].max()) if isinstance(time, int)]
    return Ledger(
        tables={name: conformed(rows, SCHEMAS[name]) for name, rows in tables.items()},
        accepted=shown.filter("is_present").drop_nulls("entry").select("spot", "fingerprint", "entry"),
        accepted_gaps=present["accepted"].count(),
        usage=list(
            _usage(faults, shown.filter(last_run=run), [cases["retired"], cases["excused"], gaps["accepted"]], policy)
        ),
        record={
            "includes": list(past.includes),
            "forgotten_until": max(times, default=None),
            "damaged": list(dict.fromkeys(past.damaged)),
            "naming": Naming(**policy.naming),
            "withdrawn": len(faults.filter(state="withdrawn", withdrawn_in=run)),
            "proposal": proposal(log, policy),
        },
    )


def _accepted(lives: pl.DataFrame) -> pl.DataFrame:
    """The `entry` of each `test` and `fingerprint` all of whose faults are suppressed."""
    each = lives.select("test", entry="suppressed", fingerprint="fingerprints").explode("fingerprint")
    grouped = each.group_by("test", pl.col("fingerprint").cast(pl.Categorical))
    return grouped.agg(pl.when(~pl.col("entry").has_nulls()).then(pl.col("entry").min())).drop_nulls()


def _narrow(dumps: pl.DataFrame, policy: Policy) -> pl.DataFrame:
    return dumps.select(*_OF_LOG, build=BUILD, dumped_at="time", accepted=reason_of(policy.suppressions, "accepted"))


def _sightings_table(shown: pl.DataFrame, kept: pl.Series, run: str) -> pl.LazyFrame:
    """`kept` has the rows of the run's dumps and then of the earlier ones. What is suppressed is `found_in` no run."""
    places = kept.to_frame().with_row_index("dump").lazy()
    return (
        shown.lazy()
        .join(places, on="row", maintain_order="left")
        .join(places.select(fixed_by="row", fixer="dump"), on="fixed_by", how="left", maintain_order="left")
        .with_columns(
            fixed_by="fixer", found_in=pl.when(pl.col("entry").is_null()).then(pl.col("found_in").fill_null(run))
        )
    )


def _examples_table(sightings: pl.DataFrame, run: str, past: Sequence[Results]) -> pl.LazyFrame:
    """A finding for each fingerprint that this run's own violations lack, so that reports can still argue it."""
    presence = sightings.group_by("fingerprint").agg(is_shown=(pl.col("last_run") == run).any())
    wanted, examples = presence.filter(~pl.col("is_shown"))["fingerprint"].cast(pl.String), [VIOLATIONS.to_frame()]

    def read(results: Results, table: str) -> pl.DataFrame:
        return one_finding_each(results.scan(table), wanted).with_columns(COPIED_TEXT).collect(engine="streaming")

    for results in reversed(past):
        for table in ("violations", "examples") if "ledger" in results.manifest else ("violations",):
            if len(wanted) and (found := attempt(partial(read, results, table), [])) is not None:
                examples.append(found)
                wanted = wanted.filter(~wanted.is_in(found["fingerprint"].implode()))
    return pl.concat(examples).sort("fingerprint").lazy()


def _usage(
    faults: pl.DataFrame, shown: pl.DataFrame, others: list[pl.Series], policy: Policy
) -> Iterator[dict[str, Any]]:
    """An entry is used while it accepts a finding of this run, a fault that stands, a gap or a case."""
    if not policy.suppressions:
        return
    own = faults.select("fault", "test", fingerprint="fingerprints").explode("fingerprint")
    found = own.join(shown.with_columns(pl.col("fingerprint").cast(pl.String)), on=("test", "fingerprint"))
    faults = faults.select("fault", "state", "entry").join(
        found.group_by("fault").agg(pl.col("findings").sum()), on="fault", how="left"
    )
    faults = faults.filter(pl.col("state").is_in(["open", "suppressed"]) | pl.col("findings").is_not_null())
    counted = faults.drop_nulls("entry").group_by("entry").agg(pl.col("findings").sum(), faults=pl.len())
    counts = counted.rows_by_key("entry", named=True, unique=True)
    used = {*counts, *pl.concat(others).unique()}
    for at, entry in enumerate(policy.suppressions):
        status = "expired" if entry.has_expired(policy.now.date()) else "used" if at in used else "unused"
        yield msgspec.to_builtins(entry) | {"status": status} | counts.get(at, {"findings": 0, "faults": 0})

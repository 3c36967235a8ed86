"""A run's ledger, from its own rows and its past."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import msgspec
import polars as pl

from auditor.store.schema import FAULT_DUMPS, VIOLATIONS
from auditor.triage.ledger import tables
from auditor.triage.ledger.attendance import attendance
from auditor.triage.ledger.faults import (
    accepted_sightings,
    described,
    faults_of,
    with_gaps_of_accepted_faults,
    with_states,
)
from auditor.triage.ledger.following import with_faults, with_loops
from auditor.triage.ledger.forgetting import remembered, surplus
from auditor.triage.ledger.log import Log, load, merge, without_labels_before, without_outdated_gaps
from auditor.triage.ledger.naming import Naming
from auditor.triage.ledger.origins import more_prefixes, with_origins_as_shapes
from auditor.triage.ledger.past import Past, gather, last_manifest
from auditor.triage.ledger.readings import Reading, address, hashed
from auditor.triage.ledger.repeats import unrepeated_cases
from auditor.triage.ledger.replay import replay
from auditor.triage.ledger.splits import Split, splits_of
from auditor.triage.ledger.variants import with_variants
from auditor.triage.policy import Policy
from auditor.triage.results import Results


@dataclass(frozen=True)
class Ledger:
    """`accepted` has the `address` and `fingerprint` of the run's findings that an entry has `suppressed`.

    `states` has just enough of the faults to count them.
    `usage` has each entry with its `status`, and `record` is what the next ledger needs to know of this one.
    """

    log: Log
    tables: dict[str, pl.LazyFrame]
    states: pl.LazyFrame
    accepted: pl.DataFrame
    accepted_gaps: int
    usage: list[dict[str, Any]]
    record: dict[str, Any]

    def marked(self, violations: pl.LazyFrame) -> pl.LazyFrame:
        """With the index of an entry, or null, in `suppressed`. The marks of an earlier run are overwritten."""
        if self.accepted.is_empty():
            return violations.with_columns(suppressed=pl.lit(None, pl.Int32))
        fingerprint = pl.col("fingerprint").cast(pl.String)
        marks = self.accepted.lazy().select("suppressed", finding=hashed("address", fingerprint))
        findings = violations.with_columns(finding=hashed(address().alias("address"), fingerprint)).drop("suppressed")
        return findings.join(marks, on="finding", how="left", maintain_order="left").select(*VIOLATIONS)


def advance(results: Results, earlier: Sequence[str], open_run: Callable[[str], Results] | None) -> Ledger:
    """From the `earlier` runs of its store."""
    policy = Policy.of(results.manifest)
    naming = Naming.after(last_manifest(earlier, open_run) if open_run else {}, policy.case_pattern)
    while True:
        past = gather(earlier, open_run, naming, policy) if open_run else Past()
        ledger = build(naming.reading_of(results), results.scan("violations"), past, policy)
        more = open_run and more_prefixes(ledger.log, naming.prefixes, policy.night, with_branches=not naming.pattern)
        if not more:
            break
        naming = replace(naming, prefixes={**naming.prefixes, **more})
    unrepeated = unrepeated_cases(ledger.log.plain or ledger.log, policy.night)
    variants = ledger.record["variants"] | {"case_version": naming.version}
    # With no version, a release that knows no endings makes the cases anew, and takes none for a part of the path.
    made = replace(naming, version=None) if variants["endings"] else naming
    return replace(
        ledger, record=ledger.record | {"naming": made.record, "variants": variants, "unrepeated": unrepeated}
    )


def build(reading: Reading, violations: pl.LazyFrame, past: Past, policy: Policy) -> Ledger:
    (log, splits), night = _log(reading, violations, past, policy), policy.night
    faults = faults_of(log, policy)
    log = with_gaps_of_accepted_faults(log, faults)
    cases = attendance(log, past.retirements, reading.run, policy)

    spare = surplus(log, cases, faults["case"], night)
    faults = (
        faults.join(past.faults, on=("case", "fault"), how="left")
        .join(spare.group_by("case").agg(settles_until=pl.col("time").max()), on="case", how="left")
        .join(cases.select("case", "newest", "retired"), on="case", how="left")
        .with_columns(pl.col("settled_seen", "settled_checked").fill_null(0), pl.coalesce("suppressed", "retired"))
    )
    # A gate that waits for every night is no desk, where a fix may well be dumped to another folder.
    events = with_origins_as_shapes(log) if policy.max_age else log
    lives = replay(faults, events.sightings, events.dumps, night)
    faults = faults.drop("settled_seen", "settled_checked", "closings").join(lives, on="key")
    faults = with_states(described(faults, log.sightings, night), night)
    faults = faults.with_columns(settled_until=pl.max_horizontal("settled_until", "settles_until"))

    present = _with_retired_gaps(log.split()[1], cases)
    landmarks = [
        *(faults[name] for name in (*FAULT_DUMPS, "described_row")),
        faults["turning_rows"].explode(),
        faults["sighting_rows"].explode(),
    ]
    if log.plain:
        landmarks.append(log.dumps["row"].filter(log.dumps["is_heir"]))
    has_endings = log.plain and log.dumps["ending"].is_not_null().any()
    earlier = remembered(log, spare, pl.concat(landmarks))
    own = {
        "faults": tables.faults_table(log, faults, policy),
        "dumps": tables.dumps_table(log, present, policy),
        "earlier_dumps": tables.dumps_table(log, earlier, policy),
        "sightings": tables.sightings_table(log, pl.concat([present["row"], earlier["row"]])),
        "cases": tables.cases_table(log, cases, policy),
        "examples": tables.examples_table(log.sightings, reading.run, past.results),
    }
    forgotten = [time for time in (past.forgotten_until, spare["time"].max()) if isinstance(time, int)]
    return Ledger(
        log=log,
        tables={name: tables.as_table(rows, name) for name, rows in own.items()},
        states=faults.select(
            pl.col("state", "severity").cast(pl.String), "fingerprint", "is_new", "is_newly_fixed"
        ).lazy(),
        accepted=accepted_sightings(log, faults).filter("is_present").select("address", "fingerprint", "suppressed"),
        accepted_gaps=present["accepted"].filter(present["has_gap"]).count(),
        usage=list(_usage(log, faults, cases, reading.run, policy)),
        record={
            "includes": list(past.includes),
            "forgotten_until": max(forgotten, default=None),
            "damaged": list(dict.fromkeys(past.damaged)),
            "variants": {"splits": list(map(asdict, splits)), "endings": list(log.keys) if has_endings else []},
        },
    )


def _log(reading: Reading, violations: pl.LazyFrame, past: Past, policy: Policy) -> tuple[Log, list[Split]]:
    log = merge([*past.loaded, load(reading, policy)])
    if past.forgotten_until is not None:
        log = without_labels_before(log, reading.run, past.forgotten_until)
    splits = splits_of(log.dumps, past.splits, reading.run, policy)
    log = without_outdated_gaps(with_variants(log, splits, policy), policy.night)
    audits = [one for one, loaded in zip(past.results, past.loaded, strict=True) if loaded.reading.is_audit]
    findings = [violations, *(results.scan("violations") for results in reversed(audits))]
    sightings = with_faults(with_loops(log.sightings, findings), policy.night)
    dumps = log.dumps.drop("address", "is_lasting")
    return replace(log, dumps=dumps, sightings=sightings.with_columns(key=hashed("case", "fault"))), splits


def _with_retired_gaps(dumps: pl.DataFrame, cases: pl.DataFrame) -> pl.DataFrame:
    is_retired = pl.col("case").is_in(cases.drop_nulls("retired")["case"].implode()) | pl.col("kind").is_null()
    return dumps.with_columns(accepted=pl.coalesce("accepted", pl.when(is_retired).then("retired")))


def _usage(log: Log, faults: pl.DataFrame, cases: pl.DataFrame, run: str, policy: Policy) -> Iterator[dict[str, Any]]:
    """An entry is used while it accepts a finding or a gap of this run, a fault that stands, or a case."""
    if not policy.suppressions:
        return
    shown = log.sightings.filter(last_run=run).group_by("key").agg(pl.col("findings").sum())
    faults = faults.select("key", "state", entry=pl.coalesce("suppressed", "expired")).join(shown, on="key", how="left")
    faults = faults.filter((pl.col("state") != "fixed") | pl.col("findings").is_not_null()).drop_nulls("entry")
    counted = faults.group_by("entry").agg(pl.col("findings").sum(), faults=pl.len())
    counts = counted.rows_by_key("entry", named=True, unique=True)
    used = {*counts, *cases["retired"].unique(), *log.dumps.filter("has_gap")["accepted"].unique()}
    for at, entry in enumerate(policy.suppressions):
        status = "expired" if entry.has_expired(policy.now.date()) else "used" if at in used else "unused"
        yield msgspec.to_builtins(entry) | {"status": status} | counts.get(at, {"findings": 0, "faults": 0})

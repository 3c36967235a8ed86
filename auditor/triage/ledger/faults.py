"""From the log to a row for each fault: polars selects what the fold needs, and names what it returns."""

from collections.abc import Iterable, Sequence
from itertools import groupby, islice
from operator import attrgetter
from typing import Any

import msgspec
import polars as pl

from auditor.core.evidence import Evidence
from auditor.core.findings import SEVERITIES
from auditor.store.migration import evidence_document
from auditor.store.schema import FAULT_DUMPS, FAULTS, TIME
from auditor.triage.ledger.builds import BUILD, is_later
from auditor.triage.ledger.entries import entries_for
from auditor.triage.ledger.fold import Check, Checks, Fault, Sighting, follow
from auditor.triage.ledger.log import Log, has_finished
from auditor.triage.ledger.readings import hashed
from auditor.triage.policy import Policy
from auditor.triage.suppressions import reason_of

_FINDINGS_AT_ONCE = 5000
_LIVES_AT_ONCE = 2000
_GENERATED_TENSOR = r"^(?:IN|OUT)CAST_SYMBOL\d+$"
_RULE = "test", "rule"
_ALIKE = hashed(*_RULE, "kind", "kernel", "part")
# A sighting whose shapes are unknown is answered by a dump of any.
_SAME = pl.when(pl.col("shapes").is_null()).then(_ALIKE).otherwise(hashed(_ALIKE, "shapes"))
_OF_DUMP = "row", "test", "copy", "at", "margin", "time", "kind", "kernel", "part", "shapes", "rules"
_TOLD = "fingerprint", "kernel", "kind", "rule", "severity", "source", "tensor", "loops"
_LIFE: dict[str, Any] = {
    **dict.fromkeys(("told", "first_index", "clean", "first", "passed", "opened", "fixed"), pl.UInt32),
    **dict.fromkeys(("last_indexes", "landmarks", "openings", "fixes"), pl.List(pl.UInt32)),
    "fingerprints": pl.List(pl.String),
    **dict.fromkeys(("found_in", "suppressed", "expired"), pl.Int32),
    **dict.fromkeys(("seen", "checked"), pl.Int64),
    "is_withdrawn": pl.Boolean,
}


def with_loops(sightings: pl.DataFrame, violations: Iterable[pl.LazyFrame]) -> pl.DataFrame:
    """The evidence of one finding is read for each fingerprint that the log has not met."""
    known = sightings.select("fingerprint", "loops").drop_nulls().unique("fingerprint")
    for findings in violations:
        wanted = sightings.join(known, on="fingerprint", how="anti")["fingerprint"].unique().cast(pl.String)
        if wanted.is_empty():
            break
        chosen = one_finding_each(findings, wanted).select("fingerprint", "kind", "message", "evidence")
        for batch in chosen.collect_batches(chunk_size=_FINDINGS_AT_ONCE):
            loops = pl.Series(map(_loops, batch.iter_rows(named=True)), dtype=pl.String)
            known = pl.concat([known, batch.select("fingerprint", loops=loops).cast(pl.Categorical)])
    return sightings.drop("loops").join(known, on="fingerprint", how="left", maintain_order="left")


def one_finding_each(findings: pl.LazyFrame, fingerprints: pl.Series) -> pl.LazyFrame:
    """The last finding of each of these fingerprints, which in a growing bucket is the newest."""
    numbered = findings.with_row_index("row")
    chosen = numbered.filter(pl.col("fingerprint").is_in(fingerprints.implode())).group_by("fingerprint")
    rows = chosen.agg(pl.col("row").max()).collect(engine="streaming")["row"]
    return numbered.filter(pl.col("row").is_in(rows.implode())).drop("row") if len(rows) else findings.clear()


def fold(log: Log, run: str, fresh_after: int | None, policy: Policy) -> pl.DataFrame:
    """A row for each fault, which names dumps by their rows and suppressions by their indexes.

    `fresh_seen` and `fresh_checked` count the dumps that this run has added, of those after `fresh_after`.
    """
    is_fresh = (pl.col("first_run") == run) & (pl.col("time") > (fresh_after or 0))
    faulty = pl.col("test").filter(pl.col("row").is_in(log.sightings["row"].implode()))
    dumps = log.dumps.filter(pl.col("test").is_in(faulty.implode())).with_columns(is_fresh=is_fresh)
    shown = log.sightings.join(dumps.select(*_OF_DUMP, "is_fresh"), on="row", maintain_order="left")
    shown = shown.sort(pl.col("withdrawn_in").is_null(), "row", maintain_order=True)
    shown = shown.filter(hashed("copy", "fingerprint").is_last_distinct())
    shown = shown.with_columns(group=hashed(*_RULE, "loops"), alike=_ALIKE, same=_SAME)
    shown = shown.sort("group", "at", "time", maintain_order=True)
    shown = _with_entries(shown.with_row_index("index"), log, policy)
    checks = dumps.join(shown.select(_RULE).unique(), on="test").filter(has_finished())

    runs = sorted(
        {run, *(one for name in ("first_run", "found_in", "withdrawn_in") for one in shown[name].unique() if one)}
    )
    stated = log.dumps.filter(pl.col("row").is_in(shown["fixed_by"].implode()))
    faults = _lives(_sightings(_condensed(shown, checks), runs, run), _indexed(checks, dumps, stated))
    faults = faults.hstack(shown.select("test", "alike", *_TOLD)[faults["told"]]).with_columns(
        found_in=pl.Series(runs, dtype=pl.String).gather(faults["found_in"]),
        first_fingerprint=shown["fingerprint"].gather(faults["first_index"]),
    )
    last = faults.select("fault", index="last_indexes").explode("index").join(shown, on="index", maintain_order="left")
    spread = last.group_by("fault").agg(
        pl.col("findings", "occurrences").sum(),
        pl.col("last_run").cast(pl.String).max(),
        pl.col("withdrawn_in").cast(pl.String).max(),
        pl.col("at", "margin").last(),
        last=pl.col("row").last(),
        traces=pl.len(),
    )
    fresh_seen = shown.filter("is_fresh").group_by("test", "fingerprint").agg(fresh_seen=pl.len())
    fresh_checked = checks.filter("is_fresh").group_by(alike=_ALIKE).agg(fresh_checked=pl.col("copy").n_unique())
    return (
        faults.join(spread, on="fault")
        .join(fresh_seen, on=("test", "fingerprint"), how="left")
        .join(fresh_checked, on="alike", how="left")
    )


def _lives(sightings: Iterable[Sighting], checks: Checks) -> pl.DataFrame:
    """polars reads lists from JSON twenty times as fast as from Python's, but needs 4 kB for each life meanwhile."""
    groups = groupby(sightings, attrgetter("group"))
    lives = (_life(fault, checks) for _, own in groups for fault in follow(own, checks))
    frames = [pl.DataFrame(schema=_LIFE)]
    while some := list(islice(lives, _LIVES_AT_ONCE)):
        frames.append(pl.read_json(msgspec.json.encode(some), schema=_LIFE))
    return pl.concat(frames, rechunk=True).with_row_index("fault")


def faults_table(log: Log, faults: pl.DataFrame, cases: pl.DataFrame, policy: Policy) -> pl.DataFrame:
    """With each fault's state. `cases` has the newest builds of its test and of its stream."""
    wanted = pl.concat(
        [*(faults[dump] for dump in FAULT_DUMPS), faults["openings"].explode(), faults["fixes"].explode()]
    )
    dumps = log.dumps.filter(pl.col("row").is_in(wanted.implode()))
    dumps = dumps.select("row", pl.col("labels", "stream", "first_run"), build=BUILD, time=pl.col("time").cast(TIME))
    dumps = log.text(dumps, "trace", "name", "case").collect(engine="streaming")

    def of(dump: str, fact: str, rows: pl.DataFrame = faults) -> pl.Series:
        return dumps[fact].gather(dumps["row"].search_sorted(rows[dump]).set(rows[dump].is_null(), None))

    turns = faults.select("fault", "openings", "fixes").explode("openings", "fixes")
    spells = turns.select(
        "fault", spells=pl.struct(opened_at=of("openings", "time", turns), fixed_at=of("fixes", "time", turns))
    )
    times = {"first_seen": "first", "opened_at": "opened", "last_seen": "last", "fixed_at": "fixed"}
    expiries = {at: entry.expires for at, entry in enumerate(policy.suppressions) if entry.expires}
    is_fixed, is_accepted = pl.col("fixed").is_not_null(), pl.col("suppressed").is_not_null()
    state = (
        pl.when("is_withdrawn").then(pl.lit("withdrawn"))
        .when(is_fixed).then(pl.lit("fixed"))
        .when(is_accepted).then(pl.lit("suppressed"))
        .otherwise(pl.lit("open"))
    )  # fmt: skip
    return (
        faults.with_columns(
            **{f"{dump}_{fact}": of(dump, fact) for dump in FAULT_DUMPS for fact in ("trace", "labels")},
            **{name: of(dump, "time") for name, dump in (times | {"clean_at": "clean", "passed_at": "passed"}).items()},
            **{fact: of("last", fact) for fact in ("case", "name", "stream", "build")},
            fixed_in=of("fixed", "first_run").cast(pl.String),
        )
        .join(spells.group_by("fault").agg("spells"), on="fault")
        .join(cases.select("test", "test_at", "test_margin", "since"), on="test")
        .with_columns(
            state=state,
            is_new=(state == "open") & (pl.col("found_in") >= pl.col("since")),
            is_newly_fixed=(state == "fixed") & (pl.max_horizontal("found_in", "fixed_in") >= pl.col("since")),
            is_in_newest_night=~is_later("test_", ""),
            reopened=pl.col("spells").list.len() - 1,
            expired_at=pl.when(~is_accepted).then(
                pl.col("expired").replace_strict(expiries, default=None, return_dtype=pl.Date)
            ),
            suppressed=reason_of(policy.suppressions, "suppressed"),
            entry=pl.coalesce("suppressed", "expired"),
        )
        .with_columns(pl.col(name).cast(dtype) for name, dtype in FAULTS.items())
        .sort("case", "stream", "fingerprint")
    )


def _loops(finding: dict[str, str]) -> str:
    from auditor.kinds.registry import KINDS

    kind = KINDS.get(finding["kind"])
    return " ".join(sorted(kind.loops_of(Evidence.of(evidence_document(finding))))) if kind else ""


def _with_entries(shown: pl.DataFrame, log: Log, policy: Policy) -> pl.DataFrame:
    """A suppression fits a fingerprint as its test last showed it."""
    if not policy.suppressions:
        return shown.with_columns(**dict.fromkeys(("entry", "expired"), pl.lit(None, pl.Int32)))
    last = shown.filter(hashed("test", "fingerprint").is_last_distinct()).select("test", *_TOLD)
    entries = last.select(
        "test",
        "fingerprint",
        entry=entries_for(log, last, "faults", policy),
        expired=entries_for(log, last, "faults", policy, expired=True),
    )
    return shown.join(entries, on=("test", "fingerprint"), how="left", maintain_order="left")


def _condensed(shown: pl.DataFrame, checks: pl.DataFrame) -> pl.DataFrame:
    """Where a group's one fault shows in build after build, the fold needs only the first and the last of them."""
    turns = checks.sort(*_RULE, "at").select("row", "rule", turn=pl.struct(*_RULE, "at").rle_id().cast(pl.Int64))
    rows = shown.join(turns, on=("row", "rule"), how="left", maintain_order="left")
    rows = rows.with_columns(pl.col("at", "margin").shift().name.prefix("last_"))
    is_same_group = pl.col("group") == pl.col("group").shift()
    is_odd = (is_same_group & (pl.col("fingerprint") != pl.col("fingerprint").shift())) | pl.col(
        "withdrawn_in"
    ).is_not_null()
    continues = is_same_group & ~is_odd.any().over("group") & (pl.col("turn").diff() == 1) & is_later("", "last_")
    continues &= pl.col("same") == pl.col("same").shift()
    rows = rows.with_columns(continues=continues.fill_null(False), found_in=pl.col("found_in").cast(pl.String))
    rows = rows.with_columns(stretch=(~pl.col("continues")).cum_sum()).with_columns(
        pl.col("found_in").min().over("stretch")
    )
    kept = rows.filter(~(pl.col("continues") & pl.col("continues").shift(-1, fill_value=False)))
    return kept.with_columns(weight=pl.col("index").diff().fill_null(1))


def _sightings(shown: pl.DataFrame, runs: Sequence[str], run: str) -> Iterable[Sighting]:
    def number(name: pl.Expr) -> pl.Expr:
        return name.cast(pl.String).cast(pl.Enum(runs)).to_physical()

    tensor = pl.col("tensor").cast(pl.String)
    columns = shown.with_columns(
        number(pl.col("first_run").fill_null(run)),
        number(pl.col("found_in").fill_null(run)),
        number(pl.col("withdrawn_in")),
        pl.col("severity").cast(pl.String).cast(pl.Enum(SEVERITIES)).to_physical(),
        tensor=pl.when(~tensor.str.contains(_GENERATED_TENSOR)).then(tensor),
        is_finished=has_finished(),
        passed=hashed(*_RULE),
    ).select(Sighting.__struct_fields__)
    for some in columns.iter_slices():
        yield from map(Sighting, *(column.to_list() for column in some))


def _indexed(checks: pl.DataFrame, dumps: pl.DataFrame, stated: pl.DataFrame) -> Checks:
    """`checks` has each dump with each of its test's rules that it finished."""
    run = "test", "recorded_run"
    is_whole = (pl.col("output").n_unique() >= pl.col("passed_with").max()) & ~pl.col("has_gap").any()
    whole = dumps.drop_nulls("passed_with").group_by(run).agg(is_whole=is_whole).filter("is_whole")
    checks = checks.filter(hashed("copy", "rule").is_last_distinct())
    keyed = [
        (checks, _ALIKE),
        (checks.drop_nulls("shapes"), _SAME),
        (checks.join(whole, on=run, how="semi"), hashed(*_RULE)),
    ]
    rows = pl.concat(some.select("at", "time", "margin", "row", key=key) for some, key in keyed).sort(
        "key", "at", "time"
    )
    keys = (
        rows["key"]
        .rle()
        .struct.unnest()
        .select("value", start=pl.col("len").cum_sum() - pl.col("len"), stop=pl.col("len").cum_sum())
    )
    return Checks(
        {key: (start, stop) for key, start, stop in keys.iter_rows()},
        rows["at"].to_list(),
        rows["margin"].to_list(),
        rows["row"].to_list(),
        {own[-1]: Check(*own) for own in stated.select(Check._fields).iter_rows()},
    )


def _life(fault: Fault, checks: Checks) -> dict[str, object]:
    """The columns `_LIFE`."""
    spell = fault.spells[-1]
    return {
        "told": fault.told.index,
        "first_index": fault.first.index,
        "last_indexes": [sighting.index for sighting in fault.last],
        "clean": fault.spells[0].passed,
        "first": fault.first.row,
        "passed": spell.passed,
        "opened": spell.opened,
        "fixed": spell.fixed,
        "openings": [one.opened for one in fault.spells],
        "fixes": [one.fixed for one in fault.spells],
        "landmarks": fault.landmarks,
        "fingerprints": list(fault.fingerprints),
        "found_in": fault.found_in,
        "suppressed": fault.accepted_by,
        "expired": fault.expired_by,
        "seen": fault.seen,
        "checked": max(fault.seen, checks.count_from(fault.told.alike, fault.first.at) + fault.unfinished),
        "is_withdrawn": fault.is_withdrawn,
    }

"""Two runs or two dumps, compared as if nothing else had ever been scanned."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from auditor.triage.diff import Diff
from auditor.triage.ledger.build import build
from auditor.triage.ledger.log import load
from auditor.triage.ledger.past import Past
from auditor.triage.ledger.readings import Reading, from_audit
from auditor.triage.policy import Policy
from auditor.triage.results import Results
from auditor.triage.store import Store, is_store

_FAULT = ["case", "first_fingerprint"]
_BEFORE, _AFTER = "1", "2"


class Comparison(Diff):
    """The baseline's dumps count as an earlier night's, and labels and sources play no part."""

    meanings = {  # noqa: RUF012
        "new": "not in the baseline",
        "unresolved": "in the baseline too",
        "not_rechecked": "no newer dump of its case, kernel and shapes finished the rule",
        "resolved": "the rule ran to the end on the same case and kernel, and found it no more",
        "suppressed": "accepted in the settings",
    }

    def __init__(self, baseline: Results, current: Results, in_order: bool) -> None:
        super().__init__(current)
        self.baseline = baseline
        policy = replace(Policy.of(current.manifest), max_age=None)
        before, after = (
            _without_labels(from_audit(results, policy.naming, run))
            for results, run in ((baseline, _BEFORE), (current, _AFTER))
        )
        if not (baseline.run and current.run) and _has_one_case(before) and _has_one_case(after):
            before = replace(before, dumps=before.dumps.with_columns(case=pl.lit(_cases(after)[0])))

        def ledger(reading: Reading, results: Results, past: Past) -> dict[str, pl.LazyFrame]:
            return build(results, reading, past, policy).tables

        before = _moved_before(before, after, policy.night, in_order)
        stood = ledger(before, baseline, Past())["faults"].filter(pl.col("state") != "fixed")
        self._tables = ledger(after, current, Past(loaded=[load(before)], results=[baseline]))
        faults = self._tables["faults"].join(
            stood.select(_FAULT).unique().with_columns(stood=True), on=_FAULT, how="left", maintain_order="left"
        )
        self._tables["faults"] = _with_states(faults).collect().lazy()
        self._tables["cases"] = ledger(after, current, Past())["cases"]

    def scan(self, table: str) -> pl.LazyFrame:
        return self._tables[table]


def compare(
    first: str, second: str | None, baseline: str | None, run: str | None, audit: Callable[[str], Results]
) -> Comparison:
    """The baseline is from the first place, and the run from the second if there is one. Dumps are audited."""

    def results_of(where: str, chosen: str | None) -> Results:
        return Store(where).run(chosen) if chosen or second is None or is_store(where) else audit(where)

    before, after = results_of(first, baseline), results_of(second or first, run)
    return Comparison(before, after, in_order=second is None and str(before.run) <= str(after.run))


def _with_states(faults: pl.LazyFrame) -> pl.LazyFrame:
    state, stood = pl.col("state"), pl.col("stood").is_not_null()
    is_shown = pl.col("last_run") == _AFTER
    told = (
        pl.when(state.is_in(["fixed", "withdrawn"])).then(pl.when(stood).then(pl.lit("resolved")))
        .when(state == "suppressed").then(state)
        .when(~stood).then(pl.lit("new"))
        .when(is_shown & pl.col("is_in_newest_night")).then(pl.lit("unresolved"))
        .otherwise(pl.lit("not_rechecked"))
    )  # fmt: skip
    return faults.with_columns(state=told).drop_nulls("state").drop("stood")


def _cases(reading: Reading) -> pl.Series:
    return reading.dumps.select("case").unique().head(2).collect(engine="streaming").to_series()


def _has_one_case(reading: Reading) -> bool:
    """Two dumps that are compared are of one test, whatever their folders are called."""
    return len(_cases(reading)) == 1


def _without_labels(reading: Reading) -> Reading:
    labels = dict.fromkeys(("scan_labels", "path_labels", "recorded_labels"), pl.lit("{}"))
    return replace(reading, dumps=reading.dumps.with_columns(**labels, ignores_source=True))


def _moved_before(before: Reading, after: Reading, night: int, in_order: bool) -> Reading:
    """Runs that are `in_order` in one store may share dumps. Any others have none in common."""

    def moment(reading: Reading, pick: Callable[[pl.Expr], pl.Expr]) -> int:
        return int(reading.dumps.select(pick(pl.col("dumped_at").dt.epoch("us"))).collect().item())

    overlap = 0 if in_order else max(0, moment(before, pl.Expr.max) - moment(after, pl.Expr.min))
    times = pl.col("dumped_at") if in_order else pl.col("dumped_at", "stamped_at")
    return replace(before, dumps=before.dumps.with_columns(times - pl.duration(microseconds=overlap + night)))

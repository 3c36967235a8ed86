"""What a ledger tells: the state of each fault, and of each case that wants attention."""

from collections.abc import Mapping
from functools import cached_property

import polars as pl

from auditor.core.findings import SEVERITIES
from auditor.store.manifest import DiffTotals
from auditor.triage.causes import TOLD_STATE, finding_examples
from auditor.triage.results import Results
from auditor.triage.streaming import COPIED_TEXT
from auditor.triage.verdicts import gate_exit_code

_STATE, _IS_ERROR = pl.col("state"), pl.col("severity") == "error"
_OF_FAULT = ("name", "case", "stream", "kernel", "kind", "source", "tensor", "suppressed", "first_fingerprint")
_TEST = "case", "stream"
_OF_LIFE = ("opened_at", "opened_labels", "passed_at", "passed_labels", "fixed_labels", "last_trace", "expired_at")


class Diff:
    """`faults` has those that stand and those that were just fixed. A new one has the state `new` here."""

    meanings: Mapping[str, str] = {
        "new": "open, and no later build has come since it was found",
        "open": "no later build has shown it fixed",
        "fixed": "a later build passed the rule",
        "suppressed": "accepted in the settings",
    }
    baseline: Results | None = None

    def __init__(self, current: Results) -> None:
        self.current = current

    def scan(self, table: str) -> pl.LazyFrame:
        """`faults`, `cases` or `examples`."""
        rows = self.current.scan(table)
        if table != "faults":
            return rows
        told = rows.filter(_STATE.is_in(["open", "suppressed"]) | pl.col("is_newly_fixed"))
        return told.with_columns(TOLD_STATE)

    @cached_property
    def faults(self) -> pl.DataFrame:
        return self.scan("faults").collect()

    def cases(self, state: str, top: int | None = None) -> pl.DataFrame:
        """Each with its newest dump, or the one that was not fully checked, and its number of `open_faults`."""
        cases = self.scan("cases").filter(state=state).select(*_TEST, "state", "name", "dumped_at", "reason")
        if top == 0 or not self.totals.get(state):
            cases = cases.clear()
        standing = self.scan("faults").filter(~_STATE.is_in(["fixed", "resolved", "suppressed"]))
        counts = standing.join(cases, on=_TEST, how="semi", nulls_equal=True).group_by(_TEST).agg(open_faults=pl.len())
        cases = cases.join(counts, on=_TEST, how="left", nulls_equal=True).with_columns(
            pl.col("open_faults").fill_null(0)
        )
        return (
            cases.sort("open_faults", *_TEST, descending=[True, False, False]).slice(0, top).collect(engine="streaming")
        )

    @cached_property
    def causes(self) -> pl.DataFrame:
        """The faults of each fingerprint and `state`, the worst first, with one finding as an example."""
        return self.with_examples(self.ranked)

    @cached_property
    def ranked(self) -> pl.DataFrame:
        """The same without the examples, which is much cheaper."""
        causes = _as_causes(self.scan("faults").with_row_index("row"), "fingerprint", "state")
        order = _STATE.cast(pl.Enum([*self.meanings])), pl.col("severity").cast(pl.Enum(SEVERITIES)), "cases", "traces"
        ranked = causes.collect(engine="streaming")
        return ranked.sort(*order, "occurrences", "row", descending=[False, False, True, True, True, False])

    def one_by_one(self, chosen: pl.Expr) -> pl.DataFrame:
        """Like `causes`, but with a row for each of these faults."""
        faults = self.scan("faults").with_row_index("row").filter(chosen).with_columns(own="row")
        return self.with_examples(_as_causes(faults, "fingerprint", "state", "own").sort("row").drop("own").collect())

    def with_examples(self, ranked: pl.DataFrame) -> pl.DataFrame:
        """Some rows of `ranked`, each with its first fault and a finding of that."""
        faults = self.scan("faults").with_row_index("row").filter(pl.col("row").is_in(ranked["row"].implode()))
        own = faults.select("row", *_OF_FAULT, *_OF_LIFE).with_columns(COPIED_TEXT).collect(engine="streaming")
        causes = ranked.join(own, on="row", maintain_order="left").drop("row")
        return finding_examples(causes, [self.current.scan("violations"), self.scan("examples")])

    @cached_property
    def totals(self) -> DiffTotals:
        each = self.scan("faults").group_by("state", "fingerprint").agg(faults=pl.len(), errors=_IS_ERROR.sum())
        states = each.group_by("state").agg(
            pl.col("faults", "errors").sum(), causes=pl.len(), error_causes=(pl.col("errors") > 0).sum()
        )
        counted = states.collect(engine="streaming")
        counts, errors, causes, error_causes = (
            dict(counted["state", column].iter_rows()) for column in ("faults", "errors", "causes", "error_causes")
        )
        cases = dict(self.scan("cases").group_by("state").len().collect(engine="streaming").iter_rows())
        totals: DiffTotals = {
            "exit_code": 0,
            "baseline": self.baseline.run if self.baseline else None,
            "counts": {state: counts.get(state, 0) for state in self.meanings},
            "causes": {state: causes.get(state, 0) for state in self.meanings},
            "new_error_causes": error_causes.get("new", 0),
            "new_errors": errors.get("new", 0),
            "open_errors": sum(errors.get(state, 0) for state in ("new", "open", "unresolved", "not_rechecked")),
            "errors_not_rechecked": errors.get("not_rechecked", 0),
            "unchecked": cases.get("unchecked", 0),
            "missing": cases.get("missing", 0),
        }
        return totals | {"exit_code": gate_exit_code("new", totals)}

    @property
    def exit_code(self) -> int:
        return self.totals["exit_code"]

    def open_per_night(self, nights: int = 60) -> pl.DataFrame:
        """For each of the last days in UTC, the faults of each severity that were open at its end.

        Faults that are suppressed today are left out of every night.
        """
        faults = self.current.scan("faults").filter(pl.col("suppressed").is_null(), _STATE != "withdrawn")
        spells = faults.select("severity", "spells").explode("spells").unnest("spells")
        turns = pl.concat(
            spells.select("severity", night=pl.col(moment).dt.date()).drop_nulls().with_columns(change=change)
            for moment, change in (("opened_at", 1), ("fixed_at", -1))
        )
        change = pl.col("change")
        changes = turns.group_by("night").agg(
            (change * (pl.col("severity") == severity)).sum().alias(severity) for severity in SEVERITIES
        )
        levels = changes.collect(engine="streaming").sort("night").with_columns(pl.col(SEVERITIES).cum_sum())
        days = pl.concat(
            self.current.scan(table).select(pl.col("dumped_at").dt.date()) for table in ("dumps", "earlier_dumps")
        )
        first = pl.max_horizontal(pl.col("dumped_at").min(), pl.col("dumped_at").max() - pl.duration(days=nights - 1))
        calendar = (
            days.unique().collect(engine="streaming").select(night=pl.date_range(first, pl.col("dumped_at").max()))
        )
        return calendar.join_asof(levels, on="night").with_columns(pl.col(SEVERITIES).fill_null(0).cast(pl.Int64))


def _as_causes(faults: pl.LazyFrame, *keys: str) -> pl.LazyFrame:
    return faults.group_by(keys).agg(
        pl.col("row", "first_seen").min(),
        pl.col("rule", "severity").first(),
        pl.col("last_seen", "fixed_at").max(),
        pl.col("traces", "findings", "occurrences", "reopened", "seen", "checked").sum(),
        pl.col("is_in_newest_night").any(),
        cases=pl.len(),
    )

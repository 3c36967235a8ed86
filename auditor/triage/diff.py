"""What became of each cause between two runs. A fingerprint includes its kernel, and no path or hash."""

from functools import cached_property
from typing import Any

import polars as pl

from auditor.core.findings import SEVERITIES
from auditor.errors import AuditorError
from auditor.triage.causes import IS_LIVE, numbered, ranked_causes, with_examples
from auditor.triage.generations import Generations
from auditor.triage.results import Results
from auditor.triage.store import Store
from auditor.triage.verdicts import exit_code

STATES = ("new", "unresolved", "not_rechecked", "resolved", "suppressed", "superseded")
_CHECK = "trace", "rule"
_ALIKE = "case", "kernel", "rule"


def are_comparable(baseline: Results, current: Results) -> bool:
    return bool(baseline.manifest.get("fingerprint_version") == current.manifest.get("fingerprint_version"))


class Diff:
    """Without a baseline every cause is new."""

    def __init__(self, baseline: Results | None, current: Results) -> None:
        if baseline and not are_comparable(baseline, current):
            raise AuditorError(
                f"runs {baseline.run} and {current.run} have different fingerprint versions and cannot be compared; "
                "scan the older corpus again with this version"
            )
        self.baseline, self.current = baseline, current
        self._generations = Generations(current)

    @classmethod
    def if_comparable(cls, baseline: Results | None, current: Results) -> "Diff":
        return cls(baseline if baseline and are_comparable(baseline, current) else None, current)

    @cached_property
    def causes(self) -> pl.DataFrame:
        """Each cause with its `state`, ranked within it. One that `is_gone` is described by the baseline."""
        return self.with_examples(self.ranked)

    @cached_property
    def ranked(self) -> pl.DataFrame:
        """The same without an example of each, which is much cheaper."""
        standing, stale = _standing(self.current, self._generations), self._generations.stale
        is_stale = pl.col("trace").is_in(stale.implode()) if len(stale) else pl.lit(False)
        fresh = {"fresh_row": pl.col("row").filter(~is_stale).min()} if len(stale) else {}
        live = ranked_causes(standing.filter(IS_LIVE), **fresh)
        live = live if fresh else live.with_columns(fresh_row="row")
        suppressed = ranked_causes(standing.filter(~IS_LIVE))

        known, gone = self._earlier(pl.concat([live["fingerprint"], suppressed["fingerprint"]]))
        state = (
            pl.when(~pl.col("fingerprint").is_in(known.implode())).then(pl.lit("new"))
            .when(pl.col("fresh_row").is_null()).then(pl.lit("not_rechecked"))
            .otherwise(pl.lit("unresolved"))
        )  # fmt: skip
        parts = [
            live.with_columns(row=pl.coalesce("fresh_row", "row"), state=state).drop("fresh_row"),
            suppressed.with_columns(state=pl.lit("suppressed")),
            *gone,
        ]
        if len(cleared := self._generations.cleared):
            outdated = ranked_causes(numbered(self.current).join(cleared.lazy(), on=_CHECK, how="semi"))
            parts.append(outdated.with_columns(state=pl.lit("superseded")))
        causes = pl.concat([part.select(pl.exclude("is_gone"), is_gone="is_gone" in part) for part in parts])
        causes = causes.unique("fingerprint", keep="first", maintain_order=True)
        order = pl.col("state").cast(pl.Enum(STATES)), pl.col("severity").cast(pl.Enum(SEVERITIES))
        return causes.sort(order, maintain_order=True)

    def with_examples(self, ranked: pl.DataFrame) -> pl.DataFrame:
        """Some rows of `ranked`, each with one finding from the run that has it."""
        ranked = ranked.with_row_index("rank")
        parts = [with_examples(self.current, ranked.filter(~pl.col("is_gone")))]
        if self.baseline and ranked["is_gone"].any():
            parts.append(with_examples(self.baseline, ranked.filter("is_gone")))
        return pl.concat(parts).sort("rank").drop("rank")

    @property
    def totals(self) -> dict[str, Any]:
        """`unchecked` counts only the newest traces, and `superseded_traces` the others."""
        newest = self._generations.traces.filter("is_newest")
        counts = dict(self.ranked["state"].value_counts().iter_rows())
        errors = self.ranked.filter(severity="error")["state"]
        new_errors, unchecked = int((errors == "new").sum()), newest["reason"].count()
        return {
            "baseline": self.baseline.run if self.baseline else None,
            "exit_code": exit_code(
                has_failed=new_errors > 0, is_unchecked=unchecked > 0 or (errors == "not_rechecked").any()
            ),
            "counts": {state: counts.get(state, 0) for state in STATES},
            "new_errors": new_errors,
            "unchecked": unchecked,
            "superseded_traces": len(self._generations.traces) - len(newest),
        }

    @property
    def exit_code(self) -> int:
        return int(self.totals["exit_code"])

    def _earlier(self, present: pl.Series) -> tuple[pl.Series, list[pl.DataFrame]]:
        """The baseline's fingerprints, and its causes that are no longer present, if there are any."""
        if self.baseline is None:
            return present.clear(), []
        generations = Generations(self.baseline)
        standing = _standing(self.baseline, generations)
        known = standing.select("fingerprint").unique().collect().to_series()
        absent = known.filter(~known.is_in(present.implode()))
        if absent.is_empty():
            return known, []
        columns = "row", "fingerprint", "severity", "occurrences", "trace", "source", *_ALIKE
        rows = standing.filter(pl.col("fingerprint").is_in(absent.implode())).select(columns).collect()
        rechecked = self._generations.rechecked(generations, rows["trace"].unique()).with_columns(is_rechecked=True)
        rows = rows.join(rechecked, on=_CHECK, how="left").with_columns(has_line=pl.col("source").is_not_null())
        # A fault gets another fingerprint when the file that gives its source line comes or goes.
        # So an old finding with a line is paired with new ones that have none, and the reverse.
        is_new = pl.col("fingerprint").is_in(present.filter(~present.is_in(known.implode())).implode())
        renamed = numbered(self.current).filter(is_new).select(*_ALIKE, has_line=pl.col("source").is_null()).unique()
        marked = rows.lazy().join(
            renamed.with_columns(is_renamed=True), on=(*_ALIKE, "has_line"), how="left", nulls_equal=True
        )
        is_open = pl.col("is_rechecked").is_null() | pl.col("is_renamed").is_not_null()
        gone = ranked_causes(marked, open_row=pl.col("row").filter(is_open).min())
        state = pl.when(pl.col("open_row").is_null()).then(pl.lit("resolved")).otherwise(pl.lit("not_rechecked"))
        gone = gone.with_columns(row=pl.coalesce("open_row", "row"), state=state, is_gone=True)
        return known, [gone.drop("open_row")]


def compare_stores(first: str, second: str | None, baseline: str | None, run: str | None) -> Diff:
    """The baseline is from the first store, and the run from the second if there is one."""
    store = Store(first)
    current = (Store(second) if second else store).run(run)
    return Diff(store.run(baseline) if baseline or second else store.before(run), current)


def _standing(results: Results, generations: Generations) -> pl.LazyFrame:
    """The findings that no newer trace of their case has put out of date."""
    findings, cleared = numbered(results), generations.cleared
    return findings.join(cleared.lazy(), on=_CHECK, how="anti") if len(cleared) else findings

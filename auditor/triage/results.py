"""The results of one run or one check."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property

import polars as pl

from auditor.core.findings import SEVERITIES, VERDICTS
from auditor.store.manifest import Manifest, Totals
from auditor.store.schema import LEDGER_TABLES
from auditor.triage.verdicts import failing_severities, run_exit_code


class Results:
    """The tables are read when first used. `manifest` is the run's record, or a check's like."""

    def __init__(self, scan: Callable[[str], pl.LazyFrame], manifest: Manifest) -> None:
        self.scan = scan
        self.manifest = manifest

    @property
    def run(self) -> str | None:
        return self.manifest.get("run")

    @cached_property
    def traces(self) -> pl.DataFrame:
        return self.scan("traces").collect()

    @cached_property
    def violations(self) -> pl.DataFrame:
        return self.scan("violations").collect()

    @cached_property
    def faults(self) -> pl.DataFrame:
        return self.scan("faults").collect()

    @cached_property
    def dumps(self) -> pl.DataFrame:
        return self.scan("dumps").collect()

    @cached_property
    def tests(self) -> pl.DataFrame:
        return self.scan("tests").collect()

    @property
    def unchecked(self) -> pl.LazyFrame:
        """The traces with a gap that no suppression accepts."""
        traces = self.scan("traces")
        if self.manifest["totals"]["accepted_gaps"]:
            marked = pl.concat([traces, self.scan("dumps").select("accepted")], how="horizontal")
            traces = marked.filter(pl.col("accepted").is_null()).drop("accepted")
        return traces.filter(pl.col("reason").is_not_null())

    @property
    def failing_severities(self) -> tuple[str, ...]:
        return failing_severities(self.manifest["settings"]["fail_on"])

    @property
    def exit_code(self) -> int:
        return run_exit_code(self.manifest)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {verdict}" for verdict, count in self.manifest["totals"]["verdicts"].items())
        return f"<Results {self.run or 'of a check'}: {counts}>"


def with_ledger(
    results: Results, earlier: Sequence[str] = (), open_run: Callable[[str], Results] | None = None
) -> Results:
    """For results that have none. It is made from the `earlier` runs when one of its tables is read."""

    @cache
    def tables() -> dict[str, pl.LazyFrame]:
        from auditor.triage.ledger.build import advance

        return {name: rows.collect().lazy() for name, rows in advance(results, earlier, open_run).tables.items()}

    return Results(lambda table: tables()[table] if table in LEDGER_TABLES else results.scan(table), results.manifest)


def totals(traces: pl.LazyFrame, violations: pl.LazyFrame, accepted_gaps: int) -> Totals:
    sizes, is_live = ("tasks", "sequences", "bytes"), pl.col("suppressed").is_null()
    of_traces = traces.select(
        *((pl.col("verdict") == verdict).sum().alias(verdict) for verdict in VERDICTS),
        pl.col(sizes).sum(),
        traces=pl.len(),
        gaps=pl.col("reason").count(),
    )
    of_findings = violations.select(
        *((is_live & (pl.col("severity") == severity)).sum().alias(severity) for severity in SEVERITIES),
        suppressed=(~is_live).sum(),
    )
    counted, found = (rows.collect(engine="streaming").row(0, named=True) for rows in (of_traces, of_findings))
    return {
        "traces": counted["traces"],
        "verdicts": {verdict: counted[verdict] for verdict in VERDICTS},
        "unchecked": counted["gaps"] - accepted_gaps,
        "accepted_gaps": accepted_gaps,
        "findings": {severity: found[severity] for severity in SEVERITIES},
        "suppressed": found["suppressed"],
        "tasks": counted["tasks"],
        "sequences": counted["sequences"],
        "bytes": counted["bytes"],
    }

"""The results of one run or one check."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import polars as pl

from auditor.core.findings import SEVERITIES, VERDICTS
from auditor.triage.verdicts import exit_code


class Results:
    """`traces` and `violations` are read when first used. `manifest` is the run's record, or a check's like."""

    def __init__(self, scan: Callable[[str], pl.LazyFrame], manifest: dict[str, Any]) -> None:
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

    @property
    def failing_severities(self) -> tuple[str, ...]:
        fail_on = self.manifest["settings"]["fail_on"]
        fail_on = "error" if fail_on == "new" else fail_on
        return SEVERITIES[: SEVERITIES.index(fail_on) + 1] if fail_on in SEVERITIES else ()

    @property
    def exit_code(self) -> int:
        if "diff" in self.manifest:
            return int(self.manifest["diff"]["exit_code"])
        totals = self.manifest["totals"]
        has_failed = any(totals["findings"][severity] for severity in self.failing_severities)
        return exit_code(has_failed=has_failed, is_unchecked=totals["unchecked"] > 0)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {verdict}" for verdict, count in self.manifest["totals"]["verdicts"].items())
        return f"<Results {self.run or 'of a check'}: {counts}>"


def totals(traces: pl.DataFrame, severities: pl.DataFrame) -> dict[str, Any]:
    """`severities` has the `severity` and `suppressed` columns of the violations."""
    verdicts = dict(traces["verdict"].value_counts().iter_rows())
    findings = dict(severities.filter(pl.col("suppressed").is_null())["severity"].value_counts().iter_rows())
    return {
        "traces": len(traces),
        "verdicts": {verdict: verdicts.get(verdict, 0) for verdict in VERDICTS},
        "unchecked": traces["reason"].count(),
        "findings": {severity: findings.get(severity, 0) for severity in SEVERITIES},
        "suppressed": severities["suppressed"].count(),
        **{name: traces[name].sum() for name in ("tasks", "sequences", "bytes")},
    }

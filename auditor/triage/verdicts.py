"""The one place that decides a trace's verdict and a command's exit code."""

import polars as pl

from auditor.core.findings import SEVERITIES
from auditor.store.manifest import DiffTotals, Manifest
from auditor.triage.streaming import in_portions

# The levels of `fail_on` that go by the ledger, and not by the run's own findings.
GATES = ("open", "new")
_COUNTS = {f"{severity}s": (pl.col("severity") == severity).sum() for severity in ("error", "warning")}


def verdict(is_unreadable: pl.Expr) -> pl.Expr:
    """Of rows with `errors` and a `reason`. An error decides, even if something went unchecked."""
    return (
        pl.when(pl.col("errors") > 0).then(pl.lit("violations"))
        .when(is_unreadable).then(pl.lit("unreadable"))
        .when(pl.col("reason").is_not_null()).then(pl.lit("incomplete"))
        .otherwise(pl.lit("clean"))
    )  # fmt: skip


def recounted(traces: pl.LazyFrame, violations: pl.LazyFrame) -> pl.LazyFrame:
    """The traces with the counts and verdicts that their unsuppressed findings give."""
    address = pl.struct("trace", "kind").hash().alias("address")
    live = (
        violations.filter(pl.col("suppressed").is_null()).group_by(address).agg(**_COUNTS).collect(engine="streaming")
    )

    def portion(offset: int, length: int) -> pl.LazyFrame:
        some = traces.slice(offset, length).drop(*_COUNTS).with_columns(address)
        return some.join(live.lazy(), on="address", how="left", maintain_order="left")

    counted = in_portions(traces.select(pl.len()).collect().item(), portion)
    counted = counted.with_columns(pl.col(*_COUNTS).fill_null(0).cast(pl.Int64))
    return counted.with_columns(verdict=verdict(pl.col("verdict") == "unreadable")).select(*traces.collect_schema())


def exit_code(*, has_failed: bool, is_unchecked: bool) -> int:
    """A fault that is known outranks one that may be hidden."""
    return 1 if has_failed else 3 if is_unchecked else 0


def failing_severities(fail_on: str) -> tuple[str, ...]:
    severity = "error" if fail_on in GATES else fail_on
    return SEVERITIES[: SEVERITIES.index(severity) + 1] if severity in SEVERITIES else ()


def fails_gate(gate: str) -> pl.Expr:
    """Of faults whose `state` tells the new ones from the other open ones."""
    return pl.col("state").is_in(["new", "open"] if gate == "open" else ["new"]) & (pl.col("severity") == "error")


def gate_exit_code(gate: str, totals: DiffTotals) -> int:
    """From the totals of a diff. Two runs that are compared may also leave errors `not_rechecked`."""
    doubts = totals["unchecked"] + totals["missing"] + totals["errors_not_rechecked"]
    return exit_code(has_failed=totals["new_errors" if gate == "new" else "open_errors"] > 0, is_unchecked=doubts > 0)


def run_exit_code(manifest: Manifest) -> int:
    fail_on, totals = manifest["settings"]["fail_on"], manifest["totals"]
    if fail_on == "new":
        return manifest["diff"]["exit_code"]
    if fail_on == "open":
        return gate_exit_code(fail_on, manifest["diff"])
    has_failed = any(totals["findings"][severity] for severity in failing_severities(fail_on))
    return exit_code(has_failed=has_failed, is_unchecked=totals["unchecked"] > 0)

"""Findings grouped by fingerprint. Only the few rows that are shown have their long columns read."""

from typing import Any

import polars as pl

from auditor.core.findings import SEVERITIES
from auditor.store.evidence import evidence_document
from auditor.triage.results import Results

IS_LIVE = pl.col("suppressed").is_null()
_EXAMPLE = (
    *("name", "case", "launch", "seq", "tasks", "kernel", "kind"),
    *("source", "tensor", "function", "message", "suppressed", "evidence"),
)


def numbered(results: Results) -> pl.LazyFrame:
    """The violations, each with its `row`."""
    return results.scan("violations").with_row_index("row")


def failing(results: Results) -> pl.LazyFrame:
    """The `numbered` findings that other tools are told have failed: errors, even where no severity fails the run."""
    return numbered(results).filter(IS_LIVE, pl.col("severity").is_in(results.failing_severities or ("error",)))


def ranked_causes(findings: pl.LazyFrame, **more: pl.Expr) -> pl.DataFrame:
    """One row per fingerprint of some `numbered` findings, the worst first. `row` is that of its first finding."""
    causes = findings.group_by("fingerprint").agg(
        pl.col("row").min(),
        pl.col("rule", "severity").first(),
        traces=pl.col("trace").hash().n_unique(),  # long URLs are slow to compare
        findings=pl.len(),
        occurrences=pl.col("occurrences").sum(),
        **more,
    )
    rank = pl.col("severity").cast(pl.Enum(SEVERITIES))
    return causes.sort(rank, "traces", "occurrences", "row", descending=[False, True, True, False]).collect()


def with_examples(results: Results, causes: pl.DataFrame) -> pl.DataFrame:
    """Each cause with the finding at its `row`."""
    rows = causes["row"].to_list()
    first, end = min(rows, default=0), max(rows, default=-1) + 1
    examples = numbered(results).slice(first, end - first).filter(pl.col("row").is_in(causes["row"].implode()))
    return causes.join(examples.select("row", *_EXAMPLE).collect(), on="row", maintain_order="left").drop("row")


def with_parsed_evidence(rows: pl.DataFrame) -> list[dict[str, Any]]:
    return [row | {"evidence": evidence_document(row)} for row in rows.iter_rows(named=True)]

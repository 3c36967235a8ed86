"""A run boiled down to its verdicts, its causes and what went unchecked."""

import json
from typing import Any

import polars as pl

from auditor.findings import SEVERITIES
from auditor.store.results import Results

_EXAMPLE = ("name", "launch", "seq", "tasks", "kernel", "kind", "source", "tensor", "function", "message", "evidence")


def summarise(results: Results, top: int | None) -> dict[str, Any]:
    """`top` bounds the lists, and the counts beside them say how long they really are."""
    manifest, traces = results.manifest, results.traces
    causes = ranked_causes(results.scan("violations"))
    unchecked = traces.filter(pl.col("reason").is_not_null()).select("name", "verdict", "reason")
    return {
        "run": results.run,
        "exit_code": results.exit_code,
        **manifest["totals"],
        "audited": manifest.get("audited", len(traces)),
        "seconds": manifest["seconds"],
        "cause_count": len(causes),
        "causes": with_parsed_evidence(with_examples(results.scan("violations"), causes[:top])),
        "unchecked_traces": unchecked[:top].to_dicts(),
        "not_applicable": _not_applicable(traces, manifest["rules"]),
        "kinds": dict(sorted(traces["kind"].drop_nulls().value_counts().iter_rows())),
    }


def ranked_causes(violations: pl.LazyFrame) -> pl.DataFrame:
    """One row per fingerprint, the worst first. `row` is the index of its first finding."""
    causes = (
        violations.with_row_index("row")
        .filter(pl.col("suppressed").is_null())
        .group_by("fingerprint")
        .agg(
            pl.col("row").min(),
            pl.col("rule", "severity").first(),
            traces=pl.col("trace").n_unique(),
            findings=pl.len(),
            occurrences=pl.col("occurrences").sum(),
        )
    )
    rank = pl.col("severity").cast(pl.Enum(SEVERITIES))
    return causes.sort(rank, "traces", "occurrences", "row", descending=[False, True, True, False]).collect()


def with_examples(violations: pl.LazyFrame, causes: pl.DataFrame) -> pl.DataFrame:
    examples = violations.with_row_index("row").filter(pl.col("row").is_in(causes["row"].implode()))
    return causes.join(examples.select("row", *_EXAMPLE).collect(), on="row", maintain_order="left").drop("row")


def with_parsed_evidence(rows: pl.DataFrame) -> list[dict[str, Any]]:
    return [row | {"evidence": json.loads(row["evidence"])} for row in rows.iter_rows(named=True)]


def _not_applicable(traces: pl.DataFrame, rules: dict[str, list[str]]) -> dict[str, int]:
    """For each rule, the undamaged runtime traces whose writer gave it no input."""
    whole = traces.filter(pl.col("reason").is_null(), kind="runtime")
    ran = dict(whole["rules_run"].explode().value_counts().iter_rows())
    return {rule: len(whole) - ran.get(rule, 0) for rule in rules.get("runtime", ()) if ran.get(rule, 0) < len(whole)}

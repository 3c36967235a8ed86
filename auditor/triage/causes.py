"""Findings grouped by fingerprint. Only the few rows that are shown have their long columns read."""

import json
from collections.abc import Sequence
from typing import Any

import polars as pl

from auditor.core.findings import SEVERITIES
from auditor.store.migration import evidence_document
from auditor.triage.results import Results
from auditor.triage.streaming import COPIED_TEXT
from auditor.triage.verdicts import GATES, fails_gate

IS_LIVE = pl.col("suppressed").is_null()
# Reports set the new faults apart from the other open ones.
TOLD_STATE = pl.when("is_new").then(pl.lit("new")).otherwise("state").alias("state")
_EXAMPLE = (
    *("name", "case", "launch", "seq", "tasks", "kernel", "kind"),
    *("source", "tensor", "function", "message", "suppressed", "evidence"),
)


def numbered(results: Results) -> pl.LazyFrame:
    """The violations, each with its `row`."""
    return results.scan("violations").with_row_index("row")


def failing(results: Results) -> pl.LazyFrame:
    """The `numbered` findings that other tools are told have failed: errors, even where no severity fails the run."""
    findings = numbered(results).filter(IS_LIVE, pl.col("severity").is_in(results.failing_severities or ("error",)))
    if (gate := results.manifest["settings"]["fail_on"]) not in GATES:
        return findings
    faults = results.scan("faults").with_columns(TOLD_STATE).filter(fails_gate(gate))
    standing = faults.select("case", fingerprint="fingerprints").explode("fingerprint")
    return findings.join(standing, on=("case", "fingerprint"), how="semi", maintain_order="left")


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
    return causes.sort(rank, "traces", "occurrences", "row", descending=[False, True, True, False]).collect(
        engine="streaming"
    )


def with_consequences(causes: pl.DataFrame, findings: pl.LazyFrame) -> pl.DataFrame:
    """Of `ranked_causes`, those that follow from no other, each with a list of its `consequences`.

    A fingerprint is a consequence only if all its findings follow from one that is among the causes.
    """
    follows = pl.col("evidence").str.extract(r'"follows": ?"([0-9a-f]{16})"').fill_null("")
    stated = (findings if len(causes) > 1 else findings.clear()).select("fingerprint", follows=follows).unique()
    links = stated.collect(engine="streaming").unique("fingerprint", keep="none")
    links = links.filter(pl.col("follows").is_in(causes["fingerprint"].implode()))
    links = links.filter(~pl.col("follows").is_in(links["fingerprint"].implode()))
    lists = (
        causes.join(links, on="fingerprint", maintain_order="left")
        .group_by("follows")
        .agg(consequences=pl.struct("fingerprint", "rule", "severity"))
    )
    own = causes.join(links, on="fingerprint", how="anti", maintain_order="left")
    own = own.join(lists, left_on="fingerprint", right_on="follows", how="left", maintain_order="left")
    return own.with_columns(pl.col("consequences").fill_null([]))


def with_examples(results: Results, causes: pl.DataFrame) -> pl.DataFrame:
    """Each cause with the finding at its `row`."""
    return _with_findings(causes, numbered(results), _EXAMPLE)


def with_parsed_evidence(rows: pl.DataFrame) -> list[dict[str, Any]]:
    """Ready for JSON."""
    return [row | {"evidence": evidence_document(row)} for row in records(rows)]


def records(rows: pl.DataFrame) -> list[dict[str, Any]]:
    """With times as text and labels as objects."""
    as_text = {name: _with_text_for_times(pl.col(name), dtype) for name, dtype in rows.schema.items()}
    labels = [name for name in rows.columns if name.endswith("labels")]
    return [
        row | {name: row[name] and json.loads(row[name]) for name in labels}
        for row in rows.select(**as_text).to_dicts()
    ]


def _with_text_for_times(column: pl.Expr, dtype: object) -> pl.Expr:
    if isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct):
        return column.list.eval(
            pl.struct(
                _with_text_for_times(pl.element().struct.field(one.name), one.dtype) for one in dtype.inner.fields
            )
        )
    return column.dt.to_string("%Y-%m-%dT%H:%M:%SZ") if isinstance(dtype, pl.Datetime) else column


def finding_examples(causes: pl.DataFrame, tables: Sequence[pl.LazyFrame]) -> pl.DataFrame:
    """Each cause with a finding from the first table that has its `fingerprint`, if possible of its `last_trace`."""
    told = [name for name in _EXAMPLE if name not in causes.columns]
    wanted, found = causes.select("fingerprint", trace="last_trace").with_row_index("cause"), []
    for table in tables:
        findings = table.with_row_index("row")
        alike = findings.filter(pl.col("fingerprint").is_in(wanted["fingerprint"].implode()))
        own = alike.join(wanted.lazy(), on=("fingerprint", "trace")).group_by("cause").agg(pl.col("row").min())
        other = alike.group_by("fingerprint").agg(pl.col("row").max()).join(wanted.lazy(), on="fingerprint")
        rows = pl.concat(pl.collect_all([own, other.select("cause", "row")], engine="streaming"))
        found.append(_with_findings(rows.unique("cause", keep="first"), findings, told))
        if (wanted := wanted.join(rows, on="cause", how="anti")).is_empty():
            break
    examples = causes.with_row_index("cause").join(pl.concat(found), on="cause", how="left", maintain_order="left")
    return examples.drop("cause").with_columns(pl.col("message").fill_null("The store has lost this finding."))


def _with_findings(causes: pl.DataFrame, findings: pl.LazyFrame, columns: Sequence[str]) -> pl.DataFrame:
    rows = causes["row"].to_list()
    first, end = min(rows, default=0), max(rows, default=-1) + 1
    examples = findings.slice(first, end - first).filter(pl.col("row").is_in(causes["row"].implode()))
    return causes.join(
        examples.select("row", *columns).with_columns(COPIED_TEXT).collect(engine="streaming"),
        on="row",
        maintain_order="left",
    ).drop("row")

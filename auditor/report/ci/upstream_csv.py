"""The layout of `dep_check_report.csv`, for scripts written against PyPTO's own dependency checker."""

import csv
from pathlib import Path

import polars as pl

from auditor.core.wording import spreadsheet_cell
from auditor.kinds.registry import RULES
from auditor.triage.causes import failing
from auditor.triage.results import Results


def issues(results: Results) -> pl.DataFrame:
    """The findings that fail the check. As upstream counts them, each cell of a conflict is an issue."""
    is_corpus = len(results.traces) > 1
    findings = failing(results).collect()
    categories = {name: RULES[name].category for name in findings["rule"].unique() if name in RULES}
    rows = findings.select(
        category=pl.col("rule").replace_strict(categories, default="Other", return_dtype=pl.String),
        rule="rule_" + pl.col("rule").str.replace_all("-", "_"),
        slot="slot",
        tensor="tensor",
        func="function",
        cell="cells",
        message=pl.col("name") + ": " + pl.col("message") if is_corpus else "message",
    )
    return rows.explode("cell")


def write_report(rows: pl.DataFrame, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(rows.columns)
        writer.writerows(
            [spreadsheet_cell(value) if isinstance(value, str) else value for value in row] for row in rows.iter_rows()
        )

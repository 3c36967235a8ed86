"""The rows of a query as a table, as CSV or for JSON."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from auditor.core.wording import more_lines, printable, spreadsheet_cell, table_lines


def records(rows: pl.DataFrame) -> list[dict[str, Any]]:
    """With dates as text, and null for a number that JSON lacks."""
    plain = pl.col(pl.Binary).bin.encode("hex"), pl.selectors.decimal().cast(pl.Float64)
    return json.loads(rows.with_columns(plain).write_json())


def csv_lines(rows: pl.DataFrame) -> Iterator[str]:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    for row in (rows.columns, *(record.values() for record in records(rows))):
        writer.writerow(spreadsheet_cell(value) if isinstance(value, str) else _text(value) for value in row)
    yield buffer.getvalue().removesuffix("\n")


def row_lines(rows: pl.DataFrame, total: int) -> Iterator[str]:
    cells = [list(map(_text, row)) for row in (rows.columns, *(record.values() for record in records(rows)))]
    numbers = [at for at, dtype in enumerate(rows.dtypes) if dtype.is_numeric()]
    yield from table_lines(cells, rule_gap="  ", right=numbers)
    yield from more_lines(total - len(rows), "row")


def _text(value: object) -> str:
    return printable(
        "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    )

from typing import Annotated, Literal

import typer

from auditor.errors import AuditorError
from jobs.options import AsJson, Run, StoreArgument, print_json, print_lines


def query(
    store: StoreArgument,
    sql: Annotated[str, typer.Argument(metavar="SQL", help="A SELECT over traces and violations.", show_default=False)],
    run: Run = None,
    all_runs: Annotated[bool, typer.Option("--all-runs", help="Query all runs; `run` tells them apart.")] = False,
    output: Annotated[
        Literal["table", "csv", "json"], typer.Option("--format", help="How to print the rows.")
    ] = "table",
    top: Annotated[int, typer.Option(min=0, metavar="N", help="Show this many rows of a table. 0 shows all.")] = 100,
    as_json: AsJson = False,
) -> None:
    """Run polars SQL over the tables of the last run, or of all runs. It cannot change the store."""
    from auditor.report.terminal.rows import csv_lines, records, table_lines
    from auditor.store.reader import Store

    if run and all_runs:
        raise AuditorError("give --run or --all-runs, not both")
    opened = Store(store)
    rows = opened.query(sql, None if all_runs else [run or opened.runs[-1]])
    if as_json or output == "json":
        print_json(records(rows))
    else:
        print_lines(csv_lines(rows) if output == "csv" else table_lines(rows, top or None))

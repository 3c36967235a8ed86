from typing import Annotated, Literal

import typer

from auditor import api
from auditor.jobs.options import AsJson, Run, StoreArgument, show


def query(
    store: StoreArgument,
    sql: Annotated[
        str,
        typer.Argument(
            metavar="SQL", help="A SELECT over traces, violations, faults, dumps, tests and runs.", show_default=False
        ),
    ],
    run: Run = None,
    all_runs: Annotated[bool, typer.Option("--all-runs", help="Query all runs; `run` tells them apart.")] = False,
    output: Annotated[
        Literal["table", "csv", "json"], typer.Option("--format", help="How to print the rows.")
    ] = "table",
    top: Annotated[int, typer.Option(min=0, metavar="N", help="Show this many rows of a table. 0 shows all.")] = 100,
    as_json: AsJson = False,
) -> None:
    """Run polars SQL over the tables of the last run, or of all runs. It cannot change the store."""
    if run and all_runs:
        raise api.AuditorError("give --run or --all-runs, not both")
    opened = api.open_store(store)
    is_table = output == "table" and not as_json
    rows, total = opened.first_rows(
        sql, None if all_runs else [run or opened.runs[-1]], top if is_table and top else None
    )
    show(api.views.rows(rows, total, as_csv=output == "csv"), as_json or output == "json")

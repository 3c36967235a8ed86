from typing import TYPE_CHECKING

import typer

from jobs.options import AsJson, Run, StoreArgument, Top, print_json, print_lines

if TYPE_CHECKING:
    from auditor.store.results import Results


def summary(
    store: StoreArgument,
    run: Run = None,
    top: Top = 10,
    as_json: AsJson = False,
) -> None:
    """Show a run's verdicts and top causes. Exits as that run's scan did."""
    from auditor.store.reader import Store

    results = Store(store).run(run)
    print_summary(results, store, top, as_json)
    raise typer.Exit(results.exit_code)


def print_summary(results: "Results", store: str, top: int, as_json: bool) -> None:
    from auditor.io.storage import redact
    from auditor.report.summary import summarise
    from auditor.report.terminal.findings import run_lines

    document = summarise(results, top or None)
    if as_json:
        print_json(document)
    else:
        print_lines(run_lines(document, redact(store)))

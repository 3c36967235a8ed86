"""The commands, as Typer parses them."""

from typing import Annotated

import typer

import auditor
from auditor.jobs.check import check
from auditor.jobs.diff import diff
from auditor.jobs.explain import explain
from auditor.jobs.extract import extract
from auditor.jobs.history import history
from auditor.jobs.plan import plan
from auditor.jobs.prune import prune
from auditor.jobs.query import query
from auditor.jobs.report import report
from auditor.jobs.rules import rules
from auditor.jobs.run import run
from auditor.jobs.scan import scan
from auditor.jobs.summary import summary

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
# All that follows the first word of the command is its own, even without `--`.
app.command(context_settings={"allow_interspersed_args": False})(run)
for command in (scan, check, summary, diff, history, explain, extract, query, report, prune, plan, rules):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"auditor {auditor.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Audit corpora of PyPTO task-graph dumps for races, lost edges and hangs."""

"""The `auditor` command."""

import atexit
import contextlib
import os
import signal
import sys
import traceback
from typing import Annotated

import typer

import auditor
from auditor.io.storage import redact
from auditor.report.text import log, printable
from auditor.scan.tuning import tune_process
from jobs.check import check
from jobs.diff import diff
from jobs.explain import explain
from jobs.plan import plan
from jobs.prune import prune
from jobs.query import query
from jobs.report import report
from jobs.rules import rules
from jobs.scan import scan
from jobs.summary import summary

_INTERRUPTED = 130

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (scan, check, summary, diff, explain, query, report, prune, plan, rules):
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


def _exit_code() -> int:
    """Exit 1 means violations, so no failure may end with it."""
    try:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        app(prog_name="auditor")
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:
            log("Stopped. A scan goes on from its finished shards if you run it again.")
        # typer ends with 1 if it cannot print its help.
        return 2 if isinstance(ending.__context__, OSError) else int(ending.code or 0)
    except auditor.AuditorError as error:
        log(f"ERROR: {printable(error)}")
    except OSError as error:
        log(f"ERROR: {printable(redact(error.filename or 'output'))}: {printable(redact(error))}")
    except BaseException:
        log(f"{redact(traceback.format_exc())}ERROR: the auditor crashed, which is a bug.")
    return 2


def main() -> None:
    # A job scheduler stops a job with SIGTERM. Treated as Ctrl-C, it leaves the work ready to resume.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    tune_process()
    code = _exit_code()
    with contextlib.suppress(OSError, AttributeError):
        sys.stdout.flush()
    # All is written. Tearing down the libraries takes a tenth of a small job, and hung threads would never end.
    atexit._run_exitfuncs()
    os._exit(code)


if __name__ == "__main__":
    main()

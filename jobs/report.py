import posixpath
from typing import Annotated, Literal

import typer

from auditor import api
from auditor.jobs.options import Run, StoreArgument, print_lines

Format = Literal["html", "junit", "sarif"]

_SUFFIXES = {".xml": "junit", ".sarif": "sarif", ".json": "sarif"}


def report(
    store: StoreArgument,
    output: Annotated[
        Format | None, typer.Option("--format", help="Default: by the file's suffix (.xml, .sarif), or else html.")
    ] = None,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="A path or URL. Default: standard output.")] = None,
    run: Run = None,
) -> None:
    """Write a run as an HTML page, JUnit XML or SARIF."""
    chosen = output or _SUFFIXES.get(posixpath.splitext(out or "")[1].lower(), "html")
    text = api.render_report(store, chosen, run=run)
    if out is None or out == "-":
        print_lines([text.rstrip("\n")])
    else:
        api.write_report(text, out)

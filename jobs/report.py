from typing import Annotated, Literal

import typer

from auditor import api
from auditor.jobs.options import Run, SourceRoot, StoreArgument, print_lines


def report(
    store: StoreArgument,
    output: Annotated[
        Literal["html", "junit", "sarif", "markdown"] | None,
        typer.Option("--format", help="Default: by the file's suffix (.html, .xml, .sarif, .md), or else html."),
    ] = None,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="A path or URL. Default: standard output.")] = None,
    run: Run = None,
    source_root: SourceRoot = None,
) -> None:
    """Write a run as an HTML page, JUnit XML, SARIF or Markdown."""
    text = api.render_report(store, api.report_format(output, out), run=run, source_root=source_root)
    if out is None or out == "-":
        print_lines([text.rstrip("\n")])
    else:
        api.write_report(text, out)

from pathlib import Path
from typing import Annotated

import typer

from auditor import api
from auditor.jobs.options import (
    Against,
    AsJson,
    Config,
    Exclude,
    FailOn,
    Ignore,
    Labels,
    Markdown,
    Sarif,
    Select,
    SourceRoot,
    Top,
    Workers,
    show,
)


def check(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="SOURCE...", help="Paths, globs or URLs of dumps, archives, or trees of them."),
    ] = None,
    latest: Annotated[
        bool, typer.Option("--latest", help="Take only the newest run in output/, or in each folder given.")
    ] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the HTML report.")] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write the failing findings in the layout of dep_check_report.csv."),
    ] = None,
    markdown: Markdown = None,
    sarif: Sarif = None,
    against: Against = None,
    labels: Labels = None,
    source_root: SourceRoot = None,
    config: Config = None,
    select: Select = None,
    ignore: Ignore = None,
    exclude: Exclude = None,
    fail_on: FailOn = None,
    workers: Workers = None,
    top: Top = 50,
    as_json: AsJson = False,
) -> None:
    """Audit on this machine and print the findings. Stores nothing.

    The first line is PASS (exit 0), FAIL (exit 1) or INCOMPLETE (exit 3).
    """
    for format, file in (("html", html), ("csv", report), ("markdown", markdown), ("sarif", sarif)):
        if file:
            api.report_format(format, str(file))
    if latest:
        dumps = [dump for folder in sources for dump in api.latest(folder)] if sources else api.latest()
        api.log(api.views.latest_note(dumps))
        sources = list(map(str, dumps))
    if not sources:
        raise api.AuditorError("give the dumps to check, or --latest for the newest run in output/")
    results = api.check(
        sources,
        against=against,
        labels=labels or None,
        config=config,
        select=select or None,
        ignore=ignore or None,
        exclude=exclude or None,
        fail_on=fail_on,
        workers=workers,
    )
    api.views.write_for_ci(results, source_root, markdown, sarif)
    show(api.views.check(results, top, source_root, report=report, html=html), as_json)

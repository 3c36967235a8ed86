from pathlib import Path
from typing import Annotated

import typer

from auditor import api
from auditor.jobs.options import AsJson, Config, FailOn, Ignore, Select, Sources, Top, show


def check(
    sources: Sources,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write the failing findings in the layout of dep_check_report.csv."),
    ] = None,
    config: Config = None,
    select: Select = None,
    ignore: Ignore = None,
    fail_on: FailOn = None,
    top: Top = 50,
    as_json: AsJson = False,
) -> None:
    """Audit in this process and print the findings. Stores nothing.

    The first line is PASS (exit 0), FAIL (exit 1) or INCOMPLETE (exit 3).
    """
    results = api.check(sources, config=config, select=select or None, ignore=ignore or None, fail_on=fail_on)
    show(api.views.check(results, top, report), as_json)

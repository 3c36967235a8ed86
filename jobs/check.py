from pathlib import Path
from typing import Annotated

import typer

from jobs.options import AsJson, Config, FailOn, Ignore, Select, Sources, Top, print_json, print_lines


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
    from auditor import api
    from auditor.report.ci import upstream_csv
    from auditor.report.summary import summarise
    from auditor.report.terminal.findings import check_lines
    from auditor.triage.causes import with_parsed_evidence

    results = api.check(sources, config=config, select=select or None, ignore=ignore or None, fail_on=fail_on)
    issues = upstream_csv.issues(results)
    if report:
        upstream_csv.write_report(issues, report)
    if as_json:
        tables = {"traces": results.traces.to_dicts(), "violations": with_parsed_evidence(results.violations)}
        usage = {"suppressions": results.manifest.get("suppressions", [])}
        print_json({"exit_code": results.exit_code, "totals": results.manifest["totals"], **tables, **usage})
    else:
        print_lines(check_lines(summarise(results, top or None), len(issues)))
    raise typer.Exit(results.exit_code)

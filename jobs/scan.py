from pathlib import Path
from typing import Annotated

import typer

from auditor import api
from auditor.jobs.options import (
    AsJson,
    Config,
    Exclude,
    FailOn,
    Ignore,
    Labels,
    Select,
    SourceRoot,
    Sources,
    Top,
    Workers,
    show,
)


def scan(
    sources: Sources,
    out: Annotated[str, typer.Option(metavar="STORE", help="The folder or URL that collects the runs.")],
    workers: Workers = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Use this dask cluster. Default: DASK_SCHEDULER_ADDRESS, if set."),
    ] = None,
    scheduler_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use the dask cluster that this file names.")
    ] = None,
    config: Config = None,
    select: Select = None,
    ignore: Ignore = None,
    exclude: Exclude = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Leave out older files: an age (36h, 7d), or a date or time in UTC."),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Audit unchanged traces again too.")] = False,
    fail_on: FailOn = None,
    max_age: Annotated[
        str | None, typer.Option(metavar="AGE", help="A gate exits 3 for a case with no dump this young, as in 36h.")
    ] = None,
    labels: Labels = None,
    source_root: SourceRoot = None,
    top: Top = 5,
    as_json: AsJson = False,
) -> None:
    """Audit a corpus and add the results to a store.

    Exits 0 if all is clean, 1 on violations, 2 on failure, and 3 if something could not be checked.
    """
    results = api.scan(
        sources,
        out,
        config=config,
        progress=True,
        workers=workers,
        scheduler=scheduler,
        scheduler_file=scheduler_file,
        select=select or None,
        ignore=ignore or None,
        exclude=exclude or None,
        since=since,
        full=full or None,
        fail_on=fail_on,
        max_age=max_age,
        labels=labels or None,
    )
    show(api.views.run(results, out, top, source_root), as_json)

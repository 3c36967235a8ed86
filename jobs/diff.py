from typing import Annotated

import typer

from auditor import api
from auditor.jobs.options import AsJson, Config, Run, SourceRoot, show


def diff(
    store: Annotated[
        str, typer.Argument(metavar="STORE", help="A store, or with LATER also a dump.", show_default=False)
    ],
    later: Annotated[
        str | None, typer.Argument(metavar="LATER", help="A second store or dump. The first is then the baseline.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="ID", help="Compare with just this run: an id, its start, or a date.")
    ] = None,
    run: Run = None,
    config: Config = None,
    source_root: SourceRoot = None,
    top: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Show this many causes of each state. Default: 20, or all in JSON."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show which faults are new, open or fixed, and which cases are missing.

    With --baseline, two stores or two dumps, it compares just those two. Exits 1 only for new errors,
    and 3 if a case is missing or was not fully checked.
    """
    show(api.views.diff(api.diff(store, later, baseline=baseline, run=run, config=config), top, source_root), as_json)

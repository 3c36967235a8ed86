from typing import Annotated

import typer

from auditor import api
from auditor.jobs.options import AsJson, Run, StoreArgument, show


def diff(
    store: StoreArgument,
    later: Annotated[
        str | None, typer.Argument(metavar="LATER", help="A second store. The first is then the baseline.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="ID", help="The run to compare with. Default: the one before.")
    ] = None,
    run: Run = None,
    top: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Show this many causes of each state. Default: 20, or all in JSON."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show which causes are new, unresolved or resolved.

    Compares the last two runs of a store, or the last run of each of two. Exits 1 only for new errors,
    and 3 if an error was not rechecked or a newest trace was not fully checked.
    """
    show(api.views.diff(api.diff(store, later, baseline=baseline, run=run), top), as_json)

from typing import Annotated

import typer

from auditor import api
from auditor.jobs.options import AsJson, Run, StoreArgument, show


def history(
    store: StoreArgument,
    fingerprint: Annotated[
        str | None, typer.Argument(metavar="FINGERPRINT", help="One fault in full. Four digits will do.")
    ] = None,
    case: Annotated[str | None, typer.Option(metavar="NAME", help="Only this case. * stands for any text.")] = None,
    stream: Annotated[str | None, typer.Option(metavar="LABELS", help="Only this stream, as in branch=main.")] = None,
    run: Run = None,
    top: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Show this many faults. Default: 20, or all in JSON.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show since when each fault stands, when it was fixed and how often it came back."""
    faults = api.history(store, fingerprint, case=case, stream=stream, run=run)
    show(api.views.history(faults, top, in_full=fingerprint is not None), as_json)

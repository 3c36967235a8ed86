from typing import Annotated

import typer

from auditor import api
from auditor.jobs.options import AsJson, StoreArgument, show


def prune(
    store: StoreArgument,
    keep: Annotated[int, typer.Option(min=1, metavar="N", help="Keep the last N runs.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be dropped.")] = False,
    as_json: AsJson = False,
) -> None:
    """Drop a store's old runs. It is safe beside a running scan."""
    show(api.views.pruning(api.prune(store, keep, dry_run=dry_run), dry_run), as_json)

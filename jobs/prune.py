import dataclasses
from typing import Annotated

import typer

from auditor.report.text import count
from jobs.options import AsJson, StoreArgument, print_json, print_lines


def prune(
    store: StoreArgument,
    keep: Annotated[int, typer.Option(min=1, metavar="N", help="Keep the last N runs.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be dropped.")] = False,
    as_json: AsJson = False,
) -> None:
    """Drop a store's old runs. It is safe beside a running scan."""
    from auditor.store import retention

    pruned = retention.prune(store, keep, dry_run)
    if as_json:
        print_json(dataclasses.asdict(pruned) | {"dry_run": dry_run})
        return
    lines = [f"{'Would drop' if dry_run else 'Dropped'} {run}" for run in pruned.dropped]
    lines += [f"Kept {run}, which a running scan may still read" for run in pruned.in_use]
    print_lines([*lines, f"That leaves {count(len(pruned.kept) + len(pruned.in_use), 'run')}."])

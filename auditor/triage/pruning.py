"""Dropping runs without forgetting their faults."""

from auditor.store import retention
from auditor.store.folder import Folder
from auditor.store.retention import Pruned
from auditor.store.writer import RunWriter
from auditor.triage.store import bring_up_to_date, is_up_to_date


def prune(url: str, keep: int, dry_run: bool = False) -> Pruned:
    """The store is migrated first, so that each run that stays has a whole ledger whenever the prune is killed."""
    folder, plan = Folder.at(url), retention.planned(url, keep)
    if dry_run:
        return plan
    if plan.dropped and not is_up_to_date(folder, plan.kept):
        with RunWriter(folder) as writer:
            bring_up_to_date(writer)
    retention.drop(folder, plan.dropped)
    return plan

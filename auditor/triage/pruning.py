"""Dropping runs without forgetting their faults. Runs of format 1 have no ledger, so theirs is set aside first."""

import json

from auditor.store import retention
from auditor.store.reader import read_manifest, set_aside
from auditor.store.retention import Pruned
from auditor.store.schema import FORMAT_VERSION, LEDGER, SCHEMAS, SET_ASIDE, manifest_path, table_path
from auditor.store.writer import GROUP_ROWS, write_parquet
from auditor.triage.store import Store


def prune(url: str, keep: int, dry_run: bool = False) -> Pruned:
    plan = retention.planned(url, keep)
    if dry_run:
        return plan
    store = Store(url)

    def has_ledger(run: str) -> bool:
        return "ledger" in read_manifest(store.folder, run)

    if plan.dropped and not has_ledger(plan.kept[-1]):
        _set_ledger_aside(store, plan.dropped[-1])
    retention.drop(store.folder, plan.dropped)
    if not plan.in_use and has_ledger(plan.kept[0]):
        store.folder.remove(SET_ASIDE)
    return plan


def _set_ledger_aside(store: Store, run: str) -> None:
    results, folder = store.run(run), set_aside(store.folder)
    for table in (*LEDGER, "violations"):
        with folder.writing(table_path(table, run), aside="_work") as file:
            write_parquet(results.scan(table).collect_batches(chunk_size=GROUP_ROWS), SCHEMAS[table], file)
    manifest = results.manifest | {"format_version": FORMAT_VERSION}
    folder.write(manifest_path(run), json.dumps(manifest).encode(), aside="_work")

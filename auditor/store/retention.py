"""Dropping runs. A run's manifest goes first, so that none is ever listed without its tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from auditor.errors import AuditorError
from auditor.store.folder import Folder
from auditor.store.lease import is_abandoned, oldest_run_in_use
from auditor.store.manifest import left_out_by
from auditor.store.reader import RUN_ID, finished_runs, read_manifest, required_runs, unfinished_runs
from auditor.store.schema import SCHEMAS, manifest_path, table_folder, table_path


@dataclass(frozen=True)
class Pruned:
    """`in_use` are old runs that stay because a running scan, or the next one, may still read them."""

    dropped: list[str]
    in_use: list[str]
    kept: list[str]


def planned(url: str, keep: int) -> Pruned:
    if keep < 1:
        raise AuditorError(f"keep is {keep}, but the last run must stay")
    folder = Folder.at(url)
    runs = required_runs(folder)
    last = read_manifest(folder, runs[-1])  # refuses a newer format
    old = runs[:-keep]
    alive = [run for run in unfinished_runs(folder) if not is_abandoned(folder, run)]
    needed = [oldest_run_in_use(folder, run) for run in alive]
    # A scan that began before another and ended after it has sightings that only the next scan will take over.
    read = [last, *(read_manifest(folder, run) for run in set(needed).intersection(runs))]
    unmerged = {run for manifest in read if "ledger" in manifest for run in left_out_by(manifest, old)}
    in_use = [run for run in old if run in unmerged or (needed and run >= min(needed))]
    return Pruned([run for run in old if run not in in_use], in_use, runs[-keep:])


def drop(folder: Folder, runs: Sequence[str]) -> None:
    for run in runs:
        folder.remove(manifest_path(run))
        remove_tables_without_manifest(folder, run)
    # Tables are listed before work folders: a scan makes its tables after its folder, and its manifest before
    # it removes that. So what then has neither was left by a prune that did not finish.
    with_tables = {name.removeprefix("run=") for table in SCHEMAS for name in folder.names(table_folder(table))}
    for run in filter(RUN_ID.fullmatch, with_tables.difference(unfinished_runs(folder), finished_runs(folder))):
        remove_tables_without_manifest(folder, run)


def remove_tables_without_manifest(folder: Folder, run: str) -> None:
    if folder.read(manifest_path(run)) is None:
        for table in SCHEMAS:
            folder.remove(table_path(table, run).rpartition("/")[0])

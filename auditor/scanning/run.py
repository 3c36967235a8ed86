"""A scan from start to end."""

import contextlib
import itertools
import os
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import polars as pl

from auditor.io.addresses import is_local
from auditor.scanning.driver import Driver, insisting
from auditor.scanning.executors.base import Chain, Executor, run_chains
from auditor.scanning.executors.choice import scan_executor
from auditor.scanning.job import first_contact, open_all, record_of, require_traces
from auditor.scanning.planning import Reuse
from auditor.scanning.progress import Progress
from auditor.scanning.stamps import Stamper
from auditor.scanning.steps import Job
from auditor.scanning.tuning import return_free_memory
from auditor.scanning.version import code_version
from auditor.settings import Settings
from auditor.store.folder import Folder
from auditor.store.manifest import Manifest
from auditor.store.merge import Range, cut_ranges, merge_range, save_range
from auditor.store.parts import Chunk
from auditor.store.reuse import finished_to_search, unfinished_to_search
from auditor.store.schema import AUDIT_TABLES, SCHEMAS
from auditor.store.writer import RunWriter
from auditor.triage.judgement import judge
from auditor.triage.results import Results
from auditor.triage.store import held_results
from auditor.triage.verdicts import GATES


def scan_sources(given: Sequence[str], out: str, settings: Settings, progress: Progress) -> Results:
    started, store = time.time(), _reach(out, settings)
    progress.stage("Listing")
    sources, stamper = open_all(given, settings), Stamper.of(settings)
    with RunWriter(store) as run:
        earlier = [] if settings.full else finished_to_search(store, run.earlier, stamper.key)
        earlier += unfinished_to_search(store, run.unfinished)
        driver = Driver(Job(settings, store, run.work), Reuse(stamper, earlier), sources, progress)
        with contextlib.closing(scan_executor(driver, settings, bool(run.unfinished), progress)) as executor:
            if driver.has_work:
                progress.stage("Auditing")
                driver.run(executor)
            chunks = [chunk for result in driver.results for chunk in result.chunks]
            if not driver.tally.traces:  # then there is nothing to resume
                store.remove_files(sorted({chunk.path for chunk in chunks}))
            # A night without dumps leaves a source empty too. The ledger tells that from a wrong path.
            may_be_silence = bool(settings.max_age and run.earlier and not driver.tally.traces)
            if not may_be_silence:
                require_traces(driver, sources, settings)
            return_free_memory()
            tables = _merged(executor, run, chunks, progress)
        # Several steps may each have met the failure of an archive that they share.
        audited = tables["traces"].select(pl.len()).collect().item() - driver.tally.reused
        progress.stage("Writing the run")
        facts: Manifest = {"code_version": code_version(), "reuse_key": stamper.key, "audited": audited}
        results = judge(tables, {"run": run.run, **record_of(given, settings, started), **facts}, run)
        if may_be_silence and not (settings.fail_on in GATES and results.manifest["diff"]["missing"]):
            require_traces(driver, sources, settings)
        run.publish(results.scan, results.manifest)
        return held_results(store, run.run)


def require_store(out: str, settings: Settings) -> None:
    """Fails as a scan into it would, and adds no run."""
    store = _reach(out, settings)
    is_new = is_local(store.fs) and not os.path.exists(store.root)
    with RunWriter(store) as run:
        pass
    if is_new:
        with contextlib.suppress(OSError):  # another scan has begun there
            os.rmdir(Path(store.root, run.work).parent)
            os.rmdir(store.root)


def _reach(out: str, settings: Settings) -> Folder:
    store = Folder.at(out, settings.outage_timeout)
    first_contact(settings, partial(Folder(store.fs, store.root, patience=0).names, "runs"))
    return store


def _merged(executor: Executor, run: RunWriter, chunks: list[Chunk], progress: Progress) -> dict[str, pl.LazyFrame]:
    """Each table in order. One that is a single range stays in memory, and workers save the ranges of the others."""
    progress.stage("Merging")
    tables, ranges = dict[str, pl.LazyFrame](), list[Range]()
    for table in AUDIT_TABLES:
        if len(own := cut_ranges(table, chunks)) > 1:
            ranges += own
        else:
            tables[table] = merge_range(run.folder, own[0]).lazy()
    paths, done = {one: f"{run.work}/merged-{at}.parquet" for at, one in enumerate(ranges)}, itertools.count(1)

    def save(one: Range) -> Chain:
        yield from insisting(save_range, run.folder, one, paths[one])
        progress.advance(next(done) / len(ranges))

    run_chains(executor, partial(next, map(save, ranges), None))
    for table, same in itertools.groupby(ranges, lambda one: one.table):
        tables[table] = run.folder.scan([paths[one] for one in same], SCHEMAS[table])
    return tables

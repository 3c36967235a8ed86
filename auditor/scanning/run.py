"""A scan from start to end."""

import contextlib
import os
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import polars as pl

from auditor.errors import AuditorError
from auditor.io.addresses import is_local, redact
from auditor.scanning.driver import Driver, run_each
from auditor.scanning.executors.pool import Pool
from auditor.scanning.job import first_contact, open_all, record_of, require_traces
from auditor.scanning.pools import run_anywhere
from auditor.scanning.progress import Progress
from auditor.scanning.stamps import Stamper
from auditor.scanning.steps import Job
from auditor.scanning.survey import Memory
from auditor.scanning.tuning import return_free_memory
from auditor.scanning.version import code_version
from auditor.settings import Settings
from auditor.store.folder import Folder
from auditor.store.merge import cut_ranges, merge_range
from auditor.store.parts import Chunk
from auditor.store.reuse import finished_to_search, unfinished_to_search
from auditor.store.schema import SCHEMAS, Tables
from auditor.store.writer import RunWriter
from auditor.triage.judgement import judge
from auditor.triage.results import Results
from auditor.triage.store import held_results


def scan_sources(given: Sequence[str], out: str, settings: Settings, progress: Progress) -> Results:
    started, store = time.time(), _reach(out, settings)
    progress.stage("Listing")
    sources, stamper = open_all(given, settings), Stamper.of(settings)
    with RunWriter(store) as run, tempfile.TemporaryDirectory(prefix="auditor-") as scratch:
        earlier = [] if settings.full else finished_to_search(store, run.earlier, stamper.key)
        earlier += unfinished_to_search(store, run.unfinished)
        driver = Driver(Job(settings, store, run.work), Memory(stamper, earlier), sources, progress)
        with run_anywhere(driver, settings, bool(run.unfinished), progress) as pool:
            chunks = [chunk for receipt in driver.receipts for chunk in receipt.chunks]
            if not driver.tally.traces:  # then there is nothing to resume
                store.remove_files(sorted({chunk.path for chunk in chunks}))
            require_traces(driver, sources, settings)
            return_free_memory()
            tables = _merged(pool, store, chunks, Path(scratch), progress)
        progress.stage("Writing the run")
        facts = {"code_version": code_version(), "reuse_key": stamper.key, "audited": driver.tally.audited}
        results = judge(tables, {"run": run.run, **record_of(given, settings, started), **facts}, store)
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


def _merged(
    pool: Pool, store: Folder, chunks: list[Chunk], scratch: Path, progress: Progress
) -> dict[str, pl.LazyFrame]:
    """Each table in order, from the files that the workers' ranges leave in `scratch`."""
    progress.stage("Merging")
    ranges = [one for table in Tables._fields for one in cut_ranges(table, chunks)]
    files: dict[str, list[str]] = {table: [] for table in Tables._fields}
    local = Folder.at(str(scratch))
    for number, data in enumerate(run_each(pool, merge_range, [(store, one) for one in ranges])):
        try:
            (scratch / str(number)).write_bytes(data)
        except OSError as error:
            raise AuditorError(f"cannot write to {scratch}: {redact(error)}; set TMPDIR to another folder") from error
        files[ranges[number].table].append(str(number))
        progress.advance((number + 1) / len(ranges))
    return {table: local.scan(paths, SCHEMAS[table]) for table, paths in files.items()}

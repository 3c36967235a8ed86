"""A scan and a check from start to end. They share all but the pool and the store."""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

import auditor
from auditor.core.findings import FINGERPRINT_VERSION
from auditor.core.rule_list import names_of
from auditor.core.wording import few, log
from auditor.errors import AuditorError, OutageError
from auditor.io.addresses import is_local, redact
from auditor.io.listing import Source, open_sources
from auditor.io.selection import Selection
from auditor.io.storage import retry_through_outage
from auditor.kinds.registry import KINDS, finder_for
from auditor.scanning.driver import Driver, run_each
from auditor.scanning.executors.pool import Pool
from auditor.scanning.pools import run_anywhere, run_here
from auditor.scanning.progress import Progress
from auditor.scanning.stamps import Stamper
from auditor.scanning.steps import Job
from auditor.scanning.survey import Memory
from auditor.scanning.tuning import return_free_memory
from auditor.scanning.version import code_version
from auditor.settings import Settings
from auditor.store.folder import Folder
from auditor.store.merge import cut_ranges, in_order, merge_range
from auditor.store.parts import Chunk
from auditor.store.reuse import finished_to_search, unfinished_to_search
from auditor.store.schema import SCHEMAS, Tables
from auditor.store.writer import RunWriter
from auditor.triage.judgement import judge
from auditor.triage.results import Results
from auditor.triage.store import held_results

Result = TypeVar("Result")


def check_sources(given: Sequence[str], settings: Settings, progress: Progress) -> Results:
    started, sources = time.time(), _open(given, settings)
    driver = Driver(Job(settings), None, sources, progress)
    run_here(driver, settings)
    _require_traces(driver, sources, settings)
    frames = {table: [SCHEMAS[table].to_frame()] for table in Tables._fields}
    for receipt in driver.receipts:
        for table, rows in receipt.rows:
            frames[table].append(rows)
    tables = {table: in_order(pl.concat(own)).lazy() for table, own in frames.items()}
    return judge(tables, _record(given, settings, started))


def scan_sources(given: Sequence[str], out: str, settings: Settings, progress: Progress) -> Results:
    started, store = time.time(), _reach(out, settings)
    progress.stage("Listing")
    sources, stamper = _open(given, settings), Stamper.of(settings)
    with RunWriter(store) as run, tempfile.TemporaryDirectory(prefix="auditor-") as scratch:
        earlier = [] if settings.full else finished_to_search(store, run.earlier, stamper.key)
        earlier += unfinished_to_search(store, run.unfinished)
        driver = Driver(Job(settings, store, run.work), Memory(stamper, earlier), sources, progress)
        with run_anywhere(driver, settings, bool(run.unfinished), progress) as pool:
            chunks = [chunk for receipt in driver.receipts for chunk in receipt.chunks]
            if not driver.tally.traces:  # then there is nothing to resume
                store.remove_files(sorted({chunk.path for chunk in chunks}))
            _require_traces(driver, sources, settings)
            return_free_memory()
            tables = _merged(pool, store, chunks, Path(scratch), progress)
        progress.stage("Writing the run")
        facts = {"code_version": code_version(), "reuse_key": stamper.key, "audited": driver.tally.audited}
        results = judge(tables, {"run": run.run, **_record(given, settings, started), **facts}, store)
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
    _first_contact(settings, partial(Folder(store.fs, store.root, patience=0).names, "runs"))
    return store


def _open(given: Sequence[str], settings: Settings) -> list[Source]:
    selection = Selection(settings.exclude, settings.earliest())
    sources = _first_contact(settings, partial(open_sources, given, finder_for(settings.rules), selection))
    for source in sources:
        source.patience = settings.outage_timeout
    return sources


def _first_contact(settings: Settings, request: Callable[[], Result]) -> Result:
    """Storage that has not answered yet may be misconfigured rather than down, so the wait is not a silent one."""
    try:
        return request()
    except OutageError as error:
        if not settings.outage_timeout:
            raise
        log(f"Trying again for {settings.outage_timeout:g} seconds: {error}")
    return retry_through_outage(settings.outage_timeout, request)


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


def _require_traces(driver: Driver, sources: Sequence[Source], settings: Settings) -> None:
    """A source without any is more likely a wrong path or a broken upload than a clean night."""
    if empty := [source for source in sources if source.number not in driver.found]:
        is_glob = empty[0].pattern.text and not empty[0].only_file
        why = ": no such file, or none that holds a dump" if is_glob else ""
        raise AuditorError(f"no trace found in {few([source.given for source in empty], 5)}{why}")
    if not driver.tally.traces:
        names = few([source.given for source in sources], 5) if sources else "an empty list of sources"
        raise AuditorError(f"no trace found in {names}" + (f" since {settings.since}" if settings.since else ""))


def _record(sources: Sequence[str], settings: Settings, started: float) -> dict[str, Any]:
    enabled = settings.rules
    return {
        "tool_version": auditor.__version__,
        "fingerprint_version": FINGERPRINT_VERSION,
        "started": datetime.fromtimestamp(started, UTC).isoformat(timespec="seconds"),
        "seconds": round(time.time() - started, 3),
        "sources": [redact(source) for source in sources],
        "settings": settings.for_record(),
        "rules": {kind.name: [name for name in names_of(kind.rules) if name in enabled] for kind in KINDS.values()},
    }

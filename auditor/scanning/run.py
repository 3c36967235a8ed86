"""A scan and a check from start to end. They share all but the pool and the store."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from typing import Any

import polars as pl

import auditor
from auditor.core.discovery import Item, files_of
from auditor.core.findings import FINGERPRINT_VERSION
from auditor.errors import AuditorError
from auditor.io.storage import redact, retry_through_outage
from auditor.kinds.registry import KINDS, finder_for
from auditor.scanning.driver import run_shards
from auditor.scanning.executors.pool import Pool, ThreadPool
from auditor.scanning.progress import Progress
from auditor.scanning.shards import cost, cut_shards, overhead, stamps
from auditor.scanning.steps import Job, Receipt
from auditor.scanning.version import code_version
from auditor.settings import Settings
from auditor.store.folder import Folder
from auditor.store.schema import Tables
from auditor.triage.judgement import judge
from auditor.triage.results import Results
from auditor.triage.store import stored_results

# Below this estimated time in one process, starting a cluster takes longer than it saves.
CLUSTER_SECONDS = 4
# Threads gain little beyond this number, and each holds a batch in memory.
_MOST_THREADS = 3
# Storage that has not answered yet is more likely misconfigured than down.
_FIRST_CONTACT_SECONDS = 30


def check_sources(sources: Sequence[str], settings: Settings, progress: Progress) -> Results:
    started = time.time()
    items = _discover(sources, settings, progress)
    with closing(_threads(settings, items)) as pool:
        receipts = _audit(pool, Job(settings), items, [None] * len(items), progress)
        parts = [receipt.part for receipt in receipts if isinstance(receipt.part, Tables)]
    tables = {
        name: pl.concat(getattr(part, name) for part in parts).sort("trace", "kind", maintain_order=True)
        for name in Tables._fields
    }
    if tables["traces"].is_empty():
        raise _no_traces(sources, settings)
    return judge(
        {name: rows.lazy() for name, rows in tables.items()}, _record(sources, settings, started), settings.suppress
    )


def scan_sources(sources: Sequence[str], out: str, settings: Settings, progress: Progress) -> Results:
    from auditor.store.writer import RunWriter

    started = time.time()
    store = Folder.at(out, settings.outage_timeout)
    Folder(store.fs, store.root, min(_FIRST_CONTACT_SECONDS, store.patience)).names("runs")
    items = _discover(sources, settings, progress)
    item_stamps = stamps(items, settings)
    with RunWriter(store) as run:
        done = run.reuse(filter(None, item_stamps), from_finished=not settings.full)
        pending = [index for index, stamp in enumerate(item_stamps) if stamp not in done]
        audited = 0
        if pending:
            items, item_stamps = [items[at] for at in pending], [item_stamps[at] for at in pending]
            with closing(_pool(settings, items, is_second_try=bool(run.unfinished), progress=progress)) as pool:
                for receipt in _audit(pool, Job(settings, store, run.work), items, item_stamps, progress):
                    assert isinstance(receipt.part, str)
                    run.add(receipt.part)
                    audited += receipt.traces
        progress.stage("Merging the results")
        record = _record(sources, settings, started) | {"code_version": code_version(), "audited": audited}
        results = judge(run.merged(), {"run": run.run, **record}, settings.suppress, store)
        run.finish(results.scan, results.manifest)
    if not results.manifest["totals"]["traces"]:
        raise _no_traces(sources, settings)
    return stored_results(store, run.run)


def _discover(sources: Sequence[str], settings: Settings, progress: Progress) -> list[Item]:
    progress.stage("Listing the sources")
    patience = min(_FIRST_CONTACT_SECONDS, settings.outage_timeout)
    items = retry_through_outage(patience, partial(finder_for(settings.rules).discover, sources))
    if (earliest := settings.earliest()) is not None:
        # A file of unknown age counts as new.
        ages = [[file.modified or earliest for file in files_of(item).values()] for item in items]
        items = [item for item, own in zip(items, ages, strict=True) if max(own, default=earliest) >= earliest]
    if not items:
        raise _no_traces(sources, settings)
    return items


def _pool(settings: Settings, items: Sequence[Item], is_second_try: bool, progress: Progress) -> Pool:
    """After a scan that did not finish, even a small job gets workers, in case a trace killed it."""
    address = settings.scheduler or (None if settings.scheduler_file else os.environ.get("DASK_SCHEDULER_ADDRESS"))
    is_given = address or settings.scheduler_file
    if not is_given and not is_second_try and _seconds_in_process(items) < CLUSTER_SECONDS:
        return _threads(settings, items)
    progress.stage("Connecting to the cluster" if is_given else "Starting a local cluster")
    from auditor.scanning.executors.cluster import ClusterPool, affordable_workers

    worthwhile = max(2, math.ceil(sum(map(cost, items))))  # a worker takes about a second to start
    workers = settings.workers or min(_cores(), worthwhile, affordable_workers())
    return ClusterPool(workers, address, settings.scheduler_file, settings.trace_timeout, settings.outage_timeout)


def _seconds_in_process(items: Sequence[Item]) -> float:
    serial = sum(map(overhead, items))
    return serial + (sum(map(cost, items)) - serial) / _MOST_THREADS


def _threads(settings: Settings, items: Sequence[Item]) -> ThreadPool:
    """Tiny traces are mostly interpreter work, for which threads only fight. A thread often waits for polars."""
    cores = settings.workers or _cores()
    is_serial = cores == 1 or 2 * sum(map(overhead, items)) > sum(map(cost, items))
    return ThreadPool(1 if is_serial else _MOST_THREADS, settings.trace_timeout)


def _audit(
    pool: Pool, job: Job, items: Sequence[Item], item_stamps: Sequence[str | None], progress: Progress
) -> Iterator[Receipt]:
    shards = cut_shards(items, item_stamps, pool.slots)
    progress.begin(f"Auditing in {len(shards):,} shard(s)", sum(shard.cost for shard in shards))
    for shard, receipt in run_shards(pool, job, shards):
        progress.advance(shard.cost, receipt.traces, receipt.failed)
        yield receipt


def _cores() -> int:
    return pl.thread_pool_size()  # which heeds affinity and container quotas


def _record(sources: Sequence[str], settings: Settings, started: float) -> dict[str, Any]:
    return {
        "tool_version": auditor.__version__,
        "fingerprint_version": FINGERPRINT_VERSION,
        "started": datetime.fromtimestamp(started, UTC).isoformat(timespec="seconds"),
        "seconds": round(time.time() - started, 3),
        "sources": [redact(source) for source in sources],
        "settings": settings.for_record(),
        "rules": {
            kind.name: [rule.name for rule in kind.rules if rule.name in settings.rules] for kind in KINDS.values()
        },
    }


def _no_traces(sources: Sequence[str], settings: Settings) -> AuditorError:
    since = f" since {settings.since}" if settings.since else ""
    return AuditorError(f"no trace found in {', '.join(map(redact, sources)) or 'an empty list of sources'}{since}")

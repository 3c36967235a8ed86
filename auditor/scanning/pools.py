"""Choosing where a job runs. Its first steps list in this process, and tell how large it is."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import polars as pl

from auditor.scanning.driver import Driver
from auditor.scanning.executors.pool import Pool, ThreadPool
from auditor.scanning.progress import Progress, Tally
from auditor.settings import Settings

# Below this estimated time in one process, starting a cluster takes longer than it saves.
CLUSTER_SECONDS = 6.0
# The first shards are cut before the size of an existing cluster is known.
_LIKELY_WORKERS = 32
# This process, with its threads or children, gets through large dumps about so many times as fast as one core.
_LOCAL_GAIN = 3
# So much estimated work pays for a child process.
CHILD_SECONDS = 0.5
# Threads share larger dumps well enough, up to the work that pays for so many children.
_CHILDREN_OVER_THREADS = 4
_MOST_PROCESSES = 8
_PROCESS_BYTES = 600 << 20
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
# A job that began here on a guess moves to a cluster once it is known to cost this much.
_OUTGROWN_SECONDS = 18.0


def run_here(driver: Driver, settings: Settings) -> None:
    _list_a_start(driver, settings)
    with closing(_pool_here(driver, settings)) as pool:
        driver.run(pool)


@contextmanager
def run_anywhere(driver: Driver, settings: Settings, is_second_try: bool, progress: Progress) -> Iterator[Pool]:
    """Run the job, and keep its pool for the merge.

    After a scan that did not finish, even a small job gets workers, in case a trace killed it.
    """
    address = settings.scheduler or (None if settings.scheduler_file else os.environ.get("DASK_SCHEDULER_ADDRESS"))
    is_given, tally = bool(address or settings.scheduler_file), driver.tally
    if is_given:
        driver.list_here(_LIKELY_WORKERS, lambda tally: tally.listing_seconds > 0)
    else:
        _list_a_start(driver, settings)
    is_small = not _is_large(tally) and (tally.listed == 1 or _process_count(driver, settings) > 1)
    if not driver.has_work or (is_small and not is_given and not is_second_try):
        with closing(_pool_here(driver, settings)) as pool:
            if driver.has_work:
                progress.stage("Auditing")
                started = time.monotonic()
                driver.run(pool, lambda: _thread_count(settings) > 1 and _is_slow(tally, time.monotonic() - started))
            if not driver.has_work:
                yield pool
                return
    progress.stage("Connecting to the cluster" if is_given else "Starting a local cluster")
    with closing(_cluster(settings, address, tally)) as cluster:
        progress.stage("Auditing")
        driver.run(cluster)
        yield cluster


def _list_a_start(driver: Driver, settings: Settings) -> None:
    driver.list_here(_thread_count(settings), lambda tally: _is_large(tally) or _process_count(driver, settings) > 1)


def _is_large(tally: Tally) -> bool:
    """Whether one process would take long. A guess from a small start does not count."""
    seconds = tally.listing_seconds + tally.overhead + (tally.cost - tally.overhead) / _LOCAL_GAIN
    return seconds >= CLUSTER_SECONDS * max(tally.listed, 0.2)


def _is_slow(tally: Tally, seconds: float) -> bool:
    """Whether a job that looked small is not, as one with many findings. Compiling the routines does not make it so."""
    if tally.listing_seconds + tally.cost > _OUTGROWN_SECONDS:
        return True
    done = tally.cost_done
    return tally.failed > 0 and done > 0 and seconds * (tally.cost - done) / done > 10 * CLUSTER_SECONDS


def _thread_count(settings: Settings) -> int:
    return settings.workers or _cores()


def _is_tiny_traces(tally: Tally) -> bool:
    """They are mostly interpreter work, for which threads only fight."""
    return 2 * tally.overhead > tally.cost


def _process_count(driver: Driver, settings: Settings) -> int:
    """With this one. Other file systems than the local one may exist in this process alone."""
    tally = driver.tally
    if not driver.is_all_local:
        return 1
    if _is_tiny_traces(tally):
        worthwhile = int(tally.overhead / max(tally.listed, 0.02) / CHILD_SECONDS)
    elif (worthwhile := int(tally.cost / max(tally.listed, 0.2) / CHILD_SECONDS)) < _CHILDREN_OVER_THREADS:
        return 1
    if worthwhile < 2:
        return 1
    return max(1, min(worthwhile, settings.workers or min(_cores(), _MOST_PROCESSES, _memory() // _PROCESS_BYTES)))


def _pool_here(driver: Driver, settings: Settings) -> Pool:
    if (processes := _process_count(driver, settings)) > 1:
        from auditor.scanning.executors.processes import ProcessPool

        return ProcessPool(processes, settings.trace_timeout)
    return ThreadPool(1 if _is_tiny_traces(driver.tally) else _thread_count(settings), settings.trace_timeout)


def _cluster(settings: Settings, address: str | None, tally: Tally) -> Pool:
    from auditor.scanning.executors.cluster import ClusterPool, affordable_workers

    # A worker takes about a second to start.
    is_known = tally.listed == 1 and not tally.cost_done
    worthwhile = max(2, math.ceil(tally.cost)) if is_known else _cores()
    workers = settings.workers or min(_cores(), worthwhile, affordable_workers())
    return ClusterPool(workers, address, settings.scheduler_file, settings.trace_timeout, settings.outage_timeout)


def _cores() -> int:
    return pl.thread_pool_size()  # which heeds affinity and container quotas


def _memory() -> int:
    """dask knows it too, but takes longer to import than a child to start."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # there is none, or it says "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)

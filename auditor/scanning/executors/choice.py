"""Choosing where a job runs. That is done once, after its first steps have listed in this process."""

import os
from contextlib import suppress
from pathlib import Path

import polars as pl

from auditor.scanning.driver import Driver
from auditor.scanning.executors.base import Executor
from auditor.scanning.executors.local import LocalExecutor
from auditor.scanning.progress import Progress, Tally
from auditor.settings import Settings

# So much estimated work pays for each process.
PROCESS_SECONDS = 0.3
# Threads share long tables well, and parse them once, so processes get those only from this much work on.
_THREAD_SECONDS = 4.0
# In a longer job this process audits nothing, so that no trace can kill it and no worker waits for it.
LONG_SECONDS = 60.0
# A smaller share of the listing says little of the rest.
_TELLING_SHARE = 0.02
# The first shards are cut before the size of a cluster is known.
_LIKELY_WORKERS = 32
_PROCESS_BYTES = 1 << 30
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def scan_executor(driver: Driver, settings: Settings, is_second_try: bool, progress: Progress) -> Executor:
    address = settings.scheduler or (None if settings.scheduler_file else os.environ.get("DASK_SCHEDULER_ADDRESS"))
    if address or settings.scheduler_file:
        driver.list_here(_LIKELY_WORKERS, lambda tally: tally.listing_seconds > 0)
        if driver.has_work:
            progress.stage("Connecting to the cluster")
            from auditor.scanning.executors.cluster import ClusterExecutor

            return ClusterExecutor(address, settings)
    return local_executor(driver, settings, is_second_try)


def local_executor(driver: Driver, settings: Settings, is_second_try: bool = False) -> Executor:
    """After a scan that did not finish, even a small job is left to workers, in case a trace killed it."""
    cores, tally = pl.thread_pool_size(), driver.tally  # which heeds affinity and container quotas
    most = settings.workers or max(1, min(cores, _memory() // _PROCESS_BYTES))
    driver.list_here(most, lambda tally: _is_size_known(tally, max(most, 2)))
    count = min(most, _processes_paid_for(tally), driver.most_steps)
    is_apart = is_second_try or _seconds(tally) > LONG_SECONDS
    if driver.has_work and driver.can_leave_this_process and (count > 1 or is_apart):
        from auditor.scanning.executors.process import within_open_files

        if processes := within_open_files(max(count, 1) if is_apart else count - 1):
            return LocalExecutor(0 if is_apart else 1, processes, settings)
    return LocalExecutor((settings.workers or cores) if _suits_threads(tally) else 1, 0, settings)


def _is_size_known(tally: Tally, processes: int) -> bool:
    """While little is listed, the guess is only a lower bound, and the job may yet be a long one."""
    is_telling = tally.listed >= _TELLING_SHARE or _seconds(tally) > LONG_SECONDS
    return is_telling and _processes_paid_for(tally) >= processes


def _suits_threads(tally: Tally) -> bool:
    """They only fight for the interpreter lock, unless most of the work runs without it."""
    return 2 * tally.unlocked_cost > tally.cost


def _processes_paid_for(tally: Tally) -> int:
    seconds = _seconds(tally)
    return 0 if _suits_threads(tally) and seconds < _THREAD_SECONDS else int(seconds / PROCESS_SECONDS)


def _seconds(tally: Tally) -> float:
    """Of the whole job, with a cautious guess at what is not listed yet."""
    return (tally.listing_seconds + tally.cost) / max(tally.listed, _TELLING_SHARE)


def _memory() -> int:
    """dask knows it too, but takes longer to import than a process to start."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # there is none, or it says "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)

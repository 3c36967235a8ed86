"""Seeing shards through a pool, whatever happens to storage and workers on the way."""

import contextlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial

from auditor.core.kind import Trace
from auditor.errors import AuditorError, UnreadableError
from auditor.io.storage import retry_through_outage
from auditor.io.watchdog import LostWorkError
from auditor.scanning import steps
from auditor.scanning.executors.pool import Pool
from auditor.scanning.shards import Shard, is_large
from auditor.scanning.steps import Job, Receipt

_STEPS_PER_SLOT = 4
_ISOLATED_ATTEMPTS = 3


def run_shards(pool: Pool, job: Job, shards: Sequence[Shard]) -> Iterator[tuple[Shard, Receipt]]:
    """Yields as shards finish. Each shard in flight has a thread here, which only waits."""
    escorts = ThreadPoolExecutor(pool.in_flight)
    try:
        patience = job.settings.outage_timeout
        pending = {
            escorts.submit(retry_through_outage, patience, partial(_run_shard, pool, job, shard)): shard
            for shard in shards
        }
        for done in as_completed(pending):
            yield pending[done], done.result()
    finally:
        escorts.shutdown(wait=False, cancel_futures=True)


def _run_shard(pool: Pool, job: Job, shard: Shard) -> Receipt:
    with contextlib.suppress(LostWorkError):
        first = shard.items[0]
        if isinstance(first, Trace) and is_large(first):
            return _spread(pool, job, shard, first)
        return pool.result(pool.submit(steps.audit_whole, job, shard))
    for _ in range(_ISOLATED_ATTEMPTS):
        with contextlib.suppress(LostWorkError):
            return pool.result(pool.submit(steps.audit_suspect, job, shard, watch=False))
    raise AuditorError(f"workers keep dying, even while {shard.items[0].url} is audited in a process of its own")


def _spread(pool: Pool, job: Job, shard: Shard, trace: Trace) -> Receipt:
    split = pool.submit(steps.split_trace, trace)
    pieces = pool.result(split).values
    handles = [split]
    if not isinstance(pieces, UnreadableError):
        size = -(-len(pieces) // (_STEPS_PER_SLOT * pool.slots))
        handles = [
            pool.submit(steps.examine, job, trace.kind, pieces[at : at + size]) for at in range(0, len(pieces), size)
        ]
    return pool.result(pool.submit(steps.conclude, job, shard, after=tuple(handles)))

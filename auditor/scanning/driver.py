"""Seeing a job through a pool, whatever happens to storage and workers on the way.

Listing and auditing go on side by side. This process hands out regions and shards, and never sees a small trace.
"""

import contextlib
import heapq
import itertools
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from msgspec.structs import replace

from auditor.core.kind import Trace
from auditor.errors import AuditorError, UnreadableError
from auditor.io.addresses import is_local
from auditor.io.storage import retry_through_outage
from auditor.io.watchdog import LostWorkError
from auditor.scanning import steps
from auditor.scanning.executors.pool import Pool
from auditor.scanning.progress import Progress, Tally
from auditor.scanning.readers import Readers
from auditor.scanning.shards import Ticket
from auditor.scanning.steps import Job, Receipt
from auditor.scanning.survey import Memory, Order, Survey, survey
from auditor.sources.frontier import Frontier
from auditor.sources.items import Archive
from auditor.sources.source import Source

_STEPS_PER_SLOT = 4
_ATTEMPTS = 3
# A step lists four times as many entries as all before it, within these bounds.
_STEP_ENTRIES = 20_000, 100_000
# Listing runs ahead of auditing until the shards that wait take this much memory.
_WAITING_BYTES = 48 << 20
# So many list while shards wait, and each may bring some megabytes more.
_MOST_SURVEYS = 32


class Driver:
    """`receipts` has all results so far, and `found` the sources that are known to hold a trace."""

    def __init__(self, job: Job, memory: Memory | None, sources: Sequence[Source], progress: Progress) -> None:
        self._job, self._memory, self._progress = job, memory, progress
        self._frontier = Frontier(sources)
        self._waiting: list[tuple[float, int, Ticket]] = []  # the costliest first, so that none is left for the end
        self._waiting_bytes, self._entries, self._numbers = 0, 0, itertools.count()
        self._readers, self._counting = Readers(), threading.Lock()
        self.is_all_local = all(is_local(place.fs) for place in (*sources, job.store) if place)
        self.tally = Tally()
        self.receipts: list[Receipt] = []
        self.found: set[int] = set()

    @property
    def has_work(self) -> bool:
        return self._frontier.has_regions or bool(self._waiting)

    def list_here(self, workers: int, is_enough: Callable[[Tally], bool]) -> None:
        """List in this process, to learn how large the job is."""
        while self._frontier.has_regions and not is_enough(self.tally) and self._waiting_bytes < _WAITING_BYTES:
            order = self._order(workers, takers=1)
            self._surveyed(order, survey(self._job, self._memory, order))

    def run(self, pool: Pool, is_too_slow: Callable[[], bool] = bool) -> None:
        """To the end, unless the pool is too slow. Each step in flight has a thread here, which only waits."""
        self._progress.count(self.tally)
        running: dict[Future[Any], Callable[[Any], None]] = {}
        with _escorts() as escorts:
            while running or (self.has_work and not is_too_slow()):
                while len(running) < pool.in_flight and not is_too_slow() and (step := self._next_step(pool)):
                    running[escorts.submit(retry_through_outage, self._job.settings.outage_timeout, step[0])] = step[1]
                for done in wait(running, return_when=FIRST_COMPLETED).done:
                    running.pop(done)(done.result())

    def _next_step(self, pool: Pool) -> tuple[Callable[[], Any], Callable[[Any], None]] | None:
        """What to run, and what takes its result."""
        slots = max(1, pool.slots)
        takers = (min(slots, _MOST_SURVEYS) if self._waiting else slots) - self._frontier.taken
        if self._frontier.has_regions and takers > 0 and self._waiting_bytes < _WAITING_BYTES:
            order = self._order(slots, takers)
            return partial(_insist, pool, survey, self._job, self._memory, order), partial(self._surveyed, order)
        if not self._waiting:
            return None
        *_, ticket = heapq.heappop(self._waiting)
        self._waiting_bytes -= ticket.held_bytes
        return partial(self._run_shard, pool, ticket), partial(self._audited, ticket.cost)

    def _run_shard(self, pool: Pool, ticket: Ticket) -> list[Receipt]:
        job = self._job
        with contextlib.suppress(LostWorkError):
            first = ticket.open().items[0] if ticket.is_large else None
            if isinstance(first, Trace):
                # Remote traces mostly wait for storage, which they do best side by side.
                is_remote = any(file.is_remote for file in first.files.values())
                with contextlib.nullcontext() if is_remote else pool.room():
                    return [_spread(pool, job, ticket, first)]
            if isinstance(first, Archive):
                from auditor.scanning.feed import SharedArchive

                with self._readers.place(pool, first) as has_place:
                    if has_place:
                        return SharedArchive(pool, job, ticket, self._count).run()
            return [pool.result(pool.submit(steps.audit_whole, job, ticket))]
        for _ in range(_ATTEMPTS):
            with contextlib.suppress(LostWorkError):
                return [pool.result(pool.submit(steps.audit_suspect, job, ticket, watch=False))]
        raise AuditorError(f"workers keep dying, even while {ticket.url} is audited in a process of its own")

    def _order(self, workers: int, takers: int) -> Order:
        entries = min(max(4 * self._entries, _STEP_ENTRIES[0]), _STEP_ENTRIES[1])
        return Order(self._frontier.take(takers), entries, self.tally.cost, workers, uuid.uuid4().hex)

    def _surveyed(self, order: Order, result: Survey) -> None:
        self._frontier.put(order.regions, result.left, result.hauls)
        self._entries += sum(haul.entries for haul in result.hauls)
        self.found |= result.found
        tally = self.tally
        tally.listed = 1 if self._frontier.is_finished else min(self._frontier.done, 0.99)
        tally.listing_seconds += result.seconds
        for ticket in result.tickets:
            heapq.heappush(self._waiting, (-ticket.cost, next(self._numbers), ticket))
            self._waiting_bytes += ticket.held_bytes
            tally.items += ticket.count
            tally.cost += ticket.cost
            tally.overhead += ticket.overhead
        for receipt in result.reused:
            self._keep(receipt)
        self._count(0, result.reused)

    def _audited(self, cost: float, receipts: Sequence[Receipt]) -> None:
        for receipt in receipts:
            self._keep(receipt)
        self._count(cost, receipts)

    def _count(self, cost: float, receipts: Sequence[Receipt], sign: int = 1) -> None:
        """Escorts call this too."""
        with self._counting:
            self.tally.cost_done += sign * cost
            for receipt in receipts:
                self.tally.audited += sign * receipt.traces * (not receipt.is_reused)
                self.tally.reused += sign * receipt.traces * receipt.is_reused
                self.tally.failed += sign * receipt.failed
            if sign > 0:
                self._progress.count(self.tally)

    def _keep(self, receipt: Receipt) -> None:
        self.receipts.append(receipt)
        self.found |= receipt.sources


def run_each(pool: Pool, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
    """The results in order, with few of them held at a time."""
    with _escorts() as escorts:
        coming = (escorts.submit(_insist, pool, function, *arguments) for arguments in calls)
        ahead = list(itertools.islice(coming, pool.in_flight))
        while ahead:
            yield ahead.pop(0).result()
            ahead += itertools.islice(coming, 1)


@contextlib.contextmanager
def _escorts() -> Iterator[ThreadPoolExecutor]:
    escorts = ThreadPoolExecutor(1 << 12)  # started as needed, since a cluster can grow
    try:
        yield escorts
    finally:
        escorts.shutdown(wait=False, cancel_futures=True)


def _insist(pool: Pool, function: Callable[..., Any], *arguments: Any) -> Any:
    """A step that reads no dump. If its worker dies, a neighbour is more likely to blame."""
    for _ in range(2 * _ATTEMPTS):
        with contextlib.suppress(LostWorkError):
            return pool.result(pool.submit(function, *arguments))
    raise AuditorError("workers keep dying or hanging while they list the sources or merge the results")


def _spread(pool: Pool, job: Job, ticket: Ticket, trace: Trace) -> Receipt:
    split = pool.result(pool.submit(steps.split_trace, trace))
    pieces = split.values
    if isinstance(pieces, UnreadableError):
        return pool.result(pool.submit(steps.conclude, job, ticket, split))
    size = -(-len(pieces) // (_STEPS_PER_SLOT * pool.slots))
    handles = [
        pool.submit(steps.examine, job, trace.kind, pieces[at : at + size]) for at in range(0, len(pieces), size)
    ]
    return pool.result(pool.submit(steps.conclude, job, ticket, replace(split, values=[]), after=tuple(handles)))

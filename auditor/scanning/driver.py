"""Seeing a job through an executor, whatever happens to the workers on the way.

Listing and auditing go on side by side. This process hands out regions and shards, and never sees a small trace.
"""

import contextlib
import heapq
import itertools
import sys
import uuid
from collections.abc import Callable, Generator, Sequence
from typing import Any

from msgspec.structs import replace

from auditor.errors import AuditorError, UnreadableError
from auditor.io.storage import retry_through_outage
from auditor.io.watchdog import LostWorkError
from auditor.scanning import steps
from auditor.scanning.executors.base import Chain, Executor, Step, run_chains
from auditor.scanning.planning import Plan, PlanRequest, Reuse, plan
from auditor.scanning.progress import Progress, Tally
from auditor.scanning.shards import PlannedShard, can_be_divided
from auditor.scanning.steps import Job, ShardResult
from auditor.sources.frontier import Frontier
from auditor.sources.source import Source

_STEPS_PER_WORKER = 4
_ATTEMPTS = 3
# A step lists four times as many entries as all before it, within these bounds.
_STEP_ENTRIES = 4000, 100_000
# Listing runs ahead of auditing until the shards that wait take this much memory.
_WAITING_BYTES = 48 << 20
# So many list while shards wait, and each may bring some megabytes more.
_MOST_LISTING = 32
# Each worker that shares an archive reads all of it, so more would gain little.
_MOST_SHARING = 8


class Driver:
    """`results` has all so far, and `found` the sources that are known to hold a trace."""

    def __init__(self, job: Job, reuse: Reuse | None, sources: Sequence[Source], progress: Progress) -> None:
        self._job, self._reuse, self._progress = job, reuse, progress
        self._frontier = Frontier(sources)
        # The costliest first, so that none is left for the end.
        self._waiting: list[tuple[float, int, PlannedShard]] = []
        self._waiting_bytes, self._entries, self._numbers = 0, 0, itertools.count()
        urls = [*(source.given for source in sources), job.store.url() if job.store else ""]
        self.can_leave_this_process = not any("memory://" in url for url in urls)
        self.tally = Tally()
        self.results: list[ShardResult] = []
        self.found: set[int] = set()

    @property
    def has_work(self) -> bool:
        return self._frontier.has_regions or bool(self._waiting)

    @property
    def most_steps(self) -> int:
        """How many could run at once."""
        is_open = self._frontier.has_regions or any(shard.is_divisible for *_, shard in self._waiting)
        return sys.maxsize if is_open else len(self._waiting)

    def list_here(self, workers: int, is_enough: Callable[[Tally], bool]) -> None:
        """List in this process, to learn how large the job is."""
        while self._frontier.has_regions and not is_enough(self.tally) and self._waiting_bytes < _WAITING_BYTES:
            step = Step(plan, (self._job, self._reuse, request := self._request(workers, takers=1)))
            self._take_plan(request, retry_through_outage(self._job.settings.outage_timeout, step.call))

    def run(self, executor: Executor) -> None:
        self._progress.count(self.tally)
        run_chains(executor, lambda: self._next_chain(executor.workers))

    def _next_chain(self, workers: int) -> Chain | None:
        takers = (min(workers, _MOST_LISTING) if self._waiting else workers) - self._frontier.taken
        if self._frontier.has_regions and takers > 0 and self._waiting_bytes < _WAITING_BYTES:
            return self._list(self._request(workers, takers))
        if not self._waiting:
            return None
        *_, shard = heapq.heappop(self._waiting)
        self._waiting_bytes -= shard.held_bytes
        return self._audit(shard, workers)

    def _request(self, workers: int, takers: int) -> PlanRequest:
        entries = min(max(4 * self._entries, _STEP_ENTRIES[0]), _STEP_ENTRIES[1])
        return PlanRequest(self._frontier.take(takers), entries, self.tally.cost, workers, uuid.uuid4().hex)

    def _list(self, request: PlanRequest) -> Chain:
        self._take_plan(request, (yield from insisting(plan, self._job, self._reuse, request)))

    def _take_plan(self, request: PlanRequest, planned: Plan) -> None:
        self._frontier.put(request.regions, planned.rest)
        self._entries += planned.entries
        self.found |= planned.found
        self.tally.listed = 1 if self._frontier.is_finished else min(self._frontier.done, 0.99)
        self.tally.listing_seconds += planned.seconds
        for shard in planned.shards:
            self._add(shard)
            self.tally.cost += shard.cost
            self.tally.unlocked_cost += shard.unlocked_cost
        self.tally.reused += sum(result.traces for result in planned.reused)
        self._keep(planned.reused)

    def _add(self, shard: PlannedShard) -> None:
        heapq.heappush(self._waiting, (-shard.cost, next(self._numbers), shard))
        self._waiting_bytes += shard.held_bytes

    def _audit(self, shard: PlannedShard, workers: int) -> Chain:
        if shard.is_divisible and shard.open().entries[0].slice is not None:
            self._share_archive(shard, workers)
            return
        try:
            if shard.is_divisible and workers > 1:
                results = yield from self._in_pieces(shard, workers)
            else:
                [results] = yield [Step(steps.audit_whole, (self._job, shard))]
        except LostWorkError:
            results = yield from self._isolated(shard)
        self.tally.cost_done += shard.cost
        self.tally.audited += sum(result.traces for result in results)
        self.tally.failed += sum(result.failed for result in results)
        self._keep(results)

    def _share_archive(self, planned: PlannedShard, workers: int) -> None:
        """Deal its slices out to as many workers as its part of the remaining work would keep busy."""
        shard, part = planned.open(), planned.cost / max(self.tally.cost - self.tally.cost_done, planned.cost)
        count = max(1, min(round(workers * part), len(shard.entries), _MOST_SHARING))
        for number in range(count):
            own = replace(shard, entries=shard.entries[number::count], key=f"{shard.key}-{number}")
            self._add(PlannedShard(own, planned.url, cost=planned.cost / count))

    def _in_pieces(self, shard: PlannedShard, workers: int) -> Generator[list[Step], list[Any], list[ShardResult]]:
        job, entries = self._job, shard.open().entries
        index = next(index for index, entry in enumerate(entries) if can_be_divided(entry))
        trace = entries[index].item
        [split] = yield [Step(steps.split_trace, (trace,))]
        partials = [split]
        if not isinstance(pieces := split.values, UnreadableError):
            size, split.values = -(-len(pieces) // (_STEPS_PER_WORKER * workers)), []
            groups = (pieces[at : at + size] for at in range(0, len(pieces), size))
            partials += yield [Step(steps.examine, (job, trace, group)) for group in groups]
        [results] = yield [Step(steps.conclude, (job, shard, index, partials))]
        return results

    def _isolated(self, shard: PlannedShard) -> Generator[list[Step], list[Any], list[ShardResult]]:
        for _ in range(_ATTEMPTS):
            with contextlib.suppress(LostWorkError):
                [results] = yield [Step(steps.audit_suspect, (self._job, shard), is_watched=False)]
                return results
        raise AuditorError(f"workers keep dying, even while {shard.url} is audited in a process of its own")

    def _keep(self, results: Sequence[ShardResult]) -> None:
        self.results += results
        self.found.update(*(result.sources for result in results))
        self._progress.count(self.tally)


def insisting(function: Callable[..., Any], *arguments: Any) -> Generator[list[Step], list[Any], Any]:
    """The result of a step that reads no dump. If its worker dies, a neighbour is more likely to blame."""
    for _ in range(2 * _ATTEMPTS):
        with contextlib.suppress(LostWorkError):
            [result] = yield [Step(function, arguments)]
            return result
    raise AuditorError("workers keep dying or hanging while they list the sources or merge the results")

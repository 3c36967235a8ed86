"""The functions that workers run. They read and write storage themselves, and return little."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from itertools import groupby
from typing import Any

import msgspec

from auditor.core.findings import Outcome
from auditor.core.kind import DivisibleKind, Trace
from auditor.errors import UnreadableError
from auditor.io.files import take_unavailable
from auditor.io.watchdog import beat
from auditor.kinds.registry import KINDS
from auditor.scanning.audit import Audited, attempt, audit_shard, examine_pieces
from auditor.scanning.shards import PlannedShard, Shard
from auditor.scanning.tables import Tabulator
from auditor.settings import Settings
from auditor.sources.items import identity
from auditor.store.folder import Folder
from auditor.store.parts import Chunk, Part, Rows


class Job(msgspec.Struct, frozen=True):
    """Rows go to the folder `work` of the store, or without one back to the job's own process."""

    settings: Settings
    store: Folder | None = None
    work: str = ""


class ShardResult(msgspec.Struct, frozen=True):
    """`sources` are those that gave a row. The rows are in `chunks`, or without a store in `rows`."""

    traces: int
    failed: int
    sources: set[int]
    chunks: list[Chunk] = []
    rows: list[Rows] = []


class Partial(msgspec.Struct):
    """What one step on a large trace gave, and how long it took."""

    values: Sequence[Any] | UnreadableError
    seconds: float
    lacked_a_file: bool

    @classmethod
    def of(cls, action: Callable[[], Sequence[Any]]) -> "Partial":
        started = time.perf_counter()
        return cls(attempt(action), time.perf_counter() - started, bool(take_unavailable()))


def audit_whole(job: Job, planned: PlannedShard) -> list[ShardResult]:
    shard = planned.open()
    with closing(audit_shard(shard, job.settings.rules)) as results:
        return _save(job, shard, results)


def audit_suspect(job: Job, planned: PlannedShard) -> list[ShardResult]:
    from auditor.scanning.isolation import audit_isolated

    shard = planned.open()
    results = audit_isolated(shard, job.settings.rules, job.settings.trace_timeout)
    return _save(job, shard, sorted(results, key=lambda result: result.entry))


def split_trace(trace: Trace) -> Partial:
    return Partial.of(lambda: _kind(trace).split(trace))


def examine(job: Job, trace: Trace, pieces: Sequence[Any]) -> Partial:
    return Partial.of(lambda: examine_pieces(_kind(trace), pieces, job.settings.rules))


def conclude(job: Job, planned: PlannedShard, index: int, partials: Sequence[Partial]) -> list[ShardResult]:
    """The last step on the shard's large trace, which also audits any other trace of its folder."""
    shard, started = planned.open(), time.perf_counter()
    trace = shard.entries[index].item
    assert isinstance(trace, Trace)

    def outcome() -> Outcome:
        values: list[Any] = []
        for partial in partials:
            if isinstance(partial.values, UnreadableError):
                raise partial.values
            values += partial.values
        return _kind(trace).conclude(values, job.settings.rules)

    result, concluded = Audited.of(index, trace), attempt(outcome)
    result.outcome = Outcome(failure=concluded) if isinstance(concluded, UnreadableError) else concluded
    result.seconds = time.perf_counter() - started + sum(partial.seconds for partial in partials)
    result.lacked_a_file = bool(take_unavailable()) or any(partial.lacked_a_file for partial in partials)
    return _save(job, shard, [result, *audit_shard(shard, job.settings.rules, skip={identity(trace)})])


def _kind(trace: Trace) -> DivisibleKind:
    kind = KINDS[trace.kind]
    assert isinstance(kind, DivisibleKind)
    return kind


def _save(job: Job, shard: Shard, results: Iterable[Audited]) -> list[ShardResult]:
    """As one part. A long shard leaves one for each slice, so that a scan which is stopped keeps those."""
    saved, left = [], set(range(len(shard.entries)))
    if shard.is_long:
        for index, own in groupby(results, lambda result: result.entry):
            saved.append(_save_part(job, shard, {index}, own, f"{shard.key}-{index}"))
            left.remove(index)
    return [*saved, _save_part(job, shard, left, () if shard.is_long else results, shard.key)]


def _save_part(job: Job, shard: Shard, entries: set[int], results: Iterable[Audited], key: str) -> ShardResult:
    tabulator = Tabulator(shard, entries, job.settings)
    if not job.store:
        rows = list(tabulator.rows(results))
        return ShardResult(tabulator.traces, tabulator.failed, tabulator.sources, rows=rows)
    part = Part(tabulator.rows(results))
    beat(is_waiting=True)  # all that is left is to write
    return ShardResult(tabulator.traces, tabulator.failed, tabulator.sources, part.write(job.store, job.work, key))

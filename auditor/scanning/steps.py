"""The functions that workers run. They read and write storage themselves and return only a receipt."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from auditor.core.findings import Outcome
from auditor.core.kind import DivisibleKind, Trace
from auditor.errors import UnreadableError
from auditor.io.files import take_unavailable
from auditor.io.watchdog import beat
from auditor.kinds.registry import KINDS
from auditor.scanning.audit import Audited, attempt, audit_shard, examine_pieces
from auditor.scanning.shards import Shard, Ticket
from auditor.scanning.tables import Tabulator
from auditor.settings import Settings
from auditor.store.folder import Folder
from auditor.store.parts import Chunk, Part, Rows


class Job(msgspec.Struct, frozen=True):
    """Results go to the folder `work` of the store, or without one into the receipt."""

    settings: Settings
    store: Folder | None = None
    work: str = ""


class Receipt(msgspec.Struct, frozen=True):
    """`sources` are those that gave a row. The rows are in `chunks`, or without a store in `rows`."""

    traces: int
    failed: int
    sources: set[int]
    chunks: list[Chunk] = []
    rows: list[Rows] = []
    is_reused: bool = False


class Step(msgspec.Struct, frozen=True):
    """What one step on a large trace gave, and how long it took."""

    values: Sequence[Any] | UnreadableError
    seconds: float
    lacked_a_file: bool

    @classmethod
    def of(cls, action: Callable[[], Sequence[Any]]) -> "Step":
        started = time.perf_counter()
        return cls(attempt(action), time.perf_counter() - started, bool(take_unavailable()))


def audit_whole(job: Job, ticket: Ticket) -> Receipt:
    shard = ticket.open()
    return deliver(job, shard, audit_shard(shard, job.settings.rules))


def audit_suspect(job: Job, ticket: Ticket) -> Receipt:
    from auditor.scanning.executors.isolation import audit_isolated

    shard = ticket.open()
    return deliver(job, shard, audit_isolated(shard, job.settings.rules, job.settings.trace_timeout))


def split_trace(trace: Trace) -> Step:
    return Step.of(lambda: _kind(trace.kind).split(trace))


def examine(job: Job, kind: str, pieces: Sequence[Any]) -> Step:
    return Step.of(lambda: examine_pieces(_kind(kind), pieces, job.settings.rules))


def conclude(job: Job, ticket: Ticket, *steps: Step) -> Receipt:
    shard = ticket.open()
    result, started = Audited.of(0, shard.items[0]), time.perf_counter()

    def outcome() -> Outcome:
        partials: list[Any] = []
        for step in steps:
            if isinstance(step.values, UnreadableError):
                raise step.values
            partials += step.values
        return _kind(result.kind).conclude(partials, job.settings.rules)

    concluded = attempt(outcome)
    result.outcome = Outcome(failure=concluded) if isinstance(concluded, UnreadableError) else concluded
    result.seconds = time.perf_counter() - started + sum(step.seconds for step in steps)
    result.lacked_a_file = bool(take_unavailable()) or any(step.lacked_a_file for step in steps)
    return deliver(job, shard, [result])


def _kind(name: str | None) -> DivisibleKind:
    kind = KINDS[name or ""]
    assert isinstance(kind, DivisibleKind)
    return kind


def deliver(job: Job, shard: Shard, results: Iterable[Audited], key: str | None = None) -> Receipt:
    tabulator = Tabulator(shard, job.settings.case_pattern)
    if not job.store:
        rows = list(tabulator.rows(results))
        return Receipt(tabulator.traces, tabulator.failed, tabulator.sources, rows=rows)
    part = Part(tabulator.rows(results))
    beat(is_waiting=True)  # all that is left is to write
    chunks = part.write(job.store, job.work, key or shard.key)
    return Receipt(tabulator.traces, tabulator.failed, tabulator.sources, chunks)

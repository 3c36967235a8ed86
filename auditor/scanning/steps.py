"""The functions that workers run. They read and write storage themselves and return only a receipt."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from auditor.core.findings import Outcome
from auditor.core.kind import DivisibleKind, Trace
from auditor.errors import UnreadableError
from auditor.io.watchdog import beat
from auditor.kinds.registry import KINDS
from auditor.scanning.audit import Audited, attempt, audit_shard, examine_pieces
from auditor.scanning.executors.isolation import audit_isolated
from auditor.scanning.shards import Shard
from auditor.scanning.tables import tabulate
from auditor.settings import Settings
from auditor.store.folder import Folder
from auditor.store.parts import write_part
from auditor.store.schema import Tables


@dataclass(frozen=True)
class Job:
    """Results go to the folder `work` of the store, or without one into the receipt."""

    settings: Settings
    store: Folder | None = None
    work: str = ""


@dataclass(frozen=True)
class Receipt:
    traces: int
    failed: int
    part: str | Tables


@dataclass(frozen=True)
class Step:
    """What one step on a large trace gave, and how long it took."""

    values: Sequence[Any] | UnreadableError
    seconds: float


def audit_whole(job: Job, shard: Shard) -> Receipt:
    return _deliver(job, shard, audit_shard(shard, job.settings.rules))


def audit_suspect(job: Job, shard: Shard) -> Receipt:
    return _deliver(job, shard, audit_isolated(shard, job.settings.rules, job.settings.trace_timeout))


def split_trace(trace: Trace) -> Step:
    started = time.perf_counter()
    return Step(attempt(lambda: _kind(trace.kind).split(trace)), time.perf_counter() - started)


def examine(job: Job, kind: str, pieces: Sequence[Any]) -> Step:
    started = time.perf_counter()
    return Step(attempt(lambda: examine_pieces(_kind(kind), pieces, job.settings.rules)), time.perf_counter() - started)


def conclude(job: Job, shard: Shard, *steps: Step) -> Receipt:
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
    return _deliver(job, shard, [result])


def _kind(name: str | None) -> DivisibleKind:
    kind = KINDS[name or ""]
    assert isinstance(kind, DivisibleKind)
    return kind


def _deliver(job: Job, shard: Shard, results: Iterable[Audited]) -> Receipt:
    tables = tabulate(shard, results, job.settings.case_pattern)
    beat(is_waiting=True)  # all that is left is to write
    failed = len(tables.traces) - int((tables.traces["verdict"] == "clean").sum())
    return Receipt(
        len(tables.traces), failed, write_part(job.store, job.work, shard.key, tables) if job.store else tables
    )

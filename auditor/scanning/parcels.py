"""The workers' side of a shared archive: one of them reads it, and steps on each draw parcels of traces from it.

A parcel is made only when a step asks for one, which bounds memory.
"""

import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial

import msgspec
import polars as pl

from auditor.errors import AuditorError
from auditor.io.files import File
from auditor.io.storage import retry_through_outage
from auditor.io.watchdog import LostHostError, LostWorkError, awaiting_storage, watched
from auditor.kinds.registry import finder_for
from auditor.scanning.audit import audit_shard
from auditor.scanning.executors.isolation import audit_isolated
from auditor.scanning.shards import Shard
from auditor.scanning.steps import Job, Receipt, deliver
from auditor.sources.archives.unpacking import Batch, Unpacking
from auditor.sources.items import Archive
from auditor.store.parts import Part, chunks_of


@dataclass(frozen=True)
class End:
    """`keys` are those of the parcels that together are the archive."""

    keys: list[str]


@dataclass(frozen=True)
class Done:
    """The rows of a parcel. The reader had got through the share `read` of the archive."""

    key: str
    receipt: Receipt
    is_certain: bool = True
    read: float = 0


Drawn = tuple[Batch, float] | End


class Feed:
    """Each call gives the next parcel that is not `done`."""

    def __init__(self, job: Job, shard: Shard, done: Collection[str]) -> None:
        self._drawn = self._read(job, shard, done)
        self._timeout, self._lock = job.settings.trace_timeout, threading.Lock()
        self._last: End | Exception | None = None

    def __call__(self) -> Drawn:
        with awaiting_storage(), self._lock:  # the reading has a watch of its own
            if isinstance(self._last, Exception):
                raise self._last
            try:
                drawn = self._last or watched(partial(next, self._drawn), self._timeout)
            except (LostWorkError, MemoryError):
                self._last = LostHostError()
                raise self._last from None
            except AuditorError as error:
                self._last = error
                raise
            self._last = drawn if isinstance(drawn, End) else None
            return drawn

    @staticmethod
    def _read(job: Job, shard: Shard, done: Collection[str]) -> Iterator[Drawn]:
        [archive] = shard.items
        assert isinstance(archive, Archive)
        file = _Followed(archive.file.size, archive.file.modified, archive.file, job.settings.outage_timeout)
        unpacking = Unpacking(replace(archive, file=file), finder_for(job.settings.rules, shard.selection))
        for parcel in unpacking.batches(guess=True):
            if parcel.key in done:
                parcel.taken()
            else:
                yield parcel.taken(), file.reached / file.size
        yield End(unpacking.keys)


@dataclass(slots=True, eq=False)
class _Followed(File):
    """Waits out an outage where it is, since starting again would mean unpacking all once more."""

    file: File
    patience: float
    reached: int = 0

    def _read(self, start: int, stop: int) -> bytes:
        self.reached = start
        return retry_through_outage(self.patience, partial(self.file.read, start, stop))


def audit_parcel(job: Job, whole: Shard, feed: Callable[[], Drawn], is_suspect: bool) -> Done | End:
    drawn, settings = feed(), job.settings
    if isinstance(drawn, End):
        return drawn
    parcel, read = drawn
    count = len(parcel.items)
    shard = msgspec.structs.replace(
        whole, items=parcel.items, stamps=whole.stamps * count, sources=whole.sources * count
    )
    if is_suspect:
        results = audit_isolated(shard, settings.rules, settings.trace_timeout)
    else:
        results = list(audit_shard(shard, settings.rules))
    is_certain = all(result.is_certain for result in results)
    # Under another name, no later scan finds it.
    return Done(parcel.key, deliver(job, shard, results, parcel.key + "-open" * (not is_certain)), is_certain, read)


def copy_parcel(job: Job, sources: set[int], path: str, key: str, keeps_stamp: bool) -> Done | None:
    """A parcel's rows as a part of this run. None if they are damaged or gone."""
    assert job.store
    try:
        rows = [(chunk.table, chunk.read(job.store)) for chunk in chunks_of(job.store, path)]
    except (AuditorError, pl.exceptions.PolarsError):
        return None
    if not keeps_stamp:
        rows = [
            (table, own.with_columns(stamp=pl.lit(None, pl.String)) if table == "inputs" else own)
            for table, own in rows
        ]
    traces = sum(len(own) for table, own in rows if table == "traces")
    chunks = Part(rows).write(job.store, job.work, key)
    return Done(key, Receipt(traces, 0, sources if traces else set(), chunks, is_reused=True))

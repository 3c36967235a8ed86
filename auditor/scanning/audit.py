"""Auditing a shard: a plain function from files to outcomes, which does not know where it runs."""

import time
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate, groupby
from typing import TypeVar

import msgspec
import polars as pl

from auditor.core.findings import Outcome
from auditor.core.kind import DivisibleKind, Trace
from auditor.core.record_kind import record_of
from auditor.core.records import DumpRecord, RunRecord
from auditor.errors import AuditorError, UnavailableError, UnreadableError
from auditor.io.addresses import is_local, redact
from auditor.io.compression import any_compressed, as_stored, inflate, stored_as
from auditor.io.files import File, StoredFile, fetch, take_unavailable
from auditor.io.sharing import sharing_files
from auditor.io.watchdog import awaiting_storage, beat
from auditor.kinds.registry import KINDS, RULES, finder_for
from auditor.scanning.shards import LARGE_TRACE_BYTES, Shard, is_large, is_read_whole, reading_seconds
from auditor.scanning.tuning import return_free_memory
from auditor.sources.discovery import Finder
from auditor.sources.items import Archive, Identity, Item, Unreadable, files_of, identity

Result = TypeVar("Result")

# Small traces are audited together, up to this estimated cost, since a NumPy call costs more than a small file.
BATCH_SECONDS = 0.08
BATCH_TRACES = 1000
_REMOTE_BATCH_TRACES = 200  # so that even a small shard fetches one batch while it audits another
_SMALL_EXTRA_BYTES = 64 << 10  # costs less to fetch in vain than to wait for
_LARGE_SECONDS = 0.5  # such a folder needs one block of memory, for which what earlier ones left is of no use
_BATCH_FINDINGS = 2500
# For each kind, the findings per byte in the last batch of this process. At first it is about the most there can be.
_densities: dict[str, float] = defaultdict(lambda: 1 / 300)

_Found = tuple[int, Trace | Unreadable]  # with the index of its entry


class Audited(msgspec.Struct):
    """A trace or what is unreadable, without its files. `entry` is the index in the shard of what it came from.

    It `lacked_a_file` if a passing fault kept one from it, even one that the audit could do without.
    """

    entry: int
    url: str
    name: str
    kind: str | None
    size: int
    modified: float | None
    outcome: Outcome = msgspec.field(default_factory=Outcome)
    seconds: float = 0
    lacked_a_file: bool = False
    record: RunRecord | DumpRecord | UnreadableError | None = None

    @property
    def is_certain(self) -> bool:
        """Whether the same files would give the same rows again."""
        is_unavailable = any(isinstance(error, UnavailableError) for error in (self.outcome.failure, self.record))
        return not (self.lacked_a_file or self.outcome.met_a_bug or is_unavailable)

    @classmethod
    def of(cls, index: int, item: Item) -> "Audited":
        kind, size = (item.kind, item.size) if isinstance(item, Trace) else (None, 0)
        modified = (
            item.modified
            if isinstance(item, Unreadable)
            else max([file.modified for file in files_of(item).values()], default=None)
        )
        record = attempt(lambda: record_of(item)) if isinstance(item, Trace) else None
        return cls(index, item.url, item.name or item.url.rpartition("/")[2], kind, size, modified, record=record)


def audit_shard(
    shard: Shard,
    rules: Collection[str],
    skip: Collection[Identity] = (),
    announce: Callable[[Audited], None] | None = None,
) -> Generator[Audited, None, None]:
    """With `announce`, traces are audited one at a time, and each trace and archive is named beforehand.

    Close it in the thread that began it, which holds what the traces of a batch share.
    """
    if unknown := set(rules) - RULES.keys():
        raise AuditorError(f"a worker does not know the rule {min(unknown)}; add its kind to the registry's file")
    found = _unpack(shard, finder_for(rules, shard.selection), skip, announce)
    if announce:
        for index, item in found:
            announce(Audited.of(index, item))
            yield from _audit_batch(_inflated([(index, item)]), rules)
        return
    is_prefetched = all(isinstance(entry.item, Trace) and _is_remote(entry.item) for entry in shard.entries)
    for _, own in groupby(found, lambda found: shard.is_long and found[0]):
        folders = (list(folder) for _, folder in groupby(own, lambda found: found[1].url))
        batches = map(_fetched, _batches(folders))
        for batch in _one_ahead(batches) if is_prefetched else batches:
            for some in _by_true_size(batch):
                if sum(reading_seconds(item) for _, item in some[:2] if isinstance(item, Trace)) > _LARGE_SECONDS:
                    return_free_memory()
                with sharing_files():
                    yield from _audit_by_kind(some, rules)
                some.clear()  # the loops above would hold its files while they read the next


def attempt(action: Callable[[], Result]) -> Result | UnreadableError:
    """The result, or why the input is unreadable. Failures of storage or of the job still raise."""
    try:
        return action()
    except UnreadableError as error:
        return error.with_traceback(None)
    except AuditorError:
        raise
    except MemoryError:
        return UnavailableError("auditing it needs more memory than this worker has")
    except (Exception, pl.exceptions.PanicException) as error:
        return UnavailableError(
            f"the auditor failed on it, which is a bug: {type(error).__name__}: {redact(error)[:300]}"
        )


def _unpack(
    shard: Shard, finder: Finder, skip: Collection[Identity], announce: Callable[[Audited], None] | None
) -> Iterator[_Found]:
    slices = {entry.slice: index for index, entry in enumerate(shard.entries) if entry.slice is not None}
    for index, entry in enumerate(shard.entries[:1] if slices else shard.entries):
        if identity(item := entry.item) in skip:
            continue
        if not isinstance(item, Archive):
            yield index, item
            continue
        from auditor.sources.archives.unpacking import unpack, unpack_slices

        members = (
            unpack_slices(item, finder, sorted(slices)) if slices else ((None, one) for one in unpack(item, finder))
        )
        while True:
            if announce:
                announce(Audited.of(index, item))
            number, member = next(members, (None, None))
            if member is None:
                break
            if identity(member) not in skip and not (slices and 0 not in slices and _is_lasting_failure(item, member)):
                yield index if number is None else slices[number], member


def _is_lasting_failure(archive: Archive, item: Item) -> bool:
    """Each step that shares the archive meets it, and the one with the first slice reports it."""
    return isinstance(item, Unreadable) and item.url == archive.url and not isinstance(item.error, UnavailableError)


def _is_remote(item: Item) -> bool:
    return any(file.is_remote for file in files_of(item).values())


def _batches(folders: Iterable[list[_Found]]) -> Iterator[list[_Found]]:
    """The traces of one folder stay together, since they may share a file. A large folder is a batch of its own."""
    batch, seconds = list[_Found](), 0.0
    for folder in folders:
        own = sum(reading_seconds(item) for _, item in folder if isinstance(item, Trace))
        if own > BATCH_SECONDS:
            yield folder
            continue
        batch += folder
        seconds += own
        is_full = len(batch) >= BATCH_TRACES or (len(batch) >= _REMOTE_BATCH_TRACES and _is_remote(folder[0][1]))
        if is_full or seconds > BATCH_SECONDS:
            yield batch
            batch, seconds = [], 0
    if batch:
        yield batch


def _fetched(batch: list[_Found]) -> list[_Found]:
    """Local files and large ones are read when their turn comes, so that they are not all held at once."""
    traces = [item for _, item in batch if isinstance(item, Trace) and item.files]
    traces = [one for one in traces if not _is_local(next(iter(one.files.values()))) and one.size <= LARGE_TRACE_BYTES]
    if not traces:
        return batch
    extras = (file for trace in traces for file in trace.extras.values() if file.size <= _SMALL_EXTRA_BYTES)
    files = list(dict.fromkeys([*(file for trace in traces for file in trace.files.values()), *extras]))
    held = fetch(list(map(as_stored, files)))
    return _with_files(batch, {file: stored_as(file, content) for file, content in zip(files, held, strict=True)})


def _is_local(file: File) -> bool:
    return isinstance(file := as_stored(file), StoredFile) and is_local(file.fs)


def _one_ahead(batches: Iterator[list[_Found]]) -> Iterator[list[_Found]]:
    with ThreadPoolExecutor(1) as background:
        coming = background.submit(next, batches, None)
        while True:
            with awaiting_storage():
                batch = coming.result()
            if batch is None:
                return
            coming = background.submit(next, batches, None)
            yield batch


def _by_true_size(batch: list[_Found]) -> Iterable[list[_Found]]:
    """The size of a compressed table is only known once it is unpacked, so such a batch is cut again."""
    if not any(any_compressed(files_of(item).values()) for _, item in batch):
        return [batch]
    return _batches(_inflated(list(folder)) for _, folder in groupby(batch, lambda found: found[1].url))


def _inflated(folder: list[_Found]) -> list[_Found]:
    """Copies, so that what is unpacked goes with its batch and does not stay with the shard."""
    packed = {file for _, item in folder for file in files_of(item).values() if any_compressed([file])}
    folder = _with_files(folder, {file: stored_as(file, as_stored(file)) for file in packed})
    traces = (item for _, item in folder if isinstance(item, Trace))
    inflate(file for trace in traces for name, file in trace.files.items() if not is_read_whole(name))
    return folder


def _with_files(batch: list[_Found], new: dict[File, File]) -> list[_Found]:
    def renewed(files: dict[str, File]) -> dict[str, File]:
        return {name: new.get(file, file) for name, file in files.items()}

    return [
        (index, replace(item, files=renewed(item.files), extras=renewed(item.extras)))
        if isinstance(item, Trace)
        else (index, item)
        for index, item in batch
    ]


def _audit_by_kind(batch: Sequence[_Found], rules: Collection[str]) -> Iterator[Audited]:
    kinds: dict[str, list[tuple[int, Trace]]] = {}
    for index, item in batch:
        if isinstance(item, Trace):
            kinds.setdefault(item.kind, []).append((index, item))
        else:
            yield from _audit_batch([(index, item)], rules)
    for kind, own in kinds.items():
        # Findings are all in memory at once, so where there were many, less is audited at a time.
        sizes, start = list(accumulate((trace.size for _, trace in own), initial=0)), 0
        while start < len(own):
            end, findings = max(start + 1, bisect(sizes, sizes[start] + _BATCH_FINDINGS / _densities[kind]) - 1), 1
            for result in _audit_batch(own[start:end], rules):
                findings += len(result.outcome.findings)
                yield result
            _densities[kind], start = findings / max(sizes[end] - sizes[start], 1 << 16), end


def _audit_batch(batch: Sequence[_Found], rules: Collection[str]) -> Iterator[Audited]:
    """If the batch fails, halve it until the trace to blame stands alone."""
    beat()
    started = time.perf_counter()
    outcomes = attempt(lambda: _outcomes([item for _, item in batch], rules))
    if isinstance(outcomes, UnreadableError):
        if len(batch) > 1:
            yield from _audit_batch(batch[: len(batch) // 2], rules)
            yield from _audit_batch(batch[len(batch) // 2 :], rules)
            return
        outcomes = [Outcome(failure=outcomes)]
    results = [Audited.of(*found) for found in batch]
    if unavailable := take_unavailable():
        for result, (_, item) in zip(results, batch, strict=True):
            result.lacked_a_file = not unavailable.isdisjoint(files_of(item).values())
    rate = (time.perf_counter() - started) / sum(result.size + 1 for result in results)
    for result, outcome in zip(results, outcomes, strict=True):
        result.outcome, result.seconds = outcome, rate * (result.size + 1)
    yield from results


def _outcomes(items: Sequence[Trace | Unreadable], rules: Collection[str]) -> list[Outcome]:
    first = items[0]
    if isinstance(first, Unreadable):
        return [Outcome(failure=first.error)]
    kind = KINDS[first.kind]
    if is_large(first) and isinstance(kind, DivisibleKind):
        return [kind.conclude(examine_pieces(kind, kind.split(first), rules), rules)]
    return kind.audit([item for item in items if isinstance(item, Trace)], rules)


def examine_pieces(kind: DivisibleKind, pieces: Sequence[object], rules: Collection[str]) -> list[object]:
    partials = []
    for piece in pieces:
        beat()
        partials.append(kind.examine(piece, rules))
    return partials

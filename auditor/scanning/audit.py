"""Auditing a shard: a plain function from files to outcomes, which does not know where it runs."""

import time
from bisect import bisect
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate, islice
from typing import TypeVar

import msgspec
import polars as pl

from auditor.core.findings import Outcome
from auditor.core.kind import DivisibleKind, Trace
from auditor.errors import AuditorError, UnavailableError, UnreadableError
from auditor.io.addresses import is_local, redact
from auditor.io.compression import any_compressed, as_stored, inflate, stored_as
from auditor.io.files import File, StoredFile, fetch, take_unavailable
from auditor.io.watchdog import awaiting_storage, beat
from auditor.kinds.registry import KINDS, finder_for
from auditor.scanning.shards import LARGE_TRACE_BYTES, Shard, is_large
from auditor.sources.discovery import Finder
from auditor.sources.items import Archive, Identity, Item, Unreadable, files_of, identity

Result = TypeVar("Result")

# Small traces are parsed together, since a NumPy call costs more than a small file does.
BATCH_BYTES = 8 << 20
BATCH_TRACES = 1000
_BATCH_FINDINGS = 2500
_REMOTE_BATCH_TRACES = 200  # so that even a small shard fetches one batch while it audits another


class Audited(msgspec.Struct):
    """A trace or an obstacle, without its files. `item` is the index in the shard of what it came from.

    It `lacked_a_file` if a passing fault kept one from it, even one that the audit could do without.
    """

    item: int
    url: str
    name: str
    kind: str | None
    size: int
    modified: float | None
    outcome: Outcome = msgspec.field(default_factory=Outcome)
    seconds: float = 0
    lacked_a_file: bool = False

    @property
    def is_certain(self) -> bool:
        """Whether the same files would give the same rows again."""
        return not (self.lacked_a_file or self.outcome.met_a_bug or isinstance(self.outcome.failure, UnavailableError))

    @classmethod
    def of(cls, index: int, item: Item) -> "Audited":
        kind, size = (item.kind, item.size) if isinstance(item, Trace) else (None, 0)
        modified = (
            item.modified
            if isinstance(item, Unreadable)
            else max([file.modified for file in files_of(item).values()], default=None)
        )
        return cls(index, item.url, item.name or item.url.rpartition("/")[2], kind, size, modified)


def audit_shard(
    shard: Shard,
    rules: Collection[str],
    skip: Collection[Identity] = (),
    announce: Callable[[Audited], None] | None = None,
) -> Iterator[Audited]:
    """With `announce`, traces are audited one at a time, and each trace and archive is named beforehand."""
    found = _unpack(shard, finder_for(rules, shard.selection), skip, announce)
    if announce:
        for index, item in found:
            announce(Audited.of(index, item))
            yield from _audit_batch([_inflated((index, item))], rules)
        return
    batches = map(_fetched, _batches(found))
    is_prefetched = all(isinstance(item, Trace) and _is_remote(item) for item in shard.items)
    for batch in _one_ahead(batches) if is_prefetched else batches:
        is_packed = any(isinstance(item, Trace) and any_compressed(item.files.values()) for _, item in batch)
        for some in _batches(map(_inflated, batch)) if is_packed else [batch]:
            yield from _audit_bounded(some, rules)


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


_Found = tuple[int, Trace | Unreadable]


def _unpack(
    shard: Shard, finder: Finder, skip: Collection[Identity], announce: Callable[[Audited], None] | None
) -> Iterator[_Found]:
    for index, item in enumerate(shard.items):
        if identity(item) in skip:
            continue
        if not isinstance(item, Archive):
            yield index, item
        else:
            from auditor.sources.archives.unpacking import unpack

            if announce:
                announce(Audited.of(index, item))
            yield from ((index, member) for member in unpack(item, finder) if identity(member) not in skip)


def _is_remote(item: Item) -> bool:
    return any(file.is_remote for file in files_of(item).values())


def _batches(found: Iterable[_Found]) -> Iterator[list[_Found]]:
    open_batches: dict[str, list[_Found]] = {}
    weights: dict[str, int] = {}
    for index, item in found:
        if isinstance(item, Unreadable) or item.size > BATCH_BYTES:
            yield [(index, item)]
            continue
        batch = open_batches.setdefault(item.kind, [])
        batch.append((index, item))
        # Extras that are never opened still take memory where an archive holds them.
        weights[item.kind] = (
            weights.get(item.kind, 0) + item.size + sum(file.size for file in item.extras.values()) // 8
        )
        is_full = len(batch) == BATCH_TRACES or (len(batch) == _REMOTE_BATCH_TRACES and _is_remote(item))
        if is_full or weights[item.kind] > BATCH_BYTES:
            yield open_batches.pop(item.kind)
            del weights[item.kind]
    yield from open_batches.values()


def _fetched(batch: list[_Found]) -> list[_Found]:
    """Local files are read when their turn comes, so that they are not all held at once."""
    if any(isinstance(item, Unreadable) or item.size > LARGE_TRACE_BYTES for _, item in batch[:1]):
        return batch
    if all(_is_at_hand(file) for _, item in batch for file in islice(files_of(item).values(), 1)):
        return batch
    traces = [(index, item) for index, item in batch if isinstance(item, Trace)]
    held = iter(fetch([as_stored(file) for _, trace in traces for file in trace.files.values()]))
    return [
        (index, replace(trace, files={name: stored_as(file, next(held)) for name, file in trace.files.items()}))
        for index, trace in traces
    ]


def _is_at_hand(file: File) -> bool:
    return isinstance(file, StoredFile) and is_local(file.fs)


def _inflated(found: _Found) -> _Found:
    """A copy, so that what is unpacked goes with its batch."""
    index, item = found
    if isinstance(item, Trace):
        item = replace(item, files={name: stored_as(file, as_stored(file)) for name, file in item.files.items()})
        inflate(item.files.values())
    return index, item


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


class _Density:
    """Findings for each byte, in the last batch of this process. At first it is about the most there can be."""

    last = 1 / 300


def _audit_bounded(batch: Sequence[_Found], rules: Collection[str]) -> Iterator[Audited]:
    """A batch's findings are all in memory at once, so where there were many, less is audited at a time."""
    sizes = list(accumulate((item.size if isinstance(item, Trace) else 0 for _, item in batch), initial=0))
    start = 0
    while start < len(batch):
        end = max(start + 1, bisect(sizes, sizes[start] + _BATCH_FINDINGS / _Density.last) - 1)
        findings = 1
        for result in _audit_batch(batch[start:end], rules):
            findings += len(result.outcome.findings)
            yield result
        _Density.last, start = findings / max(sizes[end] - sizes[start], 1 << 16), end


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

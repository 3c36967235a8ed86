"""Auditing a shard: a plain function from files to outcomes, which does not know where it runs."""

import time
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from itertools import accumulate
from typing import TypeVar

import msgspec
import polars as pl

from auditor.core.findings import Outcome
from auditor.core.kind import DivisibleKind, Trace
from auditor.core.record_kind import record_of
from auditor.core.records import DumpRecord, RunRecord
from auditor.errors import AuditorError, UnavailableError, UnreadableError
from auditor.io.addresses import redact
from auditor.io.files import take_unavailable
from auditor.io.sharing import sharing_files
from auditor.io.watchdog import beat
from auditor.kinds.registry import KINDS, RULES, finder_for
from auditor.scanning.batches import Found, batches_of, inflated
from auditor.scanning.shards import Shard, is_large
from auditor.sources.discovery import Finder
from auditor.sources.items import Archive, Identity, Item, Unreadable, files_of, identity

Result = TypeVar("Result")

_BATCH_FINDINGS = 2500
# For each kind, the findings per byte in the last batch of this process. At first it is about the most there can be.
_densities: dict[str, float] = defaultdict(lambda: 1 / 300)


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
            yield from _audit_batch(inflated([(index, item)]), rules)
        return
    for batch in batches_of(shard, found):
        with sharing_files():
            yield from _audit_by_kind(batch, rules)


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
) -> Iterator[Found]:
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


def _audit_by_kind(batch: Sequence[Found], rules: Collection[str]) -> Iterator[Audited]:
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


def _audit_batch(batch: Sequence[Found], rules: Collection[str]) -> Iterator[Audited]:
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
        if failure := outcome.failure:  # its frames would hold the batch's files until the rows are made
            failure.__traceback__ = failure.__cause__ = failure.__context__ = None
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

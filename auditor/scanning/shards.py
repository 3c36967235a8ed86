"""Cutting traces into shards of about equal cost."""

import pickle
import uuid
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec

from auditor.core.kind import DivisibleKind, Trace
from auditor.io.compression import any_compressed
from auditor.kinds.registry import KINDS
from auditor.sources.items import Archive, Item
from auditor.sources.selection import EVERYTHING, Selection

# A trace above this size is audited piece by piece, if its kind can, and an archive parcel by parcel.
LARGE_TRACE_BYTES = 40 << 20

# Costs are estimated seconds on one core.
SECONDS_PER_TRACE = 0.0003
_BYTES_PER_SECOND, _LARGE_BYTES_PER_SECOND = 100e6, 250e6
_SECONDS_PER_REQUEST = 0.001
_USUAL_COMPRESSION = 25
_SHARD_SECONDS = 0.3, 60.0
_SHARDS_PER_WORKER = 4
_HELD_BYTES_PER_TRACE = 4000


class Shard(msgspec.Struct, eq=False):
    """Each item has its stamp and the number of its source."""

    items: list[Item] = []
    stamps: list[str | None] = []
    sources: list[int] = []
    selection: Selection = EVERYTHING
    # Names its results, so that a shard which is run twice leaves them once.
    key: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(eq=False)
class Ticket:
    """A shard on its way from the step that listed it to the one that audits it.

    It is packed once it leaves a process, and the scan's own process passes it on unopened, unless it `is_large`:
    one item that several workers share.
    """

    content: Shard | bytes
    url: str
    count: int = 0
    cost: float = 0
    overhead: float = 0
    is_large: bool = False

    @property
    def held_bytes(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else _HELD_BYTES_PER_TRACE * self.count

    def open(self) -> Shard:
        return pickle.loads(zlib.decompress(self.content)) if isinstance(self.content, bytes) else self.content

    def __getstate__(self) -> dict[str, Any]:
        if isinstance(self.content, bytes):
            return self.__dict__
        return self.__dict__ | {"content": zlib.compress(pickle.dumps(self.content), 1)}


def is_large(item: Item) -> bool:
    return isinstance(item, Trace) and item.size > LARGE_TRACE_BYTES and isinstance(KINDS[item.kind], DivisibleKind)


def _can_be_shared(item: Item) -> bool:
    """Each step on a compressed table would unpack it again."""
    return not any_compressed(item.files.values()) and is_large(item) if isinstance(item, Trace) else True


def _overhead(item: Item) -> float:
    """The part of the cost that does not depend on size."""
    if not isinstance(item, Trace):
        return 10 * SECONDS_PER_TRACE
    first = next(iter(item.files.values()), None)
    is_remote = first is not None and first.is_remote
    return SECONDS_PER_TRACE + is_remote * len(item.files) * _SECONDS_PER_REQUEST


def _bytes(item: Item) -> int:
    if isinstance(item, Archive):
        return item.file.size * (1 if item.url.lower().endswith(".tar") else _USUAL_COMPRESSION)
    return item.size if isinstance(item, Trace) else 0


def _seconds_for(item: Item, size: int) -> float:
    """A large trace repeats a few loop bodies, so less of its time goes to the interpreter."""
    return size / (_LARGE_BYTES_PER_SECOND if size > LARGE_TRACE_BYTES and is_large(item) else _BYTES_PER_SECOND)


def cut_shards(
    planned: Iterable[tuple[Item, str | None, int]], selection: Selection, known_cost: float, workers: int
) -> list[Ticket]:
    """Of items with their stamps and sources. Neighbours stay together, and shards grow with the job's known cost."""
    entries = [(*entry, _overhead(entry[0]), _bytes(entry[0])) for entry in planned]
    total = known_cost + sum(overhead + _seconds_for(item, size) for item, *_, overhead, size in entries)
    target = min(max(total / (workers * _SHARDS_PER_WORKER), _SHARD_SECONDS[0]), _SHARD_SECONDS[1])
    tickets: list[Ticket] = []
    current: Ticket | None = None
    for item, stamp, source, overhead, size in entries:
        cost = overhead + _seconds_for(item, size)
        # Sharing takes several steps and the scan's own time, which a job with work for all can spare itself.
        is_shared = size > LARGE_TRACE_BYTES and cost >= target - _SHARD_SECONDS[0] and _can_be_shared(item)
        is_alone = is_shared or cost >= target
        ticket = current
        if is_alone or ticket is None or ticket.cost >= target:
            tickets.append(ticket := Ticket(Shard(selection=selection), item.url, is_large=is_shared))
            current = current if is_alone else ticket
        shard = ticket.open()
        shard.items.append(item)
        shard.stamps.append(stamp)
        shard.sources.append(source)
        ticket.count, ticket.cost, ticket.overhead = ticket.count + 1, ticket.cost + cost, ticket.overhead + overhead
    return tickets

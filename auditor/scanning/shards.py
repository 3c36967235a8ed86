"""Cutting traces into shards of about equal cost."""

import pickle
import uuid
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import msgspec

from auditor.core.kind import DivisibleKind, Trace
from auditor.io.compression import JSON_COMPRESSION, Compressed, any_compressed
from auditor.io.files import File
from auditor.kinds.registry import KINDS
from auditor.sources.items import Archive, Item
from auditor.sources.selection import EVERYTHING, Selection

# A trace above this size is audited piece by piece, if its kind can.
LARGE_TRACE_BYTES = 40 << 20
# An archive that may unpack to more is planned as slices, which several workers can share.
LARGE_ARCHIVE_BYTES = 100 << 20

# Costs are estimated seconds on one core.
SECONDS_PER_TRACE = 0.0003
_SECONDS_PER_REQUEST = 0.001
_ARCHIVE_BYTES_PER_SECOND = 100e6
# Extras are at most passed over. A large trace repeats a few loop bodies, so its bytes cost less too.
_EXTRA_BYTES_PER_SECOND, _LARGE_BYTES_PER_SECOND = 1e9, 250e6
# The first bytes of a trace cost more, as the interpreter works on each loop body that is new to it.
_FIRST_BYTES, _FIRST_BYTES_PER_SECOND = 1 << 20, 25e6
_USUAL_COMPRESSION = 25
SHARD_SECONDS = 0.2, 60.0
_SHARDS_PER_WORKER = 4
_HELD_BYTES_PER_TRACE = 4000


class Entry(msgspec.Struct, array_like=True, eq=False):
    """An item to audit, or one `slice` of a large archive, with the number of its source."""

    item: Item
    stamp: str | None
    source: int
    slice: int | None = None


class Shard(msgspec.Struct, eq=False):
    """The slices of a large archive have a shard to themselves. If it `is_long`, each is saved as soon as it ends."""

    entries: list[Entry]
    selection: Selection = EVERYTHING
    is_long: bool = False
    # Names its results, so that a shard which is run twice leaves them once.
    key: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(eq=False)
class PlannedShard:
    """A shard with its cost, of which `unlocked_cost` runs without the interpreter lock.

    It is packed once it leaves a process. The scan's own process passes it on unopened, unless it `is_divisible`:
    one large dump or archive, which several workers can share.
    """

    content: Shard | bytes
    url: str
    is_divisible: bool = False
    count: int = 0
    cost: float = 0
    unlocked_cost: float = 0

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


def is_read_whole(file_name: str) -> bool:
    """If it is compressed, it is unpacked straight into the memory that it is decoded from."""
    return file_name.endswith(".json")


def slices_of(item: Item) -> Sequence[int | None]:
    """They follow from the archive alone, so that a scan with any number of workers can reuse their rows."""
    if not isinstance(item, Archive) or _unpacked_bytes(item) <= LARGE_ARCHIVE_BYTES:
        return (None,)
    from auditor.sources.archives.unpacking import SLICES

    return range(SLICES)


def reading_seconds(trace: Trace) -> float:
    """The part of a trace's cost that is in proportion to its size."""
    return _own_seconds(trace) + _likely_bytes(trace.extras) / _EXTRA_BYTES_PER_SECOND


def cut_shards(entries: Iterable[Entry], selection: Selection, known_cost: float, workers: int) -> list[PlannedShard]:
    """Neighbours stay together, and the traces of one folder always. Shards grow with the job's known cost."""
    folders = [list(own) for _, own in groupby(entries, lambda entry: entry.item.url)]
    costs = [[_cost(entry) for entry in folder] for folder in folders]
    total = known_cost + sum(cost for own in costs for cost, _ in own)
    target = min(max(total / (workers * _SHARDS_PER_WORKER), SHARD_SECONDS[0]), SHARD_SECONDS[1])
    shards: list[PlannedShard] = []
    current: PlannedShard | None = None
    for folder, own in zip(folders, costs, strict=True):
        cost, unlocked_cost = map(sum, zip(*own, strict=True))
        is_sliced = folder[0].slice is not None
        # Dividing a dump takes several steps and the scan's own time, which a job with work for all can spare itself.
        is_divisible = is_sliced or (cost >= target - SHARD_SECONDS[0] and any(map(can_be_divided, folder)))
        is_alone, planned = is_divisible or cost >= target, current
        if is_alone or planned is None or planned.cost >= target:
            shard = Shard([], selection, is_long=is_sliced and cost > SHARD_SECONDS[1])
            shards.append(planned := PlannedShard(shard, folder[0].item.url, is_divisible))
            current = current if is_alone else planned
        planned.open().entries += folder
        planned.count += len(folder)
        planned.cost += cost
        planned.unlocked_cost += unlocked_cost
    return shards


def can_be_divided(entry: Entry) -> bool:
    """Each step on a part of a dump would unpack a compressed table again, and read the extras again."""
    trace = entry.item
    if not isinstance(trace, Trace) or not is_large(trace) or any_compressed(trace.files.values()):
        return False
    return _likely_bytes(trace.extras) < trace.size


def _cost(entry: Entry) -> tuple[float, float]:
    """In all, and what of it runs without the interpreter lock: the longer tables of a divisible kind."""
    item = entry.item
    if isinstance(item, Archive):
        return 10 * SECONDS_PER_TRACE + _unpacked_bytes(item) / _ARCHIVE_BYTES_PER_SECOND / len(slices_of(item)), 0
    if not isinstance(item, Trace):
        return SECONDS_PER_TRACE, 0
    first, own, extras = next(iter(item.files.values()), None), _own_seconds(item), _likely_bytes(item.extras)
    seconds = SECONDS_PER_TRACE + own + extras / _EXTRA_BYTES_PER_SECOND
    seconds += len(item.files) * _SECONDS_PER_REQUEST if first and first.is_remote else 0
    if not isinstance(KINDS[item.kind], DivisibleKind):
        return seconds, 0
    size = item.size
    return seconds + min(size, _FIRST_BYTES) / _FIRST_BYTES_PER_SECOND, own if size > _FIRST_BYTES else 0


def _own_seconds(trace: Trace) -> float:
    size = _likely_bytes(trace.files)
    is_repetitive = size > LARGE_TRACE_BYTES and isinstance(KINDS[trace.kind], DivisibleKind)
    return size / (_LARGE_BYTES_PER_SECOND if is_repetitive else KINDS[trace.kind].bytes_per_second)


def _likely_bytes(files: Mapping[str, File]) -> int:
    if not any_compressed(files.values()):
        return sum([file.size for file in files.values()])
    return sum(file.size * _likely_growth(name, file) for name, file in files.items())


def _likely_growth(name: str, file: File) -> int:
    if not isinstance(file, Compressed) or file.is_inflated:
        return 1
    return JSON_COMPRESSION if is_read_whole(name) else _USUAL_COMPRESSION


def _unpacked_bytes(archive: Archive) -> int:
    return archive.file.size * (1 if archive.url.lower().endswith(".tar") else _USUAL_COMPRESSION)

"""Cutting a corpus into shards of about equal cost."""

import hashlib
import json
import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

from auditor.core.discovery import Archive, Item, files_of
from auditor.core.kind import DivisibleKind, Trace
from auditor.io.files import StoredFile
from auditor.kinds.registry import KINDS
from auditor.scanning.version import code_version
from auditor.settings import Settings

# A trace above this size is audited piece by piece, if its kind can.
LARGE_TRACE_BYTES = 40 << 20
# An archive above this size is shared among workers, each of which reads its index again.
LARGE_ARCHIVE_BYTES = 32 << 20

# Costs are estimated seconds on one core.
_SECONDS_PER_BYTE = 1 / 80e6
_SECONDS_PER_TRACE = 0.0005
_SECONDS_PER_REQUEST = 0.001
_USUAL_COMPRESSION = 15
_SHARD_SECONDS = 0.1, 2.0
_SHARDS_PER_WORKER = 4


@dataclass(eq=False)
class Shard:
    """Each item has its stamp. A shard with `shares` above 1 is that part of one archive."""

    items: list[Item] = field(default_factory=list)
    stamps: list[str | None] = field(default_factory=list)
    cost: float = 0
    share: int = 0
    shares: int = 1
    # Names its results, so that a shard which is run twice leaves them once.
    key: str = field(default_factory=lambda: uuid.uuid4().hex)


def is_large(item: Item) -> bool:
    return isinstance(item, Trace) and item.size > LARGE_TRACE_BYTES and isinstance(KINDS[item.kind], DivisibleKind)


def overhead(item: Item) -> float:
    """The part of the cost that does not depend on size."""
    if not isinstance(item, Trace):
        return 10 * _SECONDS_PER_TRACE
    first = next(iter(item.files.values()), None)
    is_remote = first is not None and first.is_remote
    return _SECONDS_PER_TRACE + is_remote * len(item.files) * _SECONDS_PER_REQUEST


def cost(item: Item) -> float:
    size = item.size if isinstance(item, Trace) else 0
    if isinstance(item, Archive):
        size = item.file.size * (1 if item.url.lower().endswith(".tar") else _USUAL_COMPRESSION)
    return overhead(item) + size * _SECONDS_PER_BYTE


def stamps(items: Sequence[Item], settings: Settings) -> list[str | None]:
    """For each item, a digest of all that its rows depend on. None if a change could go unseen."""
    common = json.dumps([code_version(), settings.rules, settings.case_pattern])

    def stamp(item: Item) -> str | None:
        files = files_of(item)
        versions = [
            f"{name} {file.size} {file.version}"
            for name, file in sorted(files.items())
            if isinstance(file, StoredFile) and file.version
        ]
        if not files or len(versions) < len(files):
            return None
        text = "\0".join((common, item.url, item.name, *versions))
        return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]

    return [stamp(item) for item in items]


def cut_shards(items: Sequence[Item], item_stamps: Sequence[str | None], workers: int) -> list[Shard]:
    """Neighbours stay together, and the costliest shards come first so that none is left for the end."""
    costs = [cost(item) for item in items]
    target = min(max(sum(costs) / (workers * _SHARDS_PER_WORKER), _SHARD_SECONDS[0]), _SHARD_SECONDS[1])
    shards: list[Shard] = []
    current = Shard()
    for item, stamp, own in zip(items, item_stamps, costs, strict=True):
        if isinstance(item, Archive) and item.file.size > LARGE_ARCHIVE_BYTES:
            shares = max(1, min(workers, math.floor(own / target), round(workers * own / sum(costs))))
            shards += (Shard([item], [stamp], own / shares, share, shares) for share in range(shares))
        elif own >= target or is_large(item):
            shards.append(Shard([item], [stamp], own))
        else:
            current.items.append(item)
            current.stamps.append(stamp)
            current.cost += own
            if current.cost >= target:
                shards.append(current)
                current = Shard()
    return sorted(shards + [current] * bool(current.items), key=lambda shard: -shard.cost)

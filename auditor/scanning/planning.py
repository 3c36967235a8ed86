"""The step that lists some of the sources, takes over what was audited before, and cuts the rest into shards."""

import time
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import msgspec
import polars as pl

from auditor.kinds.registry import finder_for
from auditor.scanning.shards import Entry, PlannedShard, cut_shards, slices_of
from auditor.scanning.steps import Job, ShardResult
from auditor.scanning.tables import storable
from auditor.sources.frontier import Rest, list_some
from auditor.sources.items import Archive
from auditor.sources.walk import Region

if TYPE_CHECKING:
    from auditor.scanning.stamps import Stamper
    from auditor.store.reuse import Earlier


class Reuse(msgspec.Struct, frozen=True):
    """What a scan with a store knows of earlier ones. The first of those that has an item's stamp gives its rows."""

    stamper: "Stamper"
    earlier: "Sequence[Earlier]"


class PlanRequest(msgspec.Struct, frozen=True):
    """List about so many `entries`. Shards are cut for `workers`, and for a job with `known_cost` besides these."""

    regions: list[Region]
    entries: int
    known_cost: float
    workers: int
    key: str


class Plan(msgspec.Struct):
    """`found` has the sources that are known to hold a trace, if only an old one."""

    rest: Rest
    entries: int
    found: set[int]
    shards: list[PlannedShard] = []
    reused: list[ShardResult] = []
    seconds: float = 0


def plan(job: Job, reuse: Reuse | None, request: PlanRequest) -> Plan:
    started, finder = time.perf_counter(), finder_for(job.settings.rules, request.regions[0].source.selection)
    listed = list_some(request.regions, finder, request.entries)
    result = Plan(listed.rest, listed.entries, listed.sources_with_traces)
    entries = [
        Entry(item, reuse.stamper.stamp(item, number) if reuse else None, source, number)
        for source, item in sorted(listed.items, key=lambda pair: pair[1].url)
        for number in slices_of(item)
    ]
    if reuse and reuse.earlier:
        entries, result.reused = _take_over(job, reuse, entries, request.key)
    result.shards = cut_shards(entries, finder.selection, request.known_cost, request.workers)
    result.seconds = time.perf_counter() - started
    return result


def _take_over(job: Job, reuse: Reuse, entries: list[Entry], key: str) -> tuple[list[Entry], list[ShardResult]]:
    """The entries that no earlier scan has rows for, and the copied rows of the others."""
    from auditor.store.reader import if_undamaged
    from auditor.store.reuse import take_over

    assert job.store
    urls, reused = [storable(entry.item.url) for entry in entries], []
    columns = {
        "first": urls,
        "last": [url + "!0" * isinstance(entry.item, Archive) for url, entry in zip(urls, entries, strict=True)],
        "stamp": [entry.stamp for entry in entries],
        "source": [entry.source for entry in entries],
    }
    left = pl.DataFrame(columns, dict.fromkeys(columns, pl.String()) | {"source": pl.Int64}).with_row_index("entry")
    for number, earlier in enumerate(reuse.earlier):
        wanted = left.drop_nulls("stamp")
        if len(wanted) and (taken := if_undamaged(partial(take_over, job.store, earlier, wanted))):
            part, inputs = taken
            traces = inputs.drop_nulls("trace")
            sources = set(left.join(traces, on="stamp", how="semi")["source"].unique())
            reused.append(ShardResult(len(traces), 0, sources, part.write(job.store, job.work, f"{key}-{number}")))
            left = left.join(inputs, on="stamp", how="anti", maintain_order="left")
    return [entries[at] for at in left["entry"]], reused

"""The step that lists some of the sources, takes over what was audited before, and cuts the rest into shards."""

import time
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import msgspec
import polars as pl

from auditor.io.watchdog import beat
from auditor.kinds.registry import finder_for
from auditor.scanning.shards import Ticket, cut_shards
from auditor.scanning.steps import Job, Receipt
from auditor.scanning.tables import storable
from auditor.sources.frontier import list_some
from auditor.sources.items import Archive, Item, files_of
from auditor.sources.listing import Listed, Listing, Region

if TYPE_CHECKING:
    from auditor.scanning.stamps import Stamper
    from auditor.store.reuse import Earlier

_Planned = tuple[Item, str | None, int]  # with its stamp and the number of its source


class Memory(msgspec.Struct, frozen=True):
    """What a scan with a store knows of earlier ones. The first of those that has an item's stamp gives its rows."""

    stamper: "Stamper"
    earlier: "Sequence[Earlier]"


class Order(msgspec.Struct, frozen=True):
    """List about so many `entries`. Shards are cut for `workers`, and for a job with `known_cost` besides these."""

    regions: list[Region]
    entries: int
    known_cost: float
    workers: int
    key: str


class Survey(msgspec.Struct):
    """`found` has the sources that are known to hold a trace, if only an old one. `hauls` are emptied of items."""

    hauls: list[Listed]
    left: list[Region]
    found: set[int] = set()
    tickets: list[Ticket] = []
    reused: list[Receipt] = []
    seconds: float = 0


def survey(job: Job, memory: Memory | None, order: Order) -> Survey:
    started, finder = time.perf_counter(), finder_for(job.settings.rules, order.regions[0].source.selection)
    result = Survey(*list_some(order.regions, finder, order.entries))
    planned: list[_Planned] = []
    for haul in result.hauls:
        source, earliest = haul.source, haul.source.selection.earliest
        found, haul.listing = finder.items_of(haul), Listing()
        items = [item for item in found if earliest is None or _is_recent(item, earliest)]
        items = [item for item in items if not any(finder.is_also_in(other, item) for other in source.earlier)]
        # An archive has yet to show that it holds any.
        if haul.too_old or len(items) < len(found) or not all(isinstance(item, Archive) for item in items):
            result.found.add(source.number)
        planned += ((item, memory.stamper.stamp(item) if memory else None, source.number) for item in items)
        beat()
    planned.sort(key=lambda entry: entry[0].url)
    if memory and memory.earlier:
        planned = _without_reused(job, memory, planned, order.key, result.reused)
    result.tickets = cut_shards(planned, finder.selection, order.known_cost, order.workers)
    result.seconds = time.perf_counter() - started
    return result


def _is_recent(item: Item, earliest: float) -> bool:
    """A file of unknown age counts as new."""
    return max((file.modified or earliest for file in files_of(item).values()), default=earliest) >= earliest


def _without_reused(job: Job, memory: Memory, planned: list[_Planned], key: str, to: list[Receipt]) -> list[_Planned]:
    from auditor.store.reader import if_undamaged
    from auditor.store.reuse import take_over

    assert job.store
    urls = [storable(item.url) for item, _, _ in planned]
    columns = {
        "first": urls,
        "last": [url + "!0" * isinstance(entry[0], Archive) for url, entry in zip(urls, planned, strict=True)],
        "stamp": [stamp for _, stamp, _ in planned],
        "source": [source for _, _, source in planned],
    }
    plan = pl.DataFrame(columns, dict.fromkeys(columns, pl.String()) | {"source": pl.Int64}).with_row_index("item")
    for number, earlier in enumerate(memory.earlier):
        wanted = plan.drop_nulls("stamp")
        if len(wanted) and (taken := if_undamaged(partial(take_over, job.store, earlier, wanted))):
            part, inputs = taken
            traces = inputs.drop_nulls("trace")
            sources = set(plan.join(traces, on="stamp", how="semi")["source"].unique())
            chunks = part.write(job.store, job.work, f"{key}-{number}")
            to.append(Receipt(len(traces), 0, sources, chunks, is_reused=True))
            plan = plan.join(inputs, on="stamp", how="anti", maintain_order="left")
    return [planned[at] for at in plan["item"]]

"""The traces of one source, found in this process."""

from collections.abc import Iterator

from auditor.core import record_kind
from auditor.core.kind import Trace
from auditor.io.compression import inflate
from auditor.sources.archives.unpacking import unpack
from auditor.sources.discovery import Finder
from auditor.sources.frontier import Frontier, list_some
from auditor.sources.items import Archive, Item, Unreadable
from auditor.sources.source import open_sources

_ENTRIES_AT_A_TIME = 100_000


def traces_in(finder: Finder, source: str, within: str = "") -> Iterator[Trace | Unreadable]:
    """Everything in one source, ready to read. Of an archive, `within` leaves out all that is off that path."""
    frontier, items = Frontier(open_sources([source], finder, finder.selection)), list[Item]()
    while frontier.has_regions:
        regions = frontier.take()
        listed = list_some(regions, finder, _ENTRIES_AT_A_TIME)
        items += (item for _, item in listed.items)
        frontier.put(regions, listed.rest)
    for item in sorted(items, key=lambda item: item.url):
        for found in unpack(item, finder, within) if isinstance(item, Archive) else [item]:
            if isinstance(found, Unreadable):
                yield found
            elif found.kind != record_kind.KIND.name:
                inflate(found.files.values())
                yield found

"""What is still to be listed. Any process can list any of it, and hands back what it did not get to."""

import itertools
import os
import posixpath
from collections import deque
from collections.abc import Sequence
from functools import partial

import msgspec

from auditor.errors import UnreadableError
from auditor.io.storage import retry_through_outage, side_by_side
from auditor.sources.archives.members import HEAD_BYTES, begins_an_archive, refuse_unless_whole
from auditor.sources.discovery import Finder
from auditor.sources.items import Archive, Item, files_of
from auditor.sources.names import is_other
from auditor.sources.source import Source
from auditor.sources.walk import Region, Walk, regions_of

_MOST_REGIONS = 512
# Each is a request to an object store, which may bring a thousand entries.
_REGIONS_AT_ONCE = 32


class Rest(msgspec.Struct):
    """What a step leaves to the frontier. `links` are by source, and several may lead to one place."""

    regions: list[Region]
    links: dict[int, list[str]]


class Listed(msgspec.Struct):
    """What one step found: `items` to audit, each with its source's number, after it looked at so many `entries`.

    `sources_with_traces` are known to hold one, if only an old one.
    """

    items: list[tuple[int, Item]]
    sources_with_traces: set[int]
    entries: int
    rest: Rest


def list_some(regions: Sequence[Region], finder: Finder, most: int) -> Listed:
    """List from the front until about so many entries are seen."""
    left, entries = deque(regions), 0
    walks: dict[int, Walk] = {}
    while left and entries < most:
        source = left[0].source
        walk = walks.get(source.number) or walks.setdefault(source.number, Walk(source, finder))
        some, before = [left.popleft()], walk.listing.entries
        while source.fs.async_impl and left and left[0].source.number == source.number and len(some) < _REGIONS_AT_ONCE:
            some.append(left.popleft())
        below = side_by_side(walk.enter, some) if source.fs.async_impl else map(walk.enter, some)
        left.extendleft(reversed([*itertools.chain(*below)]))
        entries += walk.listing.entries - before

    listed = Listed([], set(), entries, Rest([*left], {at: walk.listing.links for at, walk in walks.items()}))
    for number, walk in walks.items():
        found = finder.in_source(walk.source, walk.listing)
        new = {item: None for item in found if _is_new(item, walk.source, finder)}
        # An archive has yet to show that it holds any.
        has_trace = any(not isinstance(item, Archive) or (item.is_certain and item not in new) for item in found)
        if has_trace or walk.listing.too_old:
            listed.sources_with_traces.add(number)
        listed.items += ((number, item) for item in _without_other_files([*new], walk.source))
    return listed


def _is_new(item: Item, source: Source, finder: Finder) -> bool:
    """Whether it is recent enough, and in no source before this one. A file of unknown age is recent."""
    earliest = source.selection.earliest
    if earliest and max((file.modified or earliest for file in files_of(item).values()), default=earliest) < earliest:
        return False
    return not any(finder.is_also_in(other, item) for other in source.earlier)


def _without_other_files(items: list[Item], source: Source) -> list[Item]:
    """Where a name does not tell whether a file is an archive, its first bytes do."""
    unsure = [item for item in items if isinstance(item, Archive) and not item.is_certain]
    test = partial(_may_be_archive, source.patience)
    verdicts = side_by_side(test, unsure) if source.fs.async_impl else map(test, unsure)
    others = {item for item, is_packed in zip(unsure, verdicts, strict=True) if not is_packed}
    return [item for item in items if item not in others]


def _may_be_archive(patience: float, archive: Archive) -> bool:
    try:
        return begins_an_archive(retry_through_outage(patience, partial(archive.file.read, 0, HEAD_BYTES)))
    except UnreadableError as error:  # it gets a row, unless it was a temporary file or is another user's log
        return not (isinstance(error.__cause__, FileNotFoundError) or is_other(posixpath.basename(archive.url)))


class Frontier:
    """Each `take` is followed by a `put` of what is left of it. `done` is a guess at the share that is listed."""

    def __init__(self, sources: Sequence[Source]) -> None:
        for source in (source for source in sources if hasattr(source.fs, "around")):
            refuse_unless_whole(source.fs, source.given)
        self._sources = sources
        self._regions = deque(Region(source, 1 / len(sources)) for source in sources)
        self._links: dict[int, list[str]] = {}
        self._followed: set[tuple[int, str]] = set()
        self.taken, self.done = 0, 0.0

    @property
    def has_regions(self) -> bool:
        return bool(self._regions)

    @property
    def is_finished(self) -> bool:
        return not self._regions and not self.taken

    def take(self, takers: int = 1) -> list[Region]:
        """Neighbours, and as many as leaves some for the other takers."""
        self.taken += 1
        return [self._regions.popleft() for _ in range(min(-(-len(self._regions) // takers), _MOST_REGIONS))]

    def put(self, taken: Sequence[Region], rest: Rest) -> None:
        self.taken -= 1
        self.done += sum(region.share for region in taken) - sum(region.share for region in rest.regions)
        self._regions.extendleft(reversed(rest.regions))
        for at, links in rest.links.items():
            self._links.setdefault(at, []).extend(links)
        if self.is_finished:
            for at, links in self._links.items():
                self._regions.extend(self._follow(self._sources[at], links))
            self._links = {}

    def _follow(self, source: Source, links: list[str]) -> list[Region]:
        """Of several links to one folder the same one is followed, whichever was found first."""
        links.sort()
        links.sort(key=lambda link: [*link.split("/")[:-1], "\U0010ffff"], reverse=True)
        new = []
        for link in links:
            if (target := (source.number, os.path.realpath(source.full(link)))) not in self._followed:
                self._followed.add(target)
                new.append(posixpath.split(link))
        folders = itertools.groupby(new, key=lambda link: link[0])
        return [one for folder, own in folders for one in regions_of(source, 0, folder, [name for _, name in own])]

"""What is still to be listed. Any process can list any of it, and hands back what it did not get to."""

import itertools
import os
import posixpath
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from auditor.io.addresses import is_local
from auditor.sources import buckets
from auditor.sources.listing import AT_ONCE, Listed, Listing, Region
from auditor.sources.pages import KEYS, is_paged
from auditor.sources.source import Interest, Source
from auditor.sources.walk import Names, described_file, in_regions, local_file, walk

_MOST_REGIONS = 512


@dataclass(eq=False)
class _Listed(Region):
    listing: Listing


def list_some(regions: Sequence[Region], interest: Interest, most: int) -> tuple[list[Listed], list[Region]]:
    """List from the front until about so many entries are seen. Returns what was found, and what is left."""
    left, entries = deque(regions), 0
    results: dict[int, Listed] = {}
    while left and entries < most:
        region = left.popleft()
        result = results.get(region.source.number) or results.setdefault(region.source.number, Listed(region.source))
        room, entries = most - entries, entries - result.entries
        if isinstance(region, Names):
            left.extendleft(reversed(walk(region, result, interest)))
        elif isinstance(region, buckets.Span):
            # No more pages than the step has room for, so that other workers get the rest sooner.
            spans, count = [region], min(AT_ONCE, -(-room // KEYS))
            while left and len(spans) < count and _is_span_of(left[0], region.source):
                spans.append(left.popleft())  # type: ignore[arg-type]
            left.extendleft(reversed(buckets.advance(spans, result, interest)))
        elif isinstance(region, _Listed):
            result.listing.take(region.listing)
            result.entries += 1
        entries += result.entries
    return list(results.values()), list(left)


def _is_span_of(region: Region, source: Source) -> bool:
    return isinstance(region, buckets.Span) and region.source.number == source.number


class Frontier:
    """Each `take` is followed by a `put` of what is left of it. `done` is a guess at the share that is listed."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._regions = deque(_whole(source, 1 / len(sources)) for source in sources)
        self._loose: dict[int, Listing] = {}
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

    def put(self, taken: Sequence[Region], left: Sequence[Region], results: Iterable[Listed]) -> None:
        self.taken -= 1
        self.done += sum(region.share for region in taken) - sum(region.share for region in left)
        self._regions.extendleft(reversed(left))
        for result in results:
            if result.loose.tree or result.loose.failures:
                self._loose.setdefault(result.source.number, Listing()).take(result.loose)
            if result.links:
                self._links.setdefault(result.source.number, []).extend(result.links)
        if self.is_finished:
            self._regions.extend(_Listed(self._sources[at], 0, listing) for at, listing in self._loose.items())
            for at, links in self._links.items():
                self._regions.extend(self._follow(self._sources[at], links))
            self._loose, self._links = {}, {}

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
        return [one for folder, own in folders for one in in_regions(source, 0, folder, [n for _, n in own], False)]


def _whole(source: Source, share: float) -> Region:
    if info := source.only_file:
        file = local_file(source.fs, info["name"]) if is_local(source.fs) else described_file(source.fs, info)
        return _Listed(source, share, Listing(alone={info["name"].rpartition("/")[2]: file}))
    return buckets.whole_bucket(source, share) if is_paged(source.fs, source.root) else Names(source, share, "", "")

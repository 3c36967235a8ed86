"""Listing a source through fsspec, one folder or one prefix at a time."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import itemgetter

from auditor.io.addresses import is_local
from auditor.io.watchdog import beat
from auditor.sources.entries import described_file, entries_of, local_file
from auditor.sources.listing import Interest, Listing
from auditor.sources.names import join, may_be_archive
from auditor.sources.source import Info, Source

_NAMES_TOGETHER = 32
# About as many dumps as one page of S3 can hold.
_NAMES_IN_A_PAGE = 128


@dataclass(eq=False)
class Region:
    """Some entries of a folder that are still to be listed: subfolders, or local files that need no neighbours.

    `share` is a guess at how much of the whole job they are. With `by_prefix`, S3 is first asked for all their keys
    at once, since a request for each folder would cost a hundred times as much.
    """

    source: Source
    share: float
    folder: str = ""
    names: str = ""  # joined by slashes, which takes less memory than a list
    are_files: bool = False
    by_prefix: bool = False


def regions_of(
    source: Source, share: float, folder: str, names: Iterable[str], are_files: bool = False
) -> list[Region]:
    """`share` is that of each name."""
    ordered, by_prefix = sorted(names), source.is_in_bucket
    size = 1 if source.fs.async_impl else _NAMES_TOGETHER  # an object store is asked for many regions side by side
    slices = (ordered[at : at + size] for at in range(0, len(ordered), size))
    groups = _by_beginning(ordered, _NAMES_IN_A_PAGE) if by_prefix else slices
    return [Region(source, share * len(group), folder, "/".join(group), are_files, by_prefix) for group in groups]


def _by_beginning(names: list[str], most: int) -> Iterator[list[str]]:
    """Sorted names in groups of at most so many, each with a beginning that no other group has."""
    waiting = [names]
    while waiting:
        group = waiting.pop()
        if len(group) <= most:
            yield group
        else:
            at = len(_beginning(group))
            waiting += reversed([list(own) for _, own in itertools.groupby(group, itemgetter(slice(at, at + 1)))])


def _beginning(names: list[str]) -> str:
    return os.path.commonprefix(names)  # noqa: RUF071


class Walk:
    """Lists regions of one source into `listing`. Several threads may call `enter` at once."""

    def __init__(self, source: Source, interest: Interest) -> None:
        self.source, self.listing, self._interest = source, Listing(), interest

    def enter(self, region: Region) -> list[Region]:
        """List a region, and return those below it that can be listed apart."""
        beat()
        source, names = self.source, region.names.split("/")
        self.listing.entries += len(names)
        if info := source.only_file:
            file = local_file(source.fs, info["name"]) if is_local(source.fs) else described_file(source.fs, info)
            self.listing.archives[info["name"].rpartition("/")[2]] = file
            return []
        if region.are_files:
            for name in names:
                file = local_file(source.fs, source.full(join(region.folder, name)))
                self.listing.add(region.folder, name, file, self._interest)
            return []
        share = region.share / len(names)
        if region.by_prefix:
            return self._ask_for_all(region, names, share)
        return [below for name in names for below in self._visit(join(region.folder, name), share)]

    def _ask_for_all(self, region: Region, names: list[str], share: float) -> list[Region]:
        """What does not fit into one page is divided, down to a folder, which is then visited."""
        source, start = self.source, len(self.source.full(region.folder)) + 1
        prefix = f"{source.full(region.folder)}/" + _beginning([f"{name}/" for name in names])
        page = source.attempt(region.folder, partial(source.fs.objects, prefix))
        if page is None and len(names) > 1:
            groups = _by_beginning(names, len(names) - 1)
            return [replace(region, share=share * len(group), names="/".join(group)) for group in groups]
        tops = {f"{name}/" for name in names}
        objects = [] if page is None or isinstance(page, str) else page
        own = [(top, info) for info in objects if (top := "".join(info["name"][start:].partition("/")[:2])) in tops]
        self._add_objects(region.folder, [info for _, info in own])
        # A folder of which the server has shown nothing is asked for by its own name.
        unseen = sorted(tops.difference(top for top, _ in own))
        return [replace(region, share=share, names=top[:-1], by_prefix=False) for top in unseen]

    def _add_objects(self, top: str, objects: Sequence[Info]) -> None:
        """Objects from anywhere below a folder, as if each folder on the way had been visited."""
        start, listing, interest = len(self.source.root) + 1, self.listing, self._interest

        @cache
        def is_entered(folder: str) -> bool:
            ends = [at for at, letter in enumerate(f"{folder}/") if letter == "/" and at > len(top)]
            return all(self._enters(folder[:end]) for end in ends)

        for info in objects:
            folder, _, name = info["name"][start:].rpartition("/")
            if is_entered(folder):
                listing.tree.setdefault(folder, {})
                if name and (interest.wants(name) or may_be_archive(name, self.source.full(folder))):
                    listing.add(folder, name, described_file(self.source.fs, info), interest)

    def _visit(self, top: str, share: float) -> list[Region]:
        """List a folder, and the subfolders that must be seen with it."""
        source, listing, interest = self.source, self.listing, self._interest
        apart: list[tuple[str, Sequence[str], bool]] = []
        waiting, followed = [(top, source.is_whole(top))], set()
        while waiting:
            folder, is_whole = waiting.pop()
            entries = entries_of(source, folder, interest)
            listing.tree[folder] = {}
            for name, file in entries.files.items():
                listing.add(folder, name, file, interest)
            for name, why in entries.failures.items():
                path = join(folder, name)
                if not path or (source.pattern.leads_to(path) and source.needs(path, interest)):
                    listing.failures[path] = why
            for name in entries.links:
                path = join(folder, name)
                if not interest.is_part(name):
                    listing.links += [path] * (self._enters(path) and source.is_new_ground(path))
                elif (target := os.path.realpath(source.full(path))) not in followed:
                    followed.add(target)
                    entries.folders.append(name)
            others = []
            for name in entries.folders:
                if not name:
                    self._add_below_doubled_slash(folder)
                elif self._enters(path := join(folder, name)):
                    if is_whole or interest.is_part(name):
                        waiting.append((path, True))
                    else:
                        others.append(name)
            apart += [(folder, names, names is entries.later) for names in (others, entries.later) if names]
        count = sum(len(names) for _, names, _ in apart)
        return [region for place in apart for region in regions_of(source, share / count, *place)]

    def _add_below_doubled_slash(self, folder: str) -> None:
        """fsspec has no path for a folder without a name."""
        source = self.source
        found = source.attempt(folder, partial(source.fs.find, source.full(folder), prefix="/", detail=True))
        if isinstance(found, str):
            self.listing.failures[folder] = found
        else:
            self._add_objects(folder, [*found.values()])

    def _enters(self, folder: str) -> bool:
        if self.source.needs(folder, self._interest):
            return True
        if self.source.selection.is_too_old(folder):
            self.listing.too_old = True
        return False

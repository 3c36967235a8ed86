"""From an archive to its traces, which carry their files.

An archive is read to its end before a trace is handed out, since a late member can still belong to that trace, and the
checksum at the end can condemn it.
"""

import itertools
import posixpath
import zlib
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache

from auditor import limits
from auditor.core.kind import Trace
from auditor.errors import UnreadableError
from auditor.io.compression import as_stored
from auditor.sources.archives.contents import Contents, Member
from auditor.sources.discovery import Finder
from auditor.sources.items import Archive, Item, Unreadable, files_of
from auditor.sources.names import ancestry, is_archive, join

# Workers share a large archive by slices. Each dump lies in one of them, by its folder's name.
SLICES = 16


def unpack(archive: Archive, finder: Finder, within: str = "") -> Iterator[Trace | Unreadable]:
    """All that an archive holds, and the archives in it. `within` leaves out all that is off that path."""
    here, _, deeper = within.partition("!/")

    def is_needed(item: Item) -> bool:
        path = _path_in(archive, item)
        return not here or not path or here in ancestry(path)

    for item in _items(archive, finder, lambda *_: not here, is_needed):
        yield from unpack(item, finder, deeper) if isinstance(item, Archive) else [item]


def unpack_slices(
    archive: Archive, finder: Finder, slices: Collection[int]
) -> Iterator[tuple[int, Trace | Unreadable]]:
    """What lies in these slices, one after another. The archive's own failure comes first, in the first slice."""

    @lru_cache(maxsize=256)
    def slice_of_folder(folder: str) -> int:
        names = itertools.takewhile(lambda name: not finder.is_part(name), folder.split("/"))
        return zlib.crc32("/".join(names).encode(errors="surrogatepass")) % SLICES

    def keeps(folder: str, name: str) -> bool:
        is_alone = is_archive(name) or not finder.wants(name)
        return slice_of_folder(join(folder, name) if is_alone else folder) in slices

    def slice_of(item: Item) -> int:
        if isinstance(item, Unreadable) and item.url == archive.url:
            return min(slices)
        return slice_of_folder(_folder_of(archive, item))

    for item in sorted(_items(archive, finder, keeps, lambda item: slice_of(item) in slices), key=slice_of):
        found = unpack(item, finder) if isinstance(item, Archive) else [item]
        yield from ((slice_of(item), one) for one in found)


def _items(
    archive: Archive, finder: Finder, keeps: Callable[[str, str], bool], is_needed: Callable[[Item], bool]
) -> list[Item]:
    """Those that are needed, folder by folder. A second pass fetches the files that they need and were not kept."""
    name = posixpath.basename(archive.url)
    if archive.depth > limits.ARCHIVE_DEPTH.most:
        too_deep = UnreadableError(f"{name}: {limits.ARCHIVE_DEPTH}")
        return [Unreadable(archive.url, archive.name, too_deep, archive.file.modified)]
    contents = Contents(archive.file, name, finder, keeps)
    items = [item for item in finder.in_archive(archive, contents.listing) if is_needed(item)]
    items.sort(key=lambda item: _folder_of(archive, item))
    files = (as_stored(file) for item in items for file in files_of(item).values())
    contents.fetch([file for file in files if isinstance(file, Member)])
    if not contents.failure:
        return items
    broken_off = set(ancestry(contents.last_folder))
    for trace in (item for item in items if isinstance(item, Trace)):
        trace.may_lack_files = True
        if trace.path in broken_off:
            trace.cut = str(contents.failure)
    return [Unreadable(archive.url, archive.name or name, contents.failure, archive.file.modified), *items]


def _path_in(archive: Archive, item: Item) -> str:
    return item.url[len(archive.url) + len("!/") :]


def _folder_of(archive: Archive, item: Item) -> str:
    """A trace can be one file. An archive stands for a folder."""
    path = _path_in(archive, item)
    return posixpath.dirname(path) if isinstance(item, Trace) and posixpath.basename(path) in item.files else path

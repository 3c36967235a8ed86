"""From sources to the traces and archives in them."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from auditor import limits
from auditor.core.kind import Kind, Trace, Tree
from auditor.errors import UnavailableError, UnreadableError
from auditor.io.archives import is_archive, read_archive
from auditor.io.files import File
from auditor.io.listing import Listing, list_source


@dataclass(slots=True, eq=False)
class Archive:
    """`name` is empty for an archive that is itself the source: names then start at its members."""

    url: str
    name: str
    file: File


@dataclass(slots=True, eq=False)
class Obstacle:
    """A folder or an archive whose traces, or some of them, cannot even be found."""

    url: str
    name: str
    error: UnreadableError


Item = Trace | Archive | Obstacle
Identity = tuple[str, str | None]


def identity(item: Item) -> Identity:
    """One folder can hold traces of two kinds."""
    return item.url, item.kind if isinstance(item, Trace) else None


class Finder:
    def __init__(self, kinds: Sequence[Kind]) -> None:
        self._kinds = kinds
        self._wants = lru_cache(maxsize=256)(self._is_wanted)  # a corpus repeats a dozen names

    def discover(self, sources: Iterable[str]) -> list[Item]:
        """Everything in the sources, once each and ordered by URL. Archives are not opened yet."""
        items: dict[Identity, Item] = {}
        for source in sources:
            listing = list_source(source, self._wants)
            url = listing.url.rstrip("/") + "/"
            found: list[Item] = [item for item in self._recognise(listing.tree, url, "") if _is_chosen(item, listing)]
            found += [Obstacle(url + path, path, UnavailableError(why)) for path, why in listing.failures.items()]
            for item in found:
                if listing.is_one_file and isinstance(item, Archive):
                    item.name = ""
                if isinstance(item, Trace):
                    item.sees_all_around = listing.chosen is None
                items.setdefault(identity(item), item)
        return sorted(items.values(), key=lambda item: item.url)

    def traces_in(self, source: str) -> Iterator[Trace | Obstacle]:
        """Everything in one source, with its archives opened."""
        for item in self.discover([source]):
            yield from self.unpack(item) if isinstance(item, Archive) else [item]

    def unpack(self, archive: Archive, depth: int = 1) -> Iterator[Trace | Obstacle]:
        """The traces of an archive, in its own order, in which they are cheapest to read."""
        file_name = posixpath.basename(archive.url)
        try:
            limits.ARCHIVE_DEPTH.check(depth, file_name)
        except UnreadableError as error:
            yield Obstacle(archive.url, archive.name, error)
            return
        contents = read_archive(archive.file, file_name, self._wants)
        for item in self._recognise(contents.tree, archive.url + "!/", _as_prefix(archive.name, "!/")):
            if isinstance(item, Archive):
                yield from self.unpack(item, depth + 1)
                continue
            if contents.failure:
                item.may_lack_files = True
                if f"{contents.last_folder}/".startswith(_as_prefix(item.path, "/")):
                    item.cut = str(contents.failure)
            yield item
        if contents.failure:
            yield Obstacle(archive.url, archive.name or file_name, contents.failure)

    def _is_wanted(self, file_name: str) -> bool:
        return any(kind.wants(file_name) for kind in self._kinds) or is_archive(file_name)

    def _recognise(self, tree: Tree, url: str, prefix: str) -> Iterator[Trace | Archive]:
        for kind in self._kinds:
            for trace in kind.recognise(tree):
                trace.url = url + trace.path if trace.path else _without_separator(url)
                name = prefix + trace.path if trace.path else _without_separator(prefix)
                trace.name = name or posixpath.basename(trace.url)
                yield trace
        for folder, files in tree.items():
            for name, file in files.items():
                if is_archive(name):
                    path = posixpath.join(folder, name)
                    yield Archive(url + path, prefix + path, file)


def _is_chosen(item: Trace | Archive, listing: Listing) -> bool:
    own = item.files.values() if isinstance(item, Trace) else [item.file]
    return listing.chosen is None or not listing.chosen.isdisjoint(own)


def _as_prefix(path: str, separator: str) -> str:
    return path + separator if path else ""


def _without_separator(prefix: str) -> str:
    return prefix.removesuffix("!/").removesuffix("/")


def files_of(item: Item) -> dict[str, File]:
    if isinstance(item, Trace):
        return item.files | item.extras
    return {"": item.file} if isinstance(item, Archive) else {}

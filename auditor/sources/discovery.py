"""From listings to the traces and archives in them."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from auditor.core.kind import Kind, Trace, Tree
from auditor.core.record_kind import add_record
from auditor.errors import UnavailableError, UnreadableError
from auditor.io.compression import as_stored, plain_name, with_plain_names
from auditor.io.files import BrokenFile, StoredFile
from auditor.sources.items import Archive, Item, Unreadable
from auditor.sources.listing import Listing
from auditor.sources.names import is_archive, join
from auditor.sources.selection import EVERYTHING, Selection
from auditor.sources.source import Source


class Finder:
    """Recognises the traces of these kinds, and archives."""

    def __init__(self, kinds: Sequence[Kind], selection: Selection = EVERYTHING) -> None:
        self._kinds, self.selection = kinds, selection
        # A corpus repeats a dozen names.
        self.wants = lru_cache(maxsize=256)(self._is_wanted)
        self.is_part = lru_cache(maxsize=256)(lambda name: any(kind.is_part(name) for kind in kinds))

    def in_source(self, source: Source, listing: Listing) -> list[Item]:
        """What the source names of all that was listed, and is not excluded. Archives are not opened yet."""
        traces = list(self._traces(listing.tree, source.url, ""))
        if "" in listing.tree and not source.is_whole("") and not any(map(self.is_part, _tops(listing.tree))):
            # A stray extra at the top of a corpus is no trace, whichever of the dumps below this step has seen.
            traces = [trace for trace in traces if trace.path or trace.files]
        if source.pattern.text:
            traces = [trace for trace in traces if _is_named(source, trace, trace.path)]
            for trace in traces:
                trace.sees_all_around = False
        items = self._with_lost_parts(traces, listing.failures)
        items += (
            Archive(source.url + path, "" if source.only_file else path, file, is_certain=files is listing.archives)
            for files in (listing.archives, listing.unnamed)
            for path, file in files.items()
            if source.pattern.covers(path)
        )
        items += (
            Unreadable(_without_separator(source.url + path), path, UnavailableError(why))
            for path, why in listing.failures.items()
        )
        return [item for item in items if not self.is_excluded(item)] if self.selection.exclude else items

    def in_archive(self, archive: Archive, listing: Listing) -> list[Item]:
        """What an archive holds, and is not excluded."""
        url, prefix = f"{archive.url}!/", f"{archive.name}!/" if archive.name else ""
        items = self._with_lost_parts(self._traces(listing.tree, url, prefix), listing.failures)
        items += (
            Archive(url + path, prefix + path, file, archive.depth + 1) for path, file in listing.archives.items()
        )
        items += (
            Unreadable(url + path, prefix + path, UnreadableError(why), archive.file.modified)
            for path, why in listing.failures.items()
        )
        return [item for item in items if not self.is_excluded(item)]

    def _with_lost_parts(self, traces: Iterable[Trace], failures: Mapping[str, str]) -> list[Item]:
        """A trace whose subfolder cannot be reached must not be taken for one that never had it."""
        lost = {
            (owner.kind, owner.path): f"{posixpath.basename(path)} {why}"
            for path, why in failures.items()
            for owner in self._traces({path: {}}, "", "")
        }
        items: list[Item] = list(map(_unless_misplaced, traces))
        for item in items if lost else ():
            if isinstance(item, Trace) and (why := lost.get((item.kind, item.path))):
                item.may_lack_files, item.cut = True, item.cut or why
        return items

    def is_excluded(self, item: Item) -> bool:
        return self.selection.excludes(item.name, item.url)

    def is_also_in(self, source: Source, item: Item) -> bool:
        """Whether a listing of that source finds the item too."""
        if not f"{item.url}/".startswith(source.url):
            return False
        path = item.url[len(source.url) :]
        if source.only_file or isinstance(item, Archive):
            is_named = isinstance(item, Archive) and source.pattern.covers(path)
        elif isinstance(item, Trace):
            is_named = _is_named(source, item, path)
        else:
            is_named = source.pattern.leads_to(path)
        is_folder = isinstance(item, Trace) and posixpath.basename(path) not in item.files
        is_reached = is_named and source.reaches(path if is_folder else posixpath.dirname(path), self)
        return is_reached and not self.selection.excludes(path, item.url)

    def _is_wanted(self, file_name: str) -> bool:
        return any(kind.wants(plain_name(file_name)) for kind in self._kinds) or is_archive(file_name)

    def _traces(self, tree: Tree, url: str, prefix: str) -> Iterator[Trace]:
        tree = {folder: with_plain_names(files) for folder, files in tree.items()}
        for kind in self._kinds:
            for trace in kind.recognise(tree):
                trace.url = url + trace.path if trace.path else _without_separator(url)
                name = prefix + trace.path if trace.path else _without_separator(prefix)
                trace.name = name or posixpath.basename(trace.url)
                add_record(trace, tree)
                yield trace


def _unless_misplaced(trace: Trace) -> Trace | Unreadable:
    if not trace.misplaced:
        return trace
    modified = max(file.modified for file in trace.files.values())
    return Unreadable(trace.url, trace.name, UnreadableError(trace.misplaced), modified)


def _tops(tree: Tree) -> set[str]:
    return {folder.partition("/")[0] for folder in tree}


def _is_named(source: Source, trace: Trace, path: str) -> bool:
    """Whether the source's pattern covers the trace at this path, or one of its files."""
    if source.pattern.covers(path):
        return True
    stored = (file.path for file in map(as_stored, trace.files.values()) if isinstance(file, StoredFile))
    # A broken file has no path of its own, and must still give its trace a row.
    broken = (join(path, name) for name, file in trace.files.items() if isinstance(file, BrokenFile))
    return any(map(source.pattern.covers, [*(one[len(source.root) :].lstrip("/") for one in stored), *broken]))


def _without_separator(prefix: str) -> str:
    return prefix.removesuffix("!/").removesuffix("/")

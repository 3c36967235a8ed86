"""Listing an S3 prefix as many ranges of keys at once, whatever the shape of its tree.

A range is read page after page. If it goes on for long, its folder is asked for the names of its subfolders, and is cut
between those. If even they fill a page, the rest of the folder is cut at guessed names.
"""

import itertools
import string
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache, partial

from auditor.io.files import File, StoredFile
from auditor.io.storage import side_by_side
from auditor.sources.listing import Listed, Listing, Region
from auditor.sources.pages import Page, read_page
from auditor.sources.source import Interest, Source

# Sorts after every key of a folder.
_END = "/\U0010ffff"
# A range is cut to about this many pages, and cut again if it has twice as many.
_PAGES = 2
_GUESSES = 24
_ALPHABETS = string.digits, string.ascii_lowercase, string.ascii_uppercase


@dataclass(eq=False)
class Span(Region):
    """The keys in `folder` past `after`, up to and with `until`. Both are paths from the source.

    It `is_shared` if other spans have keys of the folder. `carried` is what was seen of the dumps that `after`
    lies in, `pages` how many to read before cutting it, and `density` how many of the folder's entries fill a page.
    """

    folder: str
    after: str = ""
    until: str | None = None
    by_folder: bool = False
    is_shared: bool = False
    carried: Listing = field(default_factory=Listing)
    pages: int = 1
    density: int = 16

    def key_of(self, name: str) -> str:
        return f"{self.folder}/{name}" if self.folder else name

    def name_in(self, key: str) -> str:
        return key[len(self.folder) + bool(self.folder) :]


def whole_bucket(source: Source, share: float) -> Span:
    is_selective = source.selection.earliest is not None or source.selection.exclude or source.pattern.text
    return Span(source, share, "", by_folder=bool(is_selective))


def advance(spans: Sequence[Span], result: Listed, interest: Interest) -> list[Region]:
    """Read a page of each span, and return what is left of them, in order."""
    reader = _Reader(result, interest)
    left: list[Region] = []
    for span, page in zip(spans, side_by_side(reader.fetch, spans), strict=True):
        if isinstance(page, str):
            result.loose.take(span.carried)
            result.loose.failures[span.folder] = page
            continue
        rest = reader.cut(span, page) if span.by_folder else reader.read(span, page)
        for one in rest:
            one.share = span.share / (len(rest) + (not span.by_folder))
        left += rest
    return left


class _Reader:
    def __init__(self, result: Listed, interest: Interest) -> None:
        self._result, self._source, self._interest = result, result.source, interest
        self._bucket, _, prefix = result.source.root.partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._is_entered = cache(self._enters)

    def fetch(self, span: Span) -> Page | str:
        """With keys as paths from the source, and none from outside the span."""
        request = partial(read_page, self._source.fs, self._bucket)
        top, after = self._prefix + self._source.pattern.start, span.after and self._prefix + span.after
        prefix = f"{self._prefix}{span.folder}/" if span.folder else top
        page = self._source.attempt(
            span.folder, partial(request, prefix, after, span.by_folder), partial(request, top, "", True)
        )
        if isinstance(page, str):
            return page
        start, until = len(self._prefix), span.until and self._prefix + span.until
        objects = [one for one in page.objects if one[0] <= until] if until else page.objects
        objects = [(key[start:], size, time, tag) for key, size, time, tag in objects] if start else objects
        folders = [key[start:] for key in page.folders if not until or key <= until]
        is_within = len(objects) + len(folders) == len(page.objects) + len(page.folders)
        return Page(objects, folders, page.has_more and is_within)

    def read(self, span: Span, page: Page) -> list[Span]:
        seen = self._add(page.objects, span.carried)
        last = page.objects[-1][0] if page.has_more else ""
        name, is_deeper, _ = span.name_in(last).partition("/")
        child, folder = span.key_of(name), last.rpartition("/")[0]
        carried = self._settle(span, seen, last)
        if not page.has_more:
            return []
        is_wasted = not self._is_entered(folder)
        is_one_dump = self._is_inside_dump(span.folder) or (is_deeper and self._interest.is_part(name))
        has_no_name = is_deeper and not child  # below a doubled slash
        if is_one_dump or has_no_name or (span.pages > 1 and not is_wasted):
            return [replace(span, after=last, carried=carried, pages=span.pages - 1)]

        rest: list[Span] = []
        if is_deeper and self._is_entered(child):
            inner = {path: carried.tree.pop(path) for path in list(carried.tree) if f"{path}/".startswith(f"{child}/")}
            rest = [Span(self._source, 0, child, last, by_folder=is_wasted, carried=Listing(inner))]
        self._result.loose.take(carried)
        names = {span.name_in(key).partition("/")[0] for key, *_ in page.objects}
        after = child + _END if is_deeper else last
        if after != span.until:
            rest.append(Span(self._source, 0, span.folder, after, span.until, True, True, density=len(names)))
        return rest

    def cut(self, span: Span, page: Page) -> list[Span]:
        """The entries of the span's folder, in groups that leave out the subfolders which are not needed."""
        objects = {one[0]: one for one in page.objects}
        # A server may name the subfolder that `after` lies in, or not.
        begun, is_deeper, _ = span.name_in(span.after).partition("/")
        keys = sorted({*objects, *page.folders, *([span.key_of(begun) + "/"] if is_deeper else [])})
        ends = {key: key if key in objects else key[:-1] + _END for key in keys}
        keys = [key for key in keys if ends[key] > span.after]
        starts = dict(zip(keys, [span.after, *(ends[key] for key in keys)], strict=False))
        shared = replace(span, by_folder=False, is_shared=True, carried=Listing(), pages=2 * _PAGES)

        def way(key: str) -> str:
            if key not in objects and not self._is_entered(key[:-1]):
                return "left out"
            return "by folder" if key not in objects and self._source.selection.leads_to_dates(key[:-1]) else "whole"

        def alone(key: str, by_folder: bool) -> Span:
            """With a prefix of its own, its last page has no keys of its neighbours."""
            after = span.after if span.after.startswith(key) else ""
            return Span(self._source, 0, key[:-1], after, by_folder=by_folder, pages=2 * _PAGES)

        rest: list[Span] = []
        size = max(1, _PAGES * (span.density - 1))
        for how, stretch in itertools.groupby(keys, way):
            own = list(stretch)
            if how == "by folder":
                rest += (alone(key, by_folder=True) for key in own)
            for group in (own[at : at + size] for at in range(0, len(own) * (how == "whole"), size)):
                if all(key in objects for key in group):
                    self._settle(shared, self._add([objects[key] for key in group], Listing()), "")
                elif len(group) == 1 and group != ["/"]:
                    rest.append(alone(group[0], by_folder=False))
                else:
                    rest.append(replace(shared, after=starts[group[0]], until=ends[group[-1]], carried=Listing()))
        if rest and is_deeper and rest[0].after == span.after:
            rest[0].carried = span.carried
        else:
            self._result.loose.take(span.carried)
        return rest + (_guessed(shared, min(ends), max(ends), max(ends.values())) if page.has_more else [])

    def _is_inside_dump(self, folder: str) -> bool:
        return self._source.is_whole(folder) or self._source.unit_of(folder, self._interest) != folder

    def _enters(self, folder: str) -> bool:
        return not folder or (
            self._is_entered(folder.rpartition("/")[0]) and self._result.enters(folder, self._interest)
        )

    def _add(self, objects: Sequence[tuple[str, str, str, str]], seen: Listing) -> Listing:
        interest, fs, root = self._interest, self._source.fs, self._source.root
        last_folder, files = None, None
        self._result.entries += len(objects)
        for key, size, time, tag in objects:
            folder, _, name = key.rpartition("/")
            if folder != last_folder:
                last_folder = folder
                files = seen.tree.setdefault(folder, {}) if self._is_entered(folder) else None
            if files is not None and interest.wants(name):
                modified = datetime.fromisoformat(time).timestamp()
                file: File = StoredFile(int(size), modified, fs, f"{root}/{key}", tag or time)
                if interest.stands_alone(name):
                    self._result.listing.alone[key] = file
                else:
                    files[name] = file
        return seen

    def _settle(self, span: Span, seen: Listing, last: str) -> Listing:
        """Hand over the folders that are complete, and return those which the keys after `last` may add to."""
        carried = Listing()
        for folder, files in seen.tree.items():
            unit = self._source.unit_of(folder, self._interest)
            if len(unit) < len(span.folder) + span.is_shared:
                place = self._result.loose
            else:
                place = carried if last and last.startswith(f"{unit}/" if unit else "") else self._result.listing
            if files or unit != folder or place is self._result.listing:
                place.tree[folder] = place.tree[folder] | files if folder in place.tree else files
        return carried


def _guessed(span: Span, first: str, last: str, after: str) -> list[Span]:
    """The rest of a folder, whose entries from `first` to `last` have filled a page."""
    guesses = map(span.key_of, _guess_names(span.name_in(first), span.name_in(last)))
    bounds = [after, *(key for key in guesses if key > after and (not span.until or key < span.until))]
    return [
        replace(span, after=start, until=until, by_folder=True, carried=Listing())
        for start, until in zip(bounds, [*bounds[1:], span.until], strict=True)
    ]


def _guess_names(first: str, last: str) -> list[str]:
    """Names after `last`, ever further apart, with at least as many entries between them as since `first`."""
    last = last.rstrip("/")
    names: list[str] = []
    for at in reversed(range(len(last))):
        # Where the page ran through several letters, one letter more would be less than a page.
        if last[:at] == first[:at] and ord(last[at]) - ord(first[at : at + 1] or "\0") < 3:
            letters = next((some for some in _ALPHABETS if last[at] in some), "")
            names += (last[:at] + letter for letter in letters if letter > last[at])
    return names[:_GUESSES]

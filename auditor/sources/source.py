"""A source: the folder that a path, a URL or a glob names, and which of the folders below it to enter."""

import glob
import os
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from auditor.errors import AuditorError, OutageError, StorageError
from auditor.io.addresses import is_local, redact, url_of
from auditor.io.filesystems import resolve
from auditor.io.storage import ask, retry_through_outage
from auditor.sources.listing import Interest
from auditor.sources.names import MAC_METADATA, OUTPUT_FOLDER, is_archive
from auditor.sources.selection import Pattern, Selection

Result = TypeVar("Result")
Info = dict[str, Any]


@dataclass(eq=False)
class Source:
    """The folder `root`, as far as `pattern` covers it. Paths below are from that folder.

    `only_file` describes a source that is one file, if its neighbours are not needed. `earlier` are the sources
    before it that may hold some of the same traces.
    """

    number: int
    given: str
    fs: Any
    root: str
    url: str
    pattern: Pattern
    selection: Selection
    patience: float = 0
    only_file: Info | None = None
    earlier: Sequence["Source"] = ()

    @property
    def is_in_bucket(self) -> bool:
        """Whether S3 can be asked for the keys with a prefix. The source `s3://` has no bucket."""
        return hasattr(self.fs, "objects") and bool(self.root)

    def full(self, path: str) -> str:
        return f"{self.root.rstrip('/')}/{path}" if path and self.root else path or self.root

    def needs(self, folder: str, interest: Interest) -> bool:
        """Whether to enter a folder whose parent was entered."""
        name = folder.rpartition("/")[2]
        if name == MAC_METADATA:
            return False
        if interest.is_part(name):  # a dump is never left with half its files
            return self.pattern.leads_to(folder) or self.pattern.is_beside(folder)
        if self.pattern.text and not (self.pattern.leads_to(folder) or self._is_inside_part(folder, interest)):
            return False
        return not (self.selection.is_too_old(folder) or self.selection.excludes(folder, self.url + folder))

    def _is_inside_part(self, folder: str, interest: Interest) -> bool:
        return self.pattern.is_beside(folder) and any(map(interest.is_part, folder.split("/")))

    def is_whole(self, folder: str) -> bool:
        """Whether all below the folder must be seen together."""
        return bool(OUTPUT_FOLDER.match((folder or self.root).rpartition("/")[2]))

    def is_new_ground(self, link: str) -> bool:
        """Links to folders are followed, except into or around what is scanned anyway."""
        root, target = (os.path.realpath(path).rstrip("/") + "/" for path in (self.root, self.full(link)))
        is_scanned = target.startswith(root) and self.pattern.covers(target.removeprefix(root)[:-1])
        own_folder = os.path.realpath(os.path.dirname(self.full(link))) + "/"
        return not (is_scanned or root.startswith(target) or own_folder.startswith(target))

    def reaches(self, folder: str, interest: Interest) -> bool:
        """Whether a listing gets as far as this folder."""
        while folder:
            is_link = is_local(self.fs) and os.path.islink(self.full(folder))
            if not self.needs(folder, interest) or (is_link and not self.is_new_ground(folder)):
                return False
            folder = folder.rpartition("/")[0]
        return True

    def insist(self, request: Callable[[], Result], patience: float | None = None) -> Result:
        """A request about the root. Without an answer, the job cannot be done."""
        attempt = partial(ask, self.fs, f"list {self.given}", request)
        try:
            return retry_through_outage(self.patience if patience is None else patience, attempt)
        except FileNotFoundError:
            raise missing(self.given) from None

    def attempt(self, folder: str, request: Callable[[], Result]) -> Result | str:
        """The answer, or why this folder has none. While the root fails too, storage is to blame instead."""
        action = f"list {(self.url + folder).rstrip('/')}"

        def attempt() -> Result | str:
            for _ in range(2):  # an outage may have ended between the two requests
                try:
                    return ask(self.fs, action, request)
                except (StorageError, FileNotFoundError) as error:
                    cause = redact(error.__cause__ or error)
                self.insist(partial(self.fs.has_keys_below if self.is_in_bucket else self.fs.ls, self.root), patience=0)
            return f"cannot be listed: {cause}"

        return retry_through_outage(self.patience, attempt)


def open_sources(given: Sequence[str], interest: Interest, selection: Selection) -> list[Source]:
    sources = [_open_source(number, one, interest, selection) for number, one in enumerate(given)]
    at: dict[str, list[Source]] = {}
    places = [f"{url_of(one.fs, one.only_file['name'])}/" if one.only_file else one.url for one in sources]
    for source, place in zip(sources, places, strict=True):
        at.setdefault(place, []).append(source)
        _refuse_lookalikes(at[place][0], source)
    for source, place in zip(sources, places, strict=True):
        for slash in re.finditer("/", place):
            for around in at.get(place[: slash.end()], ()):
                first, second = sorted((around, source), key=lambda one: one.number)
                if first is not second and first not in second.earlier:
                    second.earlier = [*second.earlier, first]
    return sources


def _refuse_lookalikes(first: Source, second: Source) -> None:
    """A token is no part of an address, and yet a server may choose the file by it."""
    if first.only_file and second.only_file:
        options = [source.fs.storage_options.get("query") for source in (first, second)]
        tag = first.only_file.get("ETag")
        if options[0] != options[1] and not (tag and tag == second.only_file.get("ETag")):
            raise AuditorError(
                f"{first.given}: two sources differ only in a token or a signature, which no address holds; "
                "add a parameter to each that tells them apart, or download them"
            )


def _open_source(number: int, given: str, interest: Interest, selection: Selection) -> Source:
    fs, path = resolve(given)

    def look(request: Callable[[], Result]) -> Result | None:
        try:
            return ask(fs, f"list {redact(given)}", request)
        except FileNotFoundError:
            return None

    def describe() -> Info | None:
        """A prefix goes before a key of its name, which may be a folder's marker, or outside the user's rights."""
        try:
            if hasattr(fs, "has_keys_below") and look(partial(fs.has_keys_below, path)):
                return {"type": "directory"}
        except StorageError as error:  # reading one object takes no right to list
            if isinstance(error, OutageError):
                raise
        return look(partial(fs.info, path))

    info, root = describe(), path
    if info is None and not glob.has_magic(path):  # a literal name wins over a glob
        raise missing(redact(given))
    is_one_file = info is not None and info["type"] != "directory" and not (is_local(fs) and os.path.isdir(path))
    if is_one_file:
        root = posixpath.dirname(path)
    while info is None and glob.has_magic(root) and not look(partial(fs.isdir, root)):
        root = posixpath.dirname(root)
    rest = path.removeprefix(root).lstrip("/")
    pattern = Pattern(glob.escape(rest) if is_one_file else rest)
    source = Source(number, redact(given), fs, root, url_of(fs, root).rstrip("/") + "/", pattern, selection)
    if info and is_one_file and (is_archive(rest) or not interest.wants(rest)):
        source.only_file = info | {"name": path}
    return source


def missing(given: str) -> AuditorError:
    return AuditorError(f"{given}: no such file, folder or bucket")

"""One source as a tree of files."""

import glob
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any

from fsspec.utils import glob_translate

from auditor.errors import AuditorError, UnreadableError
from auditor.io.archives import is_archive
from auditor.io.files import BrokenFile, File, StoredFile
from auditor.io.storage import is_local, redact, resolve, storage_error, url_of

Info = dict[str, Any]


class _Pattern:
    """The part of a source below its folder: a glob, a file's name, or nothing."""

    def __init__(self, text: str) -> None:
        self._steps = text.split("/") if text else []
        self._regex = re.compile(glob_translate(text)) if text else None
        # What every path that is needed begins with.
        has_neighbours = len(self._steps) == 1 and "." in text and not is_archive(text)
        self.start = "" if has_neighbours else re.split(r"[*?\[/]", text)[0]

    def covers(self, path: str) -> bool:
        """Whether the path, or a folder above it, matches."""
        while self._regex and path and not self._regex.match(path):
            path = posixpath.dirname(path)
        return bool(path) or not self._regex

    def leads_to(self, folder: str) -> bool:
        """Whether the folder can hold a match."""
        for name, step in zip(folder.split("/"), self._steps, strict=False):
            if "**" in step:
                return True
            if not fnmatchcase(name, step):
                return False
        return True

    def needs(self, folder: str) -> bool:
        """A dump's file that matches also needs the folders beside it."""
        is_beside = folder.count("/") + 1 >= len(self._steps) > 0 and not is_archive(self._steps[-1])
        above = "/".join(folder.split("/")[: len(self._steps) - 1])
        return self.leads_to(folder) or (is_beside and (not above or self.leads_to(above)))


@dataclass
class Listing:
    """The files under the folder `url`, and the folders in it that could not be listed, with the cause.

    Where the source is a glob or one file, `chosen` has the files that it names, and the rest are their neighbours.
    """

    url: str
    is_one_file: bool = False
    chosen: set[File] | None = None
    tree: dict[str, dict[str, File]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


def list_source(source: str, wants: Callable[[str], bool]) -> Listing:
    fs, path = resolve(source)
    try:
        listing = _list(fs, path, wants)
    except FileNotFoundError:
        listing = None
    except Exception as error:  # each file system has errors of its own
        raise storage_error(fs, f"list {redact(source)}", error) from error
    if listing is None:
        raise AuditorError(f"{redact(source)}: no such file, folder or bucket")
    return listing


def _list(fs: Any, path: str, wants: Callable[[str], bool]) -> Listing | None:
    info, root = _info(fs, path), path
    is_one_file = info is not None and not _is_folder(fs, info)
    if info is None and not glob.has_magic(path):  # a literal name wins over a glob
        return None
    if is_one_file:
        root = posixpath.dirname(path)
    while info is None and glob.has_magic(root) and not fs.isdir(root):
        root = posixpath.dirname(root)
    rest = path.removeprefix(root).lstrip("/")
    pattern = _Pattern(glob.escape(rest) if is_one_file else rest)

    listing = Listing(url_of(fs, root), is_one_file, set() if rest else None)
    is_alone = is_one_file and (is_archive(rest) or not wants(rest))
    entries: Iterable[Any] = [info] if is_alone else _walk(fs, root, pattern, listing.failures)
    has_match = not rest
    for entry in entries:
        relative = entry["name"].removeprefix(root).lstrip("/")
        folder, _, name = relative.rpartition("/")
        files = listing.tree.setdefault(folder, {})
        is_chosen = bool(rest) and pattern.covers(relative.rstrip("/"))
        has_match |= is_chosen
        if name and wants(name):
            files[name] = _file(fs, name, entry)
            if is_chosen and listing.chosen is not None:
                listing.chosen.add(files[name])
    return listing if has_match or listing.failures else None


def _info(fs: Any, path: str) -> Info | None:
    try:
        return fs.info(path)
    except FileNotFoundError:
        return None


def _is_folder(fs: Any, info: Info) -> bool:
    return info["type"] == "directory" or (bool(info.get("islink")) and bool(fs.isdir(info["name"])))


def _may_be_lost_folder(fs: Any, info: Info) -> bool:
    is_link = bool(info.get("islink")) and is_local(fs)
    return is_link and not posixpath.splitext(info["name"])[1] and not os.path.exists(info["name"])


def _walk(fs: Any, root: str, pattern: _Pattern, failures: dict[str, str]) -> Iterator[Info]:
    """fsspec's own `walk` and `glob` take a folder that cannot be listed for an empty one."""
    if fs.async_impl:  # an object store lists a whole prefix at once
        narrowed = {"prefix": pattern.start} if "s3" in fs.protocol and pattern.start else {}
        yield from fs.find(root, detail=True, **narrowed).values()
        return
    folders, links = [root], _Links(root, pattern)
    while folders:
        folder = folders.pop()
        try:
            entries = fs.ls(folder, detail=True)
        except (PermissionError, FileNotFoundError) as error:
            if folder == root:
                raise
            if pattern.leads_to(relative := folder.removeprefix(root).strip("/")):
                failures[relative] = f"cannot be listed: {redact(error)}"
            continue
        for info in sorted(entries, key=lambda info: info["name"]):
            path = info["name"].rstrip("/")
            if not _is_folder(fs, info):
                relative = path.removeprefix(root).lstrip("/")
                if _may_be_lost_folder(fs, info) and pattern.leads_to(relative):
                    failures[relative] = "is a link that leads nowhere, so any dumps behind it are missing"
                yield info
            elif (
                path != folder
                and pattern.needs(path.removeprefix(root).lstrip("/"))
                and (not info.get("islink") or (is_local(fs) and links.is_new_ground(path)))
            ):
                folders.append(path)
                yield {"name": path + "/", "type": "directory"}


class _Links:
    """Links to folders are followed, except into or around what is scanned anyway."""

    def __init__(self, root: str, pattern: _Pattern) -> None:
        self._root, self._pattern = os.path.realpath(root) + "/", pattern
        self._followed: set[str] = set()

    def is_new_ground(self, link: str) -> bool:
        target = os.path.realpath(link).rstrip("/") + "/"
        is_scanned = target.startswith(self._root) and self._pattern.covers(target.removeprefix(self._root)[:-1])
        is_above = self._root.startswith(target) or (os.path.realpath(os.path.dirname(link)) + "/").startswith(target)
        if is_scanned or is_above or target in self._followed:
            return False
        self._followed.add(target)
        return True


def _file(fs: Any, name: str, info: Info) -> File:
    if info.get("islink"):  # a listing describes the link, and not what it leads to
        target = _info(fs, os.path.realpath(info["name"])) if is_local(fs) else None
        if target is None:
            return BrokenFile(1, 0, UnreadableError(f"{name}: is a link that cannot be followed"))
        info = target | {"name": info["name"]}
    stamp = info.get("mtime") or info.get("LastModified") or info.get("updated") or info.get("created") or 0
    stamp = datetime.fromisoformat(stamp) if isinstance(stamp, str) else stamp
    modified = stamp.timestamp() if isinstance(stamp, datetime) else float(stamp)
    if info["type"] == "other":  # reading a pipe or a device could block for ever
        return BrokenFile(1, modified, UnreadableError(f"{name}: is not a plain file"))
    version = info.get("ETag") or info.get("etag") or (repr(modified) if modified else "")
    return StoredFile(info["size"], modified, fs, info["name"], version)

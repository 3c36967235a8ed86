"""One source as trees of files."""

import glob
import os
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from auditor.corpus.files import BrokenFile, File, StoredFile
from auditor.errors import AuditorError, UnreadableError
from auditor.storage import describe, is_local, resolve, storage_error, url_of

Info = dict[str, Any]


@dataclass
class Listing:
    """The files under the folder `url`, and the folders in it that could not be listed, with the cause.

    Where the source names one file, that is `only`, and the rest are its neighbours.
    Where it is a glob, each match has a listing, and `prefix` leads from the glob's fixed part to `url`.
    """

    url: str
    prefix: str
    only: str | None
    is_match: bool
    tree: dict[str, dict[str, File]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


def list_source(source: str, wants: Callable[[str], bool], needs_neighbours: Callable[[str], bool]) -> list[Listing]:
    fs, path = resolve(source)
    try:
        matches, base = _expand(fs, path)
        if not matches:
            raise AuditorError(f"{describe(source)}: no such file, folder or bucket")
        listings = []
        for match, info in matches.items():
            is_file = not _is_folder(fs, info)
            root, name = posixpath.split(match) if is_file else (match, None)
            if name is not None and not wants(name):
                continue
            prefix = root.removeprefix(base).strip("/") if base is not None else ""
            listing = Listing(url_of(fs, root), prefix, name, is_match=base is not None)
            entries = [info] if name and not needs_neighbours(name) else _walk(fs, root, listing.failures)
            _collect(fs, root, entries, wants, listing.tree)
            listings.append(listing)
    except AuditorError:
        raise
    except Exception as error:  # each file system has errors of its own
        raise storage_error(fs, f"list {describe(source)}", error) from error
    return listings


def _expand(fs: Any, path: str) -> tuple[dict[str, Info], str | None]:
    """What the path names, and for a glob the folder above its first wildcard. A literal name wins."""
    try:
        return {path: fs.info(path)}, None
    except FileNotFoundError:
        if not glob.has_magic(path):
            return {}, None
    base = path
    while glob.has_magic(base):
        base = posixpath.dirname(base)
    return dict(sorted(fs.glob(path, detail=True, **({} if fs.async_impl else {"on_error": "raise"})).items())), base


def _is_folder(fs: Any, info: Info) -> bool:
    return info["type"] == "directory" or (bool(info.get("islink")) and bool(fs.isdir(info["name"])))


def _walk(fs: Any, root: str, failures: dict[str, str]) -> Iterator[Info]:
    if fs.async_impl:  # an object store lists a whole prefix at once
        yield from fs.find(root, detail=True).values()
        return
    folders, followed = [root], [os.path.realpath(root)]
    while folders:
        folder = folders.pop()
        try:
            entries = fs.ls(folder, detail=True)
        except (PermissionError, FileNotFoundError) as error:
            if folder == root:
                raise
            failures[folder.removeprefix(root).strip("/")] = f"cannot be listed: {describe(error)}"
            continue
        for info in sorted(entries, key=lambda info: info["name"]):
            if not _is_folder(fs, info):
                yield info
            elif info["name"].rstrip("/") != folder and _is_new_ground(fs, info, followed):
                folders.append(info["name"].rstrip("/"))
                yield {"name": folders[-1] + "/", "type": "directory"}


def _is_new_ground(fs: Any, info: Info, followed: list[str]) -> bool:
    """Links to folders are followed, except into or around what is scanned anyway."""
    if not info.get("islink"):
        return True
    if not is_local(fs):
        return False
    target = os.path.realpath(info["name"])
    if any(os.path.commonpath((target, known)) in (target, known) for known in followed):
        return False
    followed.append(target)
    return True


def _collect(fs: Any, root: str, entries: Any, wants: Callable[[str], bool], tree: dict[str, dict[str, File]]) -> None:
    for info in entries:
        folder, _, name = info["name"].removeprefix(root).lstrip("/").rpartition("/")
        files = tree.setdefault(folder, {})
        if name and wants(name):
            files[name] = _file(fs, name, info)


def _file(fs: Any, name: str, info: Info) -> File:
    stamp = info.get("mtime") or info.get("LastModified") or info.get("updated") or info.get("created") or 0
    stamp = datetime.fromisoformat(stamp) if isinstance(stamp, str) else stamp
    modified = stamp.timestamp() if isinstance(stamp, datetime) else float(stamp)
    if info["type"] == "other":  # reading a pipe or a device could block for ever
        return BrokenFile(1, modified, UnreadableError(f"{name}: is not a plain file"))
    version = info.get("ETag") or info.get("etag") or (repr(modified) if modified else "")
    return StoredFile(info["size"], modified, fs, info["name"], version)

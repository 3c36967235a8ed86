"""Listing a file system folder by folder."""

import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec

from auditor.errors import UnavailableError, UnreadableError
from auditor.io.addresses import is_local, redact
from auditor.io.files import BrokenFile, File, StoredFile
from auditor.io.storage import side_by_side, storage_error
from auditor.io.watchdog import beat
from auditor.sources.listing import Listed, Region
from auditor.sources.source import Info, Interest, Source, join, missing

_NAMES_TOGETHER = 32
_TIME_KEYS = "mtime", "LastModified", "last_modified", "updated", "modified", "created"
_LOST = "is a link that leads nowhere, so any dumps behind it are missing"


@dataclass(eq=False)
class Names(Region):
    """Some entries of a folder, joined by slashes: subfolders, or local files that stand alone."""

    folder: str
    names: str
    are_files: bool = False


class _Entries(msgspec.Struct):
    """One folder. `links` lead to folders, and the files in `later` have not been looked at."""

    files: dict[str, File] = {}
    folders: list[str] = []
    links: list[str] = []
    later: list[str] = []
    failures: dict[str, str] = {}


def walk(region: Names, result: Listed, interest: Interest) -> list[Region]:
    """List these entries, and return the subfolders that can be listed apart from them."""
    source, paths = region.source, [join(region.folder, name) for name in region.names.split("/")]
    result.entries += len(paths)
    if region.are_files:
        result.listing.alone.update((path, local_file(source.fs, source.full(path))) for path in paths)
        return []

    def visit(folder: str) -> list[Region]:
        return _visit(folder, result, interest, region.share / len(paths))

    beat()
    found = side_by_side(visit, paths) if source.fs.async_impl else map(visit, paths)
    return [region for regions in found for region in regions]


def _visit(top: str, result: Listed, interest: Interest, share: float) -> list[Region]:
    source, listing = result.source, result.listing
    apart: list[tuple[str, list[str], bool]] = []
    waiting, followed = [(top, source.is_whole(top))], set()
    while waiting:
        folder, is_whole = waiting.pop()
        entries = _entries(source, folder, interest)
        result.entries += len(entries.files)
        listing.tree[folder] = entries.files
        for name in list(filter(interest.stands_alone, entries.files)):
            listing.alone[join(folder, name)] = entries.files.pop(name)
        for name, why in entries.failures.items():
            path = join(folder, name)
            if not path or (source.pattern.leads_to(path) and source.needs(path, interest)):
                listing.failures[path] = why
        for name in entries.links:
            path = join(folder, name)
            if not interest.is_part(name):
                result.links += [path] * (result.enters(path, interest) and source.is_new_ground(path))
            elif (target := os.path.realpath(source.full(path))) not in followed:
                followed.add(target)
                entries.folders.append(name)
        others = []
        for name in entries.folders:
            if result.enters(path := join(folder, name), interest):
                if is_whole or interest.is_part(name):
                    waiting.append((path, True))
                else:
                    others.append(name)
        apart += [(folder, names, names is entries.later) for names in (others, entries.later) if names]
    count = sum(len(names) for _, names, _ in apart)
    return [region for place in apart for region in in_regions(source, share / count, *place)]


def in_regions(source: Source, share: float, folder: str, names: Sequence[str], are_files: bool) -> list[Names]:
    """`share` is that of each name."""
    ordered = sorted(names)
    groups = (ordered[at : at + _NAMES_TOGETHER] for at in range(0, len(ordered), _NAMES_TOGETHER))
    return [Names(source, share * len(group), folder, "/".join(group), are_files) for group in groups]


def _entries(source: Source, folder: str, interest: Interest) -> _Entries:
    fs, path = source.fs, source.full(folder)
    if not is_local(fs):
        listed = source.attempt(folder, lambda: fs.ls(path, detail=True), lambda: fs.ls(source.root, detail=True))
        return _Entries(failures={"": listed}) if isinstance(listed, str) else _described(fs, path, listed, interest)
    try:
        return _local_entries(fs, path, interest)
    except OSError as error:
        if folder:
            return _Entries(failures={"": f"cannot be listed: {redact(error)}"})
        if isinstance(error, FileNotFoundError):
            raise missing(source.given) from error
        raise storage_error(fs, f"list {source.given}", error) from error


def _local_entries(fs: Any, path: str, interest: Interest) -> _Entries:
    """fsspec would look up every entry, wanted or not, and take three times as long."""
    entries = _Entries()
    with os.scandir(path) as listed:
        for entry in listed:
            name = entry.name
            if entry.is_dir(follow_symlinks=False):
                entries.folders.append(name)
            elif entry.is_symlink() and os.path.isdir(entry.path):
                entries.links.append(name)
            elif not interest.wants(name):
                if entry.is_symlink() and not os.path.exists(entry.path):
                    entries.failures[name] = _LOST
            elif len(entries.files) >= _NAMES_TOGETHER and interest.stands_alone(name):
                entries.later.append(name)
            else:
                entries.files[name] = local_file(fs, entry.path)
    return entries


def local_file(fs: Any, path: str) -> File:
    try:
        about = os.stat(path)
    except OSError as error:
        why = "is a link that cannot be followed" if os.path.islink(path) else f"cannot be read: {redact(error)}"
        return BrokenFile(1, 0, UnavailableError(f"{os.path.basename(path)}: {why}"))
    if not stat.S_ISREG(about.st_mode):  # reading a pipe or a device could block for ever
        return BrokenFile(1, about.st_mtime, UnreadableError(f"{os.path.basename(path)}: is not a plain file"))
    return StoredFile(about.st_size, about.st_mtime, fs, path, str(about.st_mtime_ns or ""))


def _described(fs: Any, path: str, listed: Sequence[Info], interest: Interest) -> _Entries:
    entries, inside = _Entries(), f"{path.strip('/')}/".lstrip("/")
    for info in listed:
        own = info["name"].strip("/")
        name = own.removeprefix(inside)
        if not own.startswith(inside) or not name or "/" in name:  # the folder itself, or a page's link elsewhere
            continue
        is_link = info.get("islink") or info["type"] == "link"
        if info["type"] == "directory" and not is_link:
            entries.folders.append(name)
        elif interest.wants(name):
            entries.files[name] = described_file(fs, info)
        elif is_link:
            entries.failures[name] = "is a link that cannot be followed, so any dumps behind it are missing"
    return entries


def described_file(fs: Any, info: Info) -> File:
    name, modified = info["name"].rpartition("/")[2], _modified(info)
    if info.get("islink") or info["type"] == "link":  # a listing describes the link, and not what it leads to
        return BrokenFile(1, 0, UnreadableError(f"{name}: is a link that cannot be followed"))
    if info["type"] == "other":
        return BrokenFile(1, modified, UnreadableError(f"{name}: is not a plain file"))
    if info.get("size") is None:  # a web page names its files, and no more
        try:
            info = info | fs.info(info["name"])
            info["size"], modified = int(info["size"]), _modified(info)
        except Exception as error:  # each file system has errors of its own
            return BrokenFile(1, 0, UnavailableError(f"{name}: its size cannot be had: {redact(error)}"))
    version = info.get("ETag") or info.get("etag") or (repr(modified) if modified else "")
    return StoredFile(int(info["size"]), modified, fs, info["name"], version)


def _modified(info: Info) -> float:
    """0 if it is not known."""
    stamp = next(filter(None, map(info.get, _TIME_KEYS)), 0)
    try:
        if isinstance(stamp, str):
            stamp = datetime.fromisoformat(stamp) if stamp[0].isdigit() else parsedate_to_datetime(stamp)
    except ValueError:
        return 0
    return stamp.timestamp() if isinstance(stamp, datetime) else float(stamp)

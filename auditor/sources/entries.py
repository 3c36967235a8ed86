"""The entries of one folder, on a disk or on any fsspec file system."""

import os
import stat
from collections.abc import Sequence
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

import msgspec

from auditor.errors import UnavailableError, UnreadableError
from auditor.io.addresses import is_local, redact
from auditor.io.files import BrokenFile, File, StoredFile
from auditor.io.storage import storage_error
from auditor.sources.listing import Interest
from auditor.sources.names import is_archive, is_other, may_be_archive
from auditor.sources.source import Info, Source, missing

_TIME_KEYS = "mtime", "LastModified", "last_modified", "updated", "modified", "created"
# Past so many files of a local folder, its archives are left for other steps to look at.
_FILES_AT_ONCE = 32


class Entries(msgspec.Struct):
    """`links` lead to folders, and the files in `later` have not been looked at. The failure "" is the folder's own."""

    files: dict[str, File] = {}
    folders: list[str] = []
    links: list[str] = []
    later: list[str] = []
    failures: dict[str, str] = {}


def entries_of(source: Source, folder: str, interest: Interest) -> Entries:
    fs, path = source.fs, source.full(folder)
    if is_local(fs):
        try:
            return _local_entries(fs, path, interest)
        except OSError as error:
            if folder:
                return Entries(failures={"": f"cannot be listed: {redact(error)}"})
            if isinstance(error, FileNotFoundError):
                raise missing(source.given) from error
            raise storage_error(fs, f"list {source.given}", error) from error
    request = partial(fs.ls, path, detail=True)
    listed = source.attempt(folder, request) if folder else source.insist(request)
    return Entries(failures={"": listed}) if isinstance(listed, str) else _described(source, path, listed, interest)


def _local_entries(fs: Any, path: str, interest: Interest) -> Entries:
    """fsspec would look up every entry, wanted or not, and take three times as long."""
    entries = Entries()
    with os.scandir(path) as listed:
        for entry in listed:
            name = entry.name
            if entry.is_dir(follow_symlinks=False):
                entries.folders.append(name)
            elif entry.is_symlink() and os.path.isdir(entry.path):
                entries.links.append(name)
            elif entry.is_symlink() and _may_hide_dumps(name, interest) and not os.path.exists(entry.path):
                entries.failures[name] = "is a link that leads nowhere, so any dumps behind it are missing"
            elif interest.wants(name) or (may_be_archive(name, path) and entry.is_file()):
                if len(entries.files) >= _FILES_AT_ONCE and (is_archive(name) or not interest.wants(name)):
                    entries.later.append(name)
                else:
                    entries.files[name] = local_file(fs, entry.path)
    return entries


def _described(source: Source, path: str, listed: Sequence[Info], interest: Interest) -> Entries:
    entries, inside = Entries(), f"{path.strip('/')}/".lstrip("/")
    for info in listed:
        own = info["name"].strip("/")
        name = own.removeprefix(inside)
        is_link = info.get("islink") or info["type"] == "link"
        if info["type"] == "directory" and info["name"] == f"{path}/" and source.is_in_bucket:
            entries.folders.append("")  # keys with a doubled slash
        elif not own.startswith(inside) or not name or "/" in name:  # the folder itself, or a page's link elsewhere
            continue
        elif info["type"] == "directory" and not is_link:
            entries.folders.append(name)
        elif is_link and _may_hide_dumps(name, interest):
            entries.failures[name] = "is a link that cannot be followed, so any dumps behind it are missing"
        elif interest.wants(name) or (may_be_archive(name, path) and info["type"] == "file" and not is_link):
            entries.files[name] = described_file(source.fs, info)
    return entries


def _may_hide_dumps(link: str, interest: Interest) -> bool:
    """A wanted file gives its own trace a row, and a stale `latest.log` is no loss."""
    return not (interest.wants(link) or is_other(link))


def local_file(fs: Any, path: str) -> File:
    try:
        about = os.stat(path)
    except OSError as error:
        why = "is a link that cannot be followed" if os.path.islink(path) else f"cannot be read: {redact(error)}"
        return BrokenFile(1, 0, UnavailableError(f"{os.path.basename(path)}: {why}"))
    if not stat.S_ISREG(about.st_mode):  # reading a pipe or a device could block for ever
        return BrokenFile(1, about.st_mtime, UnreadableError(f"{os.path.basename(path)}: is not a plain file"))
    return StoredFile(about.st_size, about.st_mtime, fs, path, str(about.st_mtime_ns or ""))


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

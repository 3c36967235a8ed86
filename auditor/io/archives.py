"""Archives as trees of files. Nothing is unpacked to disk, and no name or link leads out of the archive."""

import gzip
import lzma
import posixpath
import stat
import tarfile
import time
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import IO, cast

from auditor import limits
from auditor.errors import StorageError, UnavailableError, UnreadableError
from auditor.io.files import BrokenFile, File, HeldFile, Member, Stream
from auditor.io.storage import redact

# Members of a tar are kept as they pass, up to this total. The others are decompressed again when needed.
HELD_BYTES = 96 << 20
_STEP_BYTES = 1 << 20


def _unzstd(packed: IO[bytes]) -> IO[bytes]:
    import zstandard

    decompressor = zstandard.ZstdDecompressor(max_window_size=1 << 31)  # as `zstd --long=31` writes
    return decompressor.stream_reader(packed, read_across_frames=True)


_TAR_CODECS: dict[str, Callable[[IO[bytes]], object]] = {
    ".tar": lambda packed: packed,
    ".tar.gz": gzip.open,
    ".tgz": gzip.open,
    ".tar.xz": lzma.open,
    ".tar.zst": _unzstd,
}
SUFFIXES = (*_TAR_CODECS, ".zip")


def is_archive(name: str) -> bool:
    # macOS leaves a `._NAME` of metadata beside each file that it copies.
    return name.lower().endswith(SUFFIXES) and not name.startswith("._")


@dataclass
class Contents:
    """`tree` keeps the archive's order. After a `failure`, `last_folder` is where reading stopped."""

    tree: dict[str, dict[str, File]] = field(default_factory=dict)
    failure: UnreadableError | None = None
    last_folder: str | None = None


def read_archive(file: File, name: str, wants: Callable[[str], bool]) -> Contents:
    contents = Contents()
    links: dict[str, str] = {}
    targets: dict[str, File] = {}
    members = _zip_members(file) if name.lower().endswith(".zip") else _tar_members(file, name, wants)
    path = None
    try:
        for count, (path, member) in enumerate(members, 1):
            limits.ARCHIVE_MEMBERS.check(count)
            folder, base = (path, "") if member is None else posixpath.split(path)
            if folder.partition("/")[0] == "__MACOSX":
                continue
            contents.last_folder = folder
            files = contents.tree.setdefault(folder, {})
            if isinstance(member, str) and wants(base):
                links[path] = member
            elif isinstance(member, File):
                targets[path] = member
                files.update({base: member} if wants(base) else {})
    except StorageError:
        raise
    except Exception as error:  # each decompressor has errors of its own
        place = f"after {path}" if path else "at its start"
        kind = UnavailableError if isinstance(error, UnavailableError) else UnreadableError
        contents.failure = kind(f"{name}: cannot be read {place}: {redact(error)}")
        # A checksum comes at the end, so it cannot say which of the members before it are garbled.
        if not isinstance(error, EOFError | UnreadableError) and not name.lower().endswith(".tar"):
            contents.tree, links = {}, {}
    for path, target in links.items():
        folder, base = posixpath.split(path)
        broken = BrokenFile(1, 0, UnreadableError(f"{base}: is a link to {target}, which is no file of this archive"))
        contents.tree[folder][base] = targets.get(links.get(target, target), broken)
    return contents


# A member's path, with its file, the path that it links to, or None for a folder.
_Entry = tuple[str, File | str | None]


def _inside(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))[1:]


def _zip_members(file: File) -> Iterator[_Entry]:
    archive = zipfile.ZipFile(file.open())
    limits.UNPACKED_BYTES.check(sum(info.file_size for info in archive.infolist()))
    for rank, info in enumerate(archive.infolist()):
        name = info.filename.replace("\\", "/")  # as some Windows tools write
        path = _inside(name)
        if name.endswith("/"):
            yield path, None
        elif stat.S_ISLNK(info.external_attr >> 16):
            target = archive.open(info).read(4096).decode(errors="replace")
            yield path, _inside(posixpath.join(posixpath.dirname(path), target))
        else:
            modified = time.mktime((*info.date_time, 0, 0, -1))
            stream = Stream(partial(archive.open, info))
            yield path, Member(info.file_size, modified, posixpath.basename(path), rank, stream, 0)


class _Headers:
    """A stream as `tarfile` gets to see it, which takes a cut or a damaged header for the archive's end.

    It also reads a member's long name and attributes into memory, whatever their size.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._read, self.seek, self.tell = stream.read, stream.seek, stream.tell
        self.last, self.spent = b"", 0

    def read(self, size: int) -> bytes:
        self.spent += size
        limits.LINE_BYTES.check(self.spent)
        self.last = self._read(size)
        if len(self.last) < size:
            raise EOFError("the archive is cut short")
        return self.last


def _tar_members(file: File, name: str, wants: Callable[[str], bool]) -> Iterator[_Entry]:
    codec = next(codec for suffix, codec in _TAR_CODECS.items() if name.lower().endswith(suffix))
    stream = Stream(lambda: cast(IO[bytes], codec(file.open())), is_shared=True)
    unpacked, room, rank = stream.open(), HELD_BYTES, 0
    headers = _Headers(unpacked)
    with tarfile.open(fileobj=cast(IO[bytes], headers), mode="r:") as archive:
        while info := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            limits.UNPACKED_BYTES.check(info.offset_data + info.size)
            headers.spent = 0
            path, rank = _inside(info.name), rank + 1
            base = posixpath.basename(path)
            if info.isdir():
                yield path, None
            elif info.issym() or info.islnk():
                yield path, _inside(posixpath.join(posixpath.dirname(path) * info.issym(), info.linkname))
            elif not info.isreg() or info.issparse():
                yield (path, BrokenFile(1, info.mtime, UnreadableError(f"{base}: is not stored as a plain file")))
            elif info.size <= room and wants(base) and len(data := unpacked.read(info.size)) == info.size:
                room -= info.size
                yield path, HeldFile(info.size, info.mtime, data)
            else:
                yield path, Member(info.size, info.mtime, base, rank, stream, info.offset_data)
    if any(headers.last):
        raise tarfile.ReadError("a member's header is damaged")
    # Reading to the end makes the decompressor verify its checksum.
    while rest := unpacked.read(_STEP_BYTES):
        limits.UNPACKED_BYTES.check(unpacked.tell())
        if rest.strip(b"\0"):
            raise UnreadableError("data follows the end marker, as when archives are joined with `cat`")

"""The members of a zip, and of zips that were joined."""

import contextlib
import io
import posixpath
import stat
import struct
import time
from collections.abc import Iterator
from functools import cached_property
from typing import IO
from zipfile import ZipFile, ZipInfo, is_zipfile

from auditor import limits
from auditor.errors import UnreadableError
from auditor.io.compression import unpacking_error
from auditor.io.files import File, Seekable
from auditor.sources.archives.entry import Entry, Form, Read

# The record that ends a zip, before a comment of up to 64 KiB. An empty zip is no more than that.
_END, _END_BYTES = b"PK\5\6", 22
_UNIX_TIME, _WINDOWS_TIME = 0x5455, 0x000A
_SECONDS_FROM_1601 = 11_644_473_600


class BadMemberError(Exception):
    """Each member of a zip has its own checksum, so a bad one costs no other."""

    def __init__(self, cause: UnreadableError) -> None:
        self.cause = cause


def zip_members(whole: IO[bytes], file: File) -> Iterator[tuple[Entry, Read]]:
    """`zipfile` reads the last zip in a file, and passes over all before and after it."""

    def read_range(start: int, stop: int) -> bytes:
        whole.seek(start)
        return whole.read(stop - start)

    archives, end, is_whole = list[ZipFile](), file.size, True
    while not archives or (end >= _END_BYTES and is_zipfile(Seekable(read_range, end))):
        archive = _opened(stream := io.BufferedReader(Seekable(read_range, end)))
        archives.append(archive)
        stream.seek(max(0, end - _END_BYTES - (1 << 16)))
        _, _, record = stream.read().rpartition(_END)
        is_whole &= not any(record[_END_BYTES - len(_END) + len(archive.comment) :])
        end = min((info.header_offset for info in archive.infolist()), default=end - len(_END + record))
    limits.UNPACKED_BYTES.check(sum(info.file_size for archive in archives for info in archive.infolist()))
    for part, archive in enumerate(reversed(archives)):
        for info in archive.infolist():
            path = info.filename.replace("\\", "/")  # as some Windows tools write
            form, target, read = Form.FOLDER if path.endswith("/") else Form.FILE, "", _Data(archive, info).read
            if stat.S_ISLNK(info.external_attr >> 16):
                form, target = Form.SOFT_LINK, archive.open(info).read(4096).decode(errors="replace")
            yield Entry(path, form, info.file_size, _modified(info, file.modified), target, part), read
    if end >= _END_BYTES or not is_whole:
        raise UnreadableError("the file holds something else beside this zip")


def _opened(stream: IO[bytes]) -> ZipFile:
    """Names that are not marked as UTF-8 are in the code page of the machine that packed them."""
    for encoding in ("utf-8", "gbk"):
        with contextlib.suppress(UnicodeDecodeError):
            return ZipFile(stream, metadata_encoding=encoding)
    return ZipFile(stream)


def _modified(info: ZipInfo, packed: float) -> float:
    """Most tools add the time in UTC. The plain one is of an unknown zone, but no member is younger than its zip."""
    extra = io.BytesIO(info.extra)
    while len(header := extra.read(4)) == 4:
        tag, size = struct.unpack("<HH", header)
        data = extra.read(size)
        if tag == _UNIX_TIME and len(data) >= 5 and data[0] & 1:
            return int.from_bytes(data[1:5], "little")
        if tag == _WINDOWS_TIME and (ticks := int.from_bytes(data[8:16], "little")):
            return ticks / 1e7 - _SECONDS_FROM_1601
    local = time.mktime((*info.date_time, 0, 0, -1))
    return min(local, packed or local)


class _Data:
    def __init__(self, archive: ZipFile, info: ZipInfo) -> None:
        self._archive, self._info, self._left = archive, info, info.file_size

    @cached_property
    def _stream(self) -> IO[bytes]:
        return self._archive.open(self._info)

    def read(self, size: int) -> bytes:
        try:
            data = self._stream.read(size)
            if len(data) < min(size, self._left):
                raise EOFError("the archive ends inside this file")
        except Exception as error:  # each decompressor has errors of its own
            place = f"{posixpath.basename(self._info.filename)}: cannot be unpacked"
            raise BadMemberError(unpacking_error(place, error)) from error
        self._left -= len(data)
        return data

"""Files as ranges of bytes, wherever they lie."""

import io
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO, Any

from auditor.errors import StorageError, UnavailableError, UnreadableError
from auditor.storage import CONNECTIONS, describe, is_about_one_file, read_range, storage_error, url_of
from auditor.watchdog import beat

_BLOCK_BYTES = 4 << 20
_CACHED_BLOCKS = 8
_CURSORS = 8


@dataclass(slots=True, eq=False)
class File(ABC):
    """`size` is as listed. A file that grows during the scan is read up to that size only."""

    size: int
    modified: float

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        beat()
        stop = self.size if stop is None else min(stop, self.size)
        return self._read(start, stop) if start < stop else b""

    @abstractmethod
    def _read(self, start: int, stop: int) -> bytes: ...

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_Seekable(self))


@dataclass(slots=True, eq=False)
class HeldFile(File):
    data: bytes

    def _read(self, start: int, stop: int) -> bytes:
        return self.data[start:stop]


@dataclass(slots=True, eq=False)
class StoredFile(File):
    """A file of an fsspec file system. `version` changes when its content does."""

    fs: Any
    path: str
    version: str

    def _read(self, start: int, stop: int) -> bytes:
        result: bytes | Exception
        try:
            result = read_range(self.fs, self.path, start, stop)
        except Exception as error:
            result = error
        return self.checked(result, stop - start)

    def checked(self, result: bytes | Exception, length: int) -> bytes:
        name = self.path.rpartition("/")[2]
        if isinstance(result, Exception):
            if is_about_one_file(self.fs, self.path, result):
                raise UnavailableError(f"{name}: cannot be read: {describe(result)}") from result
            raise storage_error(self.fs, f"read {url_of(self.fs, self.path)}", result) from result
        if len(result) != length:
            raise UnavailableError(f"{name}: changed while it was being read")
        return result


@dataclass(slots=True, eq=False)
class BrokenFile(File):
    """A file that is known to exist and cannot be had."""

    error: UnreadableError

    def _read(self, start: int, stop: int) -> bytes:
        raise self.error.with_traceback(None)


@dataclass(eq=False)
class Stream:
    """Random access to data that is cheap to read forwards only, such as compressed data.

    A few cursors are kept, so that readers who each move forward through their own part do not
    send one another back to the start.
    """

    open: Callable[[], IO[bytes]]
    _cursors: list[IO[bytes]] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def read(self, start: int, stop: int, keep_cursor: bool) -> bytes:
        with self._lock:
            behind = [cursor for cursor in self._cursors if cursor.tell() <= start]
            cursor = max(behind, key=lambda cursor: cursor.tell()) if behind else self.open()
            self._cursors = [other for other in self._cursors[-_CURSORS:] if other is not cursor]
            cursor.seek(start)
            data = cursor.read(stop - start)
            if keep_cursor:
                self._cursors.append(cursor)
            return data


@dataclass(slots=True, eq=False)
class Member(File):
    """A file of an archive, which starts at `offset` in `stream`. `rank` is its place among the members."""

    name: str
    rank: int
    stream: Stream
    offset: int

    def _read(self, start: int, stop: int) -> bytes:
        try:
            data = self.stream.read(self.offset + start, self.offset + stop, bool(self.offset) or stop < self.size)
        except (StorageError, UnreadableError):
            raise
        except Exception as error:  # each decompressor has errors of its own
            raise UnreadableError(f"{self.name}: cannot be unpacked: {describe(error)}") from error
        if len(data) != stop - start:
            raise UnreadableError(f"{self.name}: the archive ends inside this file")
        return data


def fetch(files: Sequence[File]) -> list[File]:
    """Bring whole files into memory: objects concurrently, and members in their archive's order."""
    fetched: dict[File, bytes | Exception] = {}
    remote: dict[Any, list[StoredFile]] = {}
    for file in files:
        if isinstance(file, StoredFile) and file.fs.async_impl and file.size:
            remote.setdefault(file.fs, []).append(file)
    for fs, objects in remote.items():
        paths, sizes = [file.path for file in objects], [file.size for file in objects]
        fetched.update(zip(objects, fs.cat_ranges(paths, [0] * len(paths), sizes, batch_size=CONNECTIONS), strict=True))

    held: dict[File, File] = {}
    for file in sorted(files, key=lambda file: file.rank if isinstance(file, Member) else 0):
        try:
            if isinstance(file, StoredFile) and file in fetched:
                data = file.checked(fetched[file], file.size)
            else:
                data = file.read()
            held[file] = HeldFile(file.size, file.modified, data)
        except UnreadableError as error:
            held[file] = BrokenFile(file.size, file.modified, error)
    return [held[file] for file in files]


class _Seekable(io.RawIOBase):
    def __init__(self, file: File) -> None:
        self._size, self._position = file.size, 0
        self._block = lru_cache(_CACHED_BLOCKS)(lambda n: file.read(n * _BLOCK_BYTES, (n + 1) * _BLOCK_BYTES))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("the file is too short")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        block, start = divmod(self._position, _BLOCK_BYTES)
        data = memoryview(self._block(block))[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

"""Files as ranges of bytes, wherever they lie."""

import io
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import IO, Any

from auditor.errors import StorageError, UnavailableError, UnreadableError
from auditor.io.storage import CONNECTIONS, is_about_one_file, read_range, redact, storage_error, url_of
from auditor.io.watchdog import awaiting_storage, beat

_BLOCK_BYTES = 4 << 20
_OBJECTS_AT_ONCE = 8 * CONNECTIONS
_CACHED_BLOCKS = 8
_CURSORS = 8
_RECENT_BLOCKS = 16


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

    @property
    def is_remote(self) -> bool:
        """Whether it lies in an object store, where each read costs a round trip."""
        return False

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

    @property
    def is_remote(self) -> bool:
        return bool(self.fs.async_impl)

    def _read(self, start: int, stop: int) -> bytes:
        result: bytes | Exception
        try:
            with awaiting_storage() if self.is_remote else nullcontext():
                result = read_range(self.fs, self.path, start, self.asked(stop))
        except Exception as error:
            result = error
        return self.checked(result, stop - start)

    def asked(self, stop: int) -> int:
        """An object does not grow but is replaced, which one byte past its listed end gives away."""
        return stop + (stop == self.size and self.is_remote)

    def checked(self, result: bytes | Exception, length: int) -> bytes:
        name = self.path.rpartition("/")[2]
        if isinstance(result, Exception):
            if is_about_one_file(self.fs, self.path, result):
                raise UnavailableError(f"{name}: cannot be read: {redact(result)}") from result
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

    A few cursors are kept, so that readers who each move forward through their own part do not send one
    another back to the start. If it `is_shared` by many files, so is the stretch just behind the last read.
    """

    open: Callable[[], IO[bytes]]
    is_shared: bool = False
    _cursors: list[IO[bytes]] = field(default_factory=list)
    _recent: dict[int, bytes] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def read(self, start: int, stop: int) -> bytes:
        with self._lock:
            if not self.is_shared or stop - start > _RECENT_BLOCKS * _BLOCK_BYTES:
                return self._cursor_at(start).read(stop - start)
            first, end = start // _BLOCK_BYTES, -(-stop // _BLOCK_BYTES)
            blocks = ((number * _BLOCK_BYTES, memoryview(self._block(number))) for number in range(first, end))
            return b"".join(block[max(start - at, 0) : stop - at] for at, block in blocks)

    def close(self) -> None:
        self._cursors = []

    def _block(self, number: int) -> bytes:
        if number not in self._recent:
            nearest = max(self._positions(number * _BLOCK_BYTES), default=0)
            first = max(-(-nearest // _BLOCK_BYTES), number - _RECENT_BLOCKS // 2)
            cursor = self._cursor_at(first * _BLOCK_BYTES)
            self._recent.update((at, cursor.read(_BLOCK_BYTES)) for at in range(first, number + 1))
        self._recent[number] = self._recent.pop(number)
        for oldest in list(self._recent)[:-_RECENT_BLOCKS]:
            del self._recent[oldest]
        return self._recent[number]

    def _positions(self, most: int) -> dict[int, IO[bytes]]:
        return {cursor.tell(): cursor for cursor in self._cursors if cursor.tell() <= most}

    def _cursor_at(self, position: int) -> IO[bytes]:
        behind = self._positions(position)
        cursor = behind[max(behind)] if behind else self.open()
        self._cursors = [*(other for other in self._cursors[-_CURSORS:] if other is not cursor), cursor]
        cursor.seek(position)
        return cursor


@dataclass(slots=True, eq=False)
class Member(File):
    """A file of an archive, which starts at `offset` in `stream`. `rank` is its place among the members."""

    name: str
    rank: int
    stream: Stream
    offset: int

    def _read(self, start: int, stop: int) -> bytes:
        try:
            data = self.stream.read(self.offset + start, self.offset + stop)
        except (StorageError, UnreadableError):
            self.stream.close()
            raise
        except Exception as error:  # each decompressor has errors of its own
            self.stream.close()
            raise UnreadableError(f"{self.name}: cannot be unpacked: {redact(error)}") from error
        if stop == self.size and not self.stream.is_shared:
            self.stream.close()
        if len(data) != stop - start:
            raise UnreadableError(f"{self.name}: the archive ends inside this file")
        return data


def fetch(files: Sequence[File]) -> list[File]:
    """Bring whole files into memory: objects concurrently, and members in their archive's order."""
    held: dict[File, File] = {}
    remote: dict[Any, list[StoredFile]] = {}
    for file in files:
        if isinstance(file, StoredFile) and file.is_remote and file.size:
            remote.setdefault(file.fs, []).append(file)
    for fs, objects in remote.items():
        for first in range(0, len(objects), _OBJECTS_AT_ONCE):
            some = objects[first : first + _OBJECTS_AT_ONCE]
            paths, ends = [file.path for file in some], [file.asked(file.size) for file in some]
            with awaiting_storage():
                results = fs.cat_ranges(paths, [0] * len(paths), ends, batch_size=CONNECTIONS)
            for file, result in zip(some, results, strict=True):
                held[file] = _held(file, partial(file.checked, result, file.size))

    for file in sorted(files, key=lambda file: file.rank if isinstance(file, Member) else 0):
        if file not in held:
            held[file] = _held(file, file.read)
    return [held[file] for file in files]


def _held(file: File, read: Callable[[], bytes]) -> File:
    try:
        return HeldFile(file.size, file.modified, read())
    except UnreadableError as error:
        return BrokenFile(file.size, file.modified, error)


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

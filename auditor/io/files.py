"""Files as ranges of bytes, wherever they lie."""

import io
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import IO, Any

from auditor.errors import UnavailableError, UnreadableError
from auditor.io.addresses import redact, url_of
from auditor.io.storage import CONNECTIONS, is_about_one_file, read_range, storage_error
from auditor.io.watchdog import awaiting_storage, beat

_BLOCK_BYTES = 4 << 20
# An answer is in memory twice while it arrives.
_REQUEST_BYTES = 32 << 20
_OBJECTS_AT_ONCE = 8 * CONNECTIONS
_CACHED_BLOCKS = 2


class _Noted(threading.local):
    def __init__(self) -> None:
        self.files: set[File] = set()


_noted = _Noted()


def take_unavailable() -> "set[File]":
    """The files that a passing fault has kept from this thread since it last asked.

    An audit may go on without such a file, and its result must then not be reused.
    """
    files, _noted.files = _noted.files, set()
    return files


@dataclass(slots=True, eq=False)
class File(ABC):
    """`size` is as listed. A file that grows during the scan is read up to that size only."""

    size: int
    modified: float

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        beat()
        stop = self.size if stop is None else min(stop, self.size)
        try:
            return self._read(start, stop) if start < stop else b""
        except UnavailableError:
            _noted.files.add(self)
            raise

    @abstractmethod
    def _read(self, start: int, stop: int) -> bytes: ...

    @property
    def is_remote(self) -> bool:
        """Whether it lies in an object store, where each read costs a round trip."""
        return False

    def open(self) -> IO[bytes]:
        block = lru_cache(_CACHED_BLOCKS)(lambda number: self.read(number * _BLOCK_BYTES, (number + 1) * _BLOCK_BYTES))

        def read(start: int, end: int) -> memoryview:
            return memoryview(block(start // _BLOCK_BYTES))[start % _BLOCK_BYTES :][: end - start]

        return io.BufferedReader(Seekable(read, self.size))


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
        if self.is_remote and stop - start > _REQUEST_BYTES:
            pieces = (self._read(at, min(at + _REQUEST_BYTES, stop)) for at in range(start, stop, _REQUEST_BYTES))
            return joined(pieces, stop - start)
        result: bytes | Exception
        try:
            if self.fs.async_impl:
                with awaiting_storage():
                    result = read_range(self.fs, self.path, start, self.asked(stop))
            else:
                result = read_range(self.fs, self.path, start, stop)
        except Exception as error:
            result = error
        return self.checked(result, stop - start)

    def asked(self, stop: int) -> int:
        """An object does not grow but is replaced, which one byte past its listed end gives away."""
        return stop + (stop == self.size and self.is_remote)

    def checked(self, result: bytes | Exception, length: int) -> bytes:
        if not isinstance(result, Exception) and len(result) == length:
            return result
        name = self.path.rpartition("/")[2]
        if isinstance(result, Exception):
            if is_about_one_file(self.fs, self.path, result):
                raise UnavailableError(f"{name}: cannot be read: {redact(result)}") from result
            raise storage_error(self.fs, f"read {url_of(self.fs, self.path)}", result) from result
        raise UnavailableError(f"{name}: changed while it was being read")

    def __reduce__(self) -> tuple[Any, ...]:
        """A third of the time that a class with slots takes otherwise, for each file of a corpus."""
        return StoredFile, (self.size, self.modified, self.fs, self.path, self.version)


@dataclass(slots=True, eq=False)
class BrokenFile(File):
    """A file that is known to exist and cannot be had."""

    error: UnreadableError

    def _read(self, start: int, stop: int) -> bytes:
        raise self.error.with_traceback(None)


def joined(pieces: Iterable[bytes | memoryview], likely_size: int) -> bytes:
    """`bytes.join` would hold all the pieces beside the whole, and a buffer that grows leaves its old places behind."""
    whole = io.BytesIO(bytes(likely_size))
    whole.writelines(pieces)
    whole.truncate()
    return whole.getvalue()


def fetch(files: Sequence[File]) -> list[File]:
    """Bring whole files into memory: objects concurrently."""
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
    return [file if isinstance(file, HeldFile) else held.get(file) or _held(file, file.read) for file in files]


def _held(file: File, read: Callable[[], bytes]) -> File:
    try:
        data = read()
        return HeldFile(len(data), file.modified, data)
    except UnreadableError as error:
        return BrokenFile(file.size, file.modified, error)
    except MemoryError:
        return BrokenFile(
            file.size, file.modified, UnavailableError("reading it needs more memory than this worker has")
        )


class Seekable(io.RawIOBase):
    """A file object over a function that reads a range. That may return less than it is asked for."""

    def __init__(self, read: Callable[[int, int], bytes | memoryview], size: int) -> None:
        self._read, self._size, self._position = read, size, 0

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
        stop = min(self._position + len(buffer), self._size)
        data = self._read(self._position, stop) if self._position < stop else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

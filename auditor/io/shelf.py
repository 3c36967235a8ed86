"""Room for unpacked files that must wait: memory up to a bound, and beyond it nameless temporary files, compressed."""

import os
import sys
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from auditor.errors import UnavailableError
from auditor.io.files import File, HeldFile
from auditor.io.storage import redact
from auditor.io.watchdog import beat

HELD_BYTES = 192 << 20
_CHUNK_BYTES = 1 << 20
# The disk gets its room back one temporary file at a time, once nothing in that file is needed.
_SPILL_BYTES = 256 << 20


class Shelf:
    def __init__(self) -> None:
        self._room = HELD_BYTES
        self._spill: _Spill | None = None

    def put(self, read: Callable[[int], bytes], size: int, modified: float) -> File:
        """Take the next `size` bytes, or as many as there are."""
        if size <= self._room:
            data = read(size)
            self._room -= len(data)
            return HeldFile(len(data), modified, data)
        chunks, total = list[_Chunk | bytes](), 0
        while data := read(min(_CHUNK_BYTES, size - total)):
            beat()
            chunks.append(self._write(_zstd().compress(data, 1)))
            total += len(data)
        return _Shelved(total, modified, chunks)

    def free(self, file: File) -> None:
        self._room += file.size * isinstance(file, HeldFile)

    def _write(self, data: bytes) -> "_Chunk":
        try:
            if not self._spill or self._spill.file.tell() > _SPILL_BYTES:
                self._spill = _Spill()
            start = self._spill.file.tell()
            self._spill.file.write(data)
            self._spill.file.flush()
        except OSError as error:
            raise UnavailableError(f"cannot use the temporary folder to unpack it: {redact(error)}") from error
        return _Chunk(self._spill, start, len(data))


class _Spill:
    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(prefix="auditor-")  # noqa: SIM115
        weakref.finalize(self, self.file.close)


@dataclass(frozen=True, slots=True)
class _Chunk:
    """Goes to another process as its bytes."""

    spill: _Spill
    start: int
    length: int

    def __bytes__(self) -> bytes:
        return os.pread(self.spill.file.fileno(), self.length, self.start)

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (bytes(self),)


@dataclass(slots=True, eq=False)
class _Shelved(File):
    chunks: list[_Chunk | bytes]

    def _read(self, start: int, stop: int) -> bytes:
        first = start // _CHUNK_BYTES
        chunks = self.chunks[first : -(-stop // _CHUNK_BYTES)]
        data = b"".join(_zstd().decompress(bytes(chunk)) for chunk in chunks)
        return data[start - first * _CHUNK_BYTES : stop - first * _CHUNK_BYTES]


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd

"""Room for unpacked files that must wait: memory up to a bound, and beyond it nameless temporary files, compressed."""

import os
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pickle import PickleBuffer
from typing import Any, SupportsIndex

import msgspec

from auditor.errors import UnavailableError
from auditor.io.addresses import redact
from auditor.io.files import File, HeldFile
from auditor.io.streams import zstd
from auditor.io.watchdog import beat

HELD_BYTES = 256 << 20
# The rest of a larger file waits compressed, since it is parsed piece by piece.
_HELD_OF_ONE = 32 << 20
# A large file is kept in chunks, whose memory the allocator uses again. Fresh pages cost more than decompressing.
_CHUNK_BYTES = 1 << 20
# The disk gets its room back one temporary file at a time, once nothing in that file is needed.
_SPILL_BYTES = 256 << 20


class Spool:
    def __init__(self) -> None:
        self._room = HELD_BYTES
        self._spill: _Spill | None = None

    def put(self, read: Callable[[int], bytes], size: int, modified: float) -> File:
        """Take the next `size` bytes, or as many as there are."""
        if size <= self._room and size <= _CHUNK_BYTES:
            data = read(size)
            self._room -= len(data)
            return HeldFile(len(data), modified, data)
        file = _Chunked(0, modified, [], [])
        while data := read(min(_CHUNK_BYTES, size - file.size)):
            beat()
            file.size += len(data)
            if len(data) <= self._room and file.size <= _HELD_OF_ONE and not file.packed:
                self._room -= len(data)
                file.held.append(data)
            else:
                file.packed.append(self._keep(zstd().compress(data, 1)))
        return file

    def free(self, file: File) -> None:
        if isinstance(file, _Chunked):
            self._room += sum(len(chunk) for chunk in (*file.held, *file.packed) if isinstance(chunk, bytes))
        else:
            self._room += file.size

    def _keep(self, data: bytes) -> "_OnDisk | bytes":
        if len(data) <= self._room:
            self._room -= len(data)
            return data
        try:
            if not self._spill or self._spill.file.tell() > _SPILL_BYTES:
                self._spill = _Spill()
            start = self._spill.file.tell()
            self._spill.file.write(data)
            self._spill.file.flush()
        except OSError as error:
            raise UnavailableError(f"cannot use the temporary folder to unpack it: {redact(error)}") from error
        return _OnDisk(self._spill, start, len(data))


class _Spill:
    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(prefix="auditor-")  # noqa: SIM115
        weakref.finalize(self, self.file.close)


class _OnDisk(msgspec.Struct, frozen=True):
    spill: _Spill
    start: int
    length: int

    def __bytes__(self) -> bytes:
        return os.pread(self.spill.file.fileno(), self.length, self.start)


@dataclass(slots=True, eq=False)
class _Chunked(File):
    """The first chunks are `held` as they are, and the rest are `packed`."""

    held: list[bytes]
    packed: list[_OnDisk | bytes]

    def _read(self, start: int, stop: int) -> bytes:
        places = range(start - start % _CHUNK_BYTES, stop, _CHUNK_BYTES)
        return b"".join(memoryview(self._chunk(at // _CHUNK_BYTES))[max(start - at, 0) : stop - at] for at in places)

    def _chunk(self, number: int) -> bytes:
        if number < len(self.held):
            return self.held[number]
        return zstd().decompress(bytes(self.packed[number - len(self.held)]))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        # dask sends such buffers without a copy.
        held = list(map(PickleBuffer, self.held)) if int(protocol) >= 5 else list(map(bytes, self.held))
        return _Chunked, (self.size, self.modified, held, list(map(bytes, self.packed)))

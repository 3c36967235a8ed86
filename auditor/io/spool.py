"""Room for unpacked files that must wait: memory up to a bound, and beyond it a nameless temporary file, compressed."""

import os
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import IO

from auditor.errors import UnavailableError
from auditor.io.addresses import redact
from auditor.io.files import File, HeldFile, joined
from auditor.io.streams import zstd
from auditor.io.watchdog import beat

HELD_BYTES = 64 << 20
_HELD_OF_ONE = 16 << 20
# A large file is kept in chunks, so that a range of it can be read.
CHUNK_BYTES = 1 << 20


class Spool:
    """Its room is given back when the last of its files is dropped."""

    def __init__(self) -> None:
        self._room = HELD_BYTES

    def put(self, read: Callable[[int], bytes], size: int, modified: float, head: bytes = b"") -> File:
        """Take a file of `size` bytes, or of as many as there are. Its `head` has been read already."""
        data = head + read(min(size, CHUNK_BYTES) - len(head))
        if (size <= CHUNK_BYTES or len(data) < CHUNK_BYTES) and self._makes_room(data):
            return HeldFile(len(data), modified, data)
        file = _Chunked(0, modified, self, [])
        while data:
            beat()
            file.size += len(data)
            file.chunks.append(data if file.size <= _HELD_OF_ONE and self._makes_room(data) else self._spill(data))
            data = read(min(CHUNK_BYTES, size - file.size))
        if file.size > _HELD_OF_ONE:  # its start would fill the room, and be held twice once the file is read
            self._room += sum(len(chunk) for chunk in file.chunks if isinstance(chunk, bytes))
            file.chunks = [self._spill(chunk) if isinstance(chunk, bytes) else chunk for chunk in file.chunks]
        return file

    def take(self, chunk: bytes | tuple[int, int]) -> bytes:
        return chunk if isinstance(chunk, bytes) else zstd().decompress(os.pread(self._file.fileno(), *chunk))

    def _makes_room(self, data: bytes) -> bool:
        if fits := len(data) <= self._room:
            self._room -= len(data)
        return fits

    def _spill(self, data: bytes) -> tuple[int, int]:
        """Its length and its place in the temporary file."""
        try:
            start = self._file.tell()
            length = self._file.write(zstd().compress(data, 1))
            self._file.flush()
        except OSError as error:
            raise UnavailableError(f"cannot use the temporary folder to unpack it: {redact(error)}") from error
        return length, start

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(prefix="auditor-")  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


@dataclass(slots=True, eq=False)
class _Chunked(File):
    spool: Spool
    chunks: list[bytes | tuple[int, int]]

    def _read(self, start: int, stop: int) -> bytes:
        chunks = ((at, self.chunks[at // CHUNK_BYTES]) for at in range(start - start % CHUNK_BYTES, stop, CHUNK_BYTES))
        pieces = (memoryview(self.spool.take(chunk))[max(start - at, 0) : stop - at] for at, chunk in chunks)
        return joined(pieces, stop - start)

"""Compressed files. xopen tells the compression from the content, whatever the name claims."""

import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import IO

from auditor import limits
from auditor.errors import StorageError, UnavailableError, UnreadableError
from auditor.io.addresses import redact
from auditor.io.files import BrokenFile, File, HeldFile, joined
from auditor.io.spool import CHUNK_BYTES, Spool
from auditor.io.streams import past_padding
from auditor.io.watchdog import beat

SUFFIX = re.compile(r"\.(?:gz|gzip|bgz|bz2?|bzip2|xz|zst|zstd|lz4|lz|lzma|lzo|zz?|br|sz|zip|7z|rar)$", re.IGNORECASE)
JSON_COMPRESSION = 100
_HEAD_BYTES = 4096
_MOST_RESERVED = 64 << 20  # from here on a buffer grows in place


@lru_cache(maxsize=256)  # a corpus repeats a dozen names
def plain_name(name: str) -> str:
    """A file's name before it was compressed."""
    return SUFFIX.sub("", name)


def open_plain(file: File) -> tuple[IO[bytes], IO[bytes]]:
    """A file's content, and the stream that it is unpacked from. They are one if xopen knows no compression in it."""
    from xopen import xopen

    packed = file.open()
    head = packed.read(4)
    packed.seek(0)
    is_parallel_zstd = head[1:4] == b"\x2a\x4d\x18"  # begins with a frame to skip, which xopen does not know
    stream = xopen(packed, "rb", threads=0, format="zst" if is_parallel_zstd else None)
    return packed if stream is packed else past_padding(stream, packed), packed


def unpacking_error(place: str, error: Exception) -> UnreadableError:
    """A decompressor that lacks memory complains as of damage, so only a cut or a limit is sure to last."""
    if isinstance(error, StorageError):  # no fault of this file
        raise error
    lasts = isinstance(error, EOFError | UnreadableError) and not isinstance(error, UnavailableError)
    return (UnreadableError if lasts else UnavailableError)(f"{place}: {redact(error)}")


@dataclass(slots=True, eq=False)
class Compressed(File):
    """A file of a dump that was compressed in place. Until it is first read or inflated, `size` is the packed one.

    Reading all of one that is not inflated, as a JSON file is read, keeps nothing.
    """

    name: str
    packed: File
    _plain: File | None = None

    @classmethod
    def of(cls, name: str, packed: File) -> "Compressed":
        return cls(packed.size or 1, packed.modified, name, packed)

    @property
    def is_inflated(self) -> bool:
        return self._plain is not None

    @property
    def is_remote(self) -> bool:
        return self._plain is None and self.packed.is_remote

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        if not self._plain and (start, stop) == (0, None):
            plain = self._unpacked(self._at_once)
            if isinstance(plain, HeldFile):
                return plain.data
        self.inflate(Spool())
        return File.read(self, start, stop)

    def _read(self, start: int, stop: int) -> bytes:
        assert self._plain
        return self._plain.read(start, stop)

    def inflate(self, spool: Spool) -> None:
        def spooled(stream: IO[bytes]) -> File:
            plain = spool.put(stream.read, limits.INFLATED_BYTES.most + 1, self.modified)
            limits.INFLATED_BYTES.check(plain.size)
            return plain

        self._plain = self._plain or self._unpacked(spooled)

    def _at_once(self, stream: IO[bytes]) -> File:
        def pieces() -> Iterator[bytes]:
            size = 0
            while piece := stream.read(CHUNK_BYTES):
                beat()
                limits.JSON_BYTES.check(size := size + len(piece))
                yield piece

        data = joined(pieces(), min(self.packed.size * JSON_COMPRESSION, _MOST_RESERVED))
        return HeldFile(len(data), self.modified, data)

    def _unpacked(self, take: Callable[[IO[bytes]], File]) -> File:
        try:
            plain = take(self._stream())
        except Exception as error:  # each decompressor has errors of its own
            cause = unpacking_error(f"{self.name}: cannot be unpacked", error)
            plain = self._plain = BrokenFile(1, self.modified, cause)
        self.size = plain.size
        return plain

    def _stream(self) -> IO[bytes]:
        stream, packed = open_plain(self.packed)
        if stream is packed:
            head = stream.read(_HEAD_BYTES)
            if head.startswith(b"PK") and len((archive := zipfile.ZipFile(stream)).infolist()) == 1:
                stream = archive.open(archive.infolist()[0])
            elif b"\0" in head or not head[:16].removeprefix(b"\xef\xbb\xbf").isascii():
                raise UnreadableError("only gzip, bzip2, xz, zstd and a zip of one file are read")
            stream.seek(0)
        return stream


def with_plain_names(files: Mapping[str, File]) -> Mapping[str, File]:
    """The files of one folder, as they were before any was compressed. A plain file goes before a compressed copy."""
    packed = [name for name in files if plain_name(name) != name]
    if not packed:
        return files
    plain = {name: file for name, file in files.items() if plain_name(name) == name}
    return {plain_name(name): Compressed.of(name, files[name]) for name in sorted(packed)} | plain


def as_stored(file: File) -> File:
    return file.packed if type(file) is Compressed else file


def stored_as(file: File, stored: File) -> File:
    """The file, with another in the place of what `as_stored` gives."""
    return Compressed.of(file.name, stored) if type(file) is Compressed else stored


def any_compressed(files: Iterable[File]) -> bool:
    return Compressed in map(type, files)


def inflate(files: Iterable[File]) -> None:
    """Give those that are compressed their true size."""
    spool = Spool()
    for file in files:
        if isinstance(file, Compressed):
            file.inflate(spool)

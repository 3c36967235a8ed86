"""Compressed streams that follow one another, with zeros between or after them, as `bsdtar` writes into a pipe.

At such zeros Python's readers of xz and bzip2 end without a word, whatever follows, and that of zstd fails.
"""

import bz2
import io
import lzma
import sys
from collections.abc import Callable
from typing import IO, Any

from auditor.io.files import Seekable

_STEP_BYTES = 128 << 10
_UNKNOWN_SIZE = 1 << 62


def zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def _zstd_decompressor() -> Any:
    window = zstd().DecompressionParameter.window_log_max
    return zstd().ZstdDecompressor(options={window: window.bounds()[1]})  # for `zstd --long`


def past_padding(stream: IO[bytes], packed: IO[bytes]) -> IO[bytes]:
    """What `stream` unpacks from `packed`, to the very end. The reader of gzip needs no help."""
    reader = type(getattr(stream, "raw", stream))
    readers = {lzma.LZMAFile: lzma.LZMADecompressor, bz2.BZ2File: bz2.BZ2Decompressor}
    begin = (readers | {zstd().ZstdFile: _zstd_decompressor}).get(reader)
    return io.BufferedReader(Seekable(_Streams(packed, begin).read, _UNKNOWN_SIZE)) if begin else stream


class _Streams:
    def __init__(self, packed: IO[bytes], begin: Callable[[], Any]) -> None:
        self._packed, self._begin = packed, begin
        self._rewind()

    def read(self, start: int, stop: int) -> bytes:
        if start < self._position:
            self._rewind()
        while self._position < start and self._next(start - self._position):
            pass
        return self._next(stop - start)

    def _rewind(self) -> None:
        self._packed.seek(0)
        self._decompressor, self._position, self._has_ended = self._begin(), 0, False

    def _next(self, most: int) -> bytes:
        most, data = min(most, _STEP_BYTES), b""
        while not (data or self._has_ended):
            if self._decompressor.eof:
                data = self._start_of_next_stream(most)
            elif not self._decompressor.needs_input:
                data = self._decompressor.decompress(b"", most)
            elif more := self._packed.read(_STEP_BYTES):
                data = self._decompressor.decompress(more, most)
            else:
                raise EOFError("it is cut short")
        self._position += len(data)
        return data

    def _start_of_next_stream(self, most: int) -> bytes:
        rest = self._decompressor.unused_data.lstrip(b"\0")
        while not rest and (more := self._packed.read(_STEP_BYTES)):
            rest = more.lstrip(b"\0")
        if not rest:
            self._has_ended = True
            return b""
        self._decompressor = self._begin()
        return self._decompressor.decompress(rest, most)

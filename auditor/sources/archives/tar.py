"""The members of a tar, in one pass: ustar, pax and GNU.

`tarfile` takes a cut or a damaged header for the end, and the times that `tar -g` writes for a folder's name. It also
takes six times as long for each header, which counts in an archive of small dumps.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from typing import IO

from auditor import limits
from auditor.io.watchdog import beat
from auditor.sources.archives.entry import Entry, Form

_BLOCK = 512
_USUAL_RECORD = 20 * _BLOCK
# What else `tar -b` is given, beside powers of two: the sizes of tapes, and round numbers.
_OTHER_RECORDS = [blocks * _BLOCK for blocks in (112, 126, *(d * ten for d in range(1, 10) for ten in (10, 100, 1000)))]
_NOT_ZERO = re.compile(rb"[^\0]")
_OCTAL = re.compile(rb" *[0-7]{3}")
_MOST_READ = 4 << 20
_HEADER = struct.Struct("100s24x12s12s8sc100s8s80x155s12x")
_POSIX = b"ustar\x0000"
_SUM_MODULUS = 65521  # of Adler-32, whose lower half is the quickest sum of bytes
_FORMS = {b"1": Form.HARD_LINK, b"2": Form.SOFT_LINK, b"5": Form.FOLDER, b"D": Form.FOLDER}
_FORMS |= dict.fromkeys((b"0", b"\0", b"7"), Form.FILE)
_WITHOUT_DATA = frozenset((b"1", b"2", b"3", b"4", b"5", b"6"))
_ABOUT_THE_NEXT = frozenset((b"L", b"K", b"x", b"X"))
_ABOUT_ALL = frozenset((b"g", b"V"))


class DamagedHeaderError(Exception):
    pass


class Tar:
    """`read` gives the data of the entry that was yielded last. What is not read of it is skipped."""

    def __init__(self, stream: IO[bytes], can_seek: bool) -> None:
        self._stream, self._can_seek = stream, can_seek
        self._chunk, self._at, self._passed = b"", 0, 0
        self._start = 0  # of the tar at hand, where several were joined

    def entries(self) -> Iterator[Entry]:
        extra: dict[bytes, bytes] = {}
        while header := self._header():
            name, size_text, time_text, checksum, flag, target, magic, prefix = _HEADER.unpack(header)
            if not _sums_to(header, checksum):
                raise DamagedHeaderError("a member's header is damaged")
            if flag in _ABOUT_THE_NEXT:
                size = _number(size_text)
                limits.LINE_BYTES.check(size + sum(map(len, extra.values())))
                data = self.read(size + -size % _BLOCK)[:size]
                extra |= {b"path": data} if flag == b"L" else {b"linkpath": data} if flag == b"K" else _records(data)
                continue
            form, size, modified = _FORMS.get(flag, Form.OTHER), _number(size_text), float(_number(time_text))
            if prefix[0] and magic == _POSIX:
                name = prefix.partition(b"\0")[0] + b"/" + name
            if extra:
                name = extra.get(b"GNU.sparse.name") or extra.get(b"path") or name
                target, size = extra.get(b"linkpath", target), int(extra.get(b"size", size))
                modified = float(extra.get(b"mtime", modified))
                form = Form.OTHER if any(key.startswith(b"GNU.sparse.") for key in extra) else form
                extra = {}
            has_more_holes = flag == b"S" and header[482]
            while has_more_holes:
                has_more_holes = self.read(_BLOCK)[504]
            if size < 0:
                raise DamagedHeaderError("a member's size is negative")
            size *= flag not in _WITHOUT_DATA
            end = self._passed + self._at + size + -size % _BLOCK
            limits.UNPACKED_BYTES.check(end)
            if flag not in _ABOUT_ALL:
                path = _text(name)
                yield Entry(
                    path, Form.FOLDER if path.endswith("/") else form, size, modified, _text(target), self._start
                )
            self._skip_to(end)

    def read(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if self._at <= len(self._chunk):
            return self._chunk[start : self._at]
        parts = [memoryview(self._chunk)[start:]]
        while self._at > len(self._chunk):
            self._need_more()
            parts.append(memoryview(self._chunk)[: self._at])
        return b"".join(parts)

    def _header(self) -> bytes | None:
        """Reading on past the end marker finds a tar that was joined on, and has the checksum verified."""
        header = self.read(_BLOCK)
        if header[0] or any(header):
            return header
        zeros_start = self._passed + self._at - _BLOCK
        goes_on = self._skip_zeros()
        end = self._passed + self._at
        if not self._is_padding(zeros_start, end):
            raise EOFError(f"{end - zeros_start:,} zeros follow, so a part of the archive was never written")
        self._start = end
        return self.read(_BLOCK) if goes_on else None

    def _is_padding(self, start: int, end: int) -> bool:
        """A tar ends in two blocks of zeros, and is filled up to a whole record."""
        length, filled = end - self._start, end - start - 2 * _BLOCK
        if filled < max(_USUAL_RECORD, length & -length):
            return True
        if not any(filled < record and not length % record for record in _OTHER_RECORDS):
            return False
        if not self._can_seek:  # the checksum of the compression vouches for it
            return True
        # Damage fits one of so many sizes by chance, but it seldom spares the last member.
        position = self._stream.tell()
        self._stream.seek(start - _BLOCK)
        is_spared = any(self._stream.read(_BLOCK))
        self._stream.seek(position)
        return is_spared

    def _skip_zeros(self) -> bool:
        """Whether anything follows them."""
        while not (other := _NOT_ZERO.search(self._chunk, self._at)):
            limits.UNPACKED_BYTES.check(self._passed)
            self._at = len(self._chunk)
            if not self._advance():
                return False
        self._at = other.start()
        return True

    def _skip_to(self, position: int) -> None:
        self._at = position - self._passed
        if self._can_seek and self._at > len(self._chunk):
            self._chunk, self._at, self._passed = b"", 0, self._stream.seek(position)
        while self._at > len(self._chunk):
            self._need_more()

    def _need_more(self) -> None:
        if not self._advance():
            raise EOFError("the archive is cut short")

    def _advance(self) -> bool:
        beat()
        self._passed, self._at = self._passed + len(self._chunk), self._at - len(self._chunk)
        # A decompressor that meets a cut drops what it had for this read, so reads grow with what lies before them.
        self._chunk = self._stream.read(min(_BLOCK + self._passed // 32, _MOST_READ))
        return bool(self._chunk)


def begins_a_tar(head: bytes) -> bool:
    """Without its digits, one tensor in 100,000 would have the right checksum."""
    return len(head) >= _BLOCK and bool(_OCTAL.match(head, 148)) and _sums_to(head[:_BLOCK], head[148:156])


def _sums_to(header: bytes, checksum: bytes) -> bool:
    """The checksum's own field counts as spaces."""
    try:
        return (zlib.adler32(header, 0) % 65536 - sum(checksum) + 8 * ord(" ") - _number(checksum)) % _SUM_MODULUS == 0
    except ValueError:
        return False


def _number(field: bytes) -> int:
    if field[0] & 0x80:  # too large for octal digits, or negative
        return int.from_bytes(field[1:]) - (field[0] == 0xFF) * 256 ** (len(field) - 1)
    return int(field.partition(b"\0")[0].strip() or b"0", 8)


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="surrogateescape")


def _records(data: bytes) -> dict[bytes, bytes]:
    """Each pax record is `LENGTH KEY=VALUE` and a line end."""
    records, start = {}, 0
    while start < len(data) and data[start]:
        space = data.index(b" ", start)
        end = start + int(data[start:space])
        if end <= space:
            raise DamagedHeaderError("a member's attributes are damaged")
        key, _, value = data[space + 1 : end - 1].partition(b"=")
        if value:
            records[key] = value
        start = end
    return records

"""The members of an archive, in order. Its content alone says how it is read."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from auditor.errors import AuditorError, StorageError, UnreadableError
from auditor.io.addresses import redact
from auditor.io.compression import SUFFIX, open_plain
from auditor.io.files import File
from auditor.sources.archives.entry import Entry, Form, Read
from auditor.sources.archives.tar import Tar, begins_a_tar
from auditor.sources.archives.zip import zip_members
from auditor.sources.names import ARCHIVE_SUFFIX, is_archive

HEAD_BYTES = 512
# Long enough that no tensor begins so by chance. In order: zip, gzip, bzip2, xz, zstd and pzstd; then what is not
# read: 7z, rar, cpio, lz4, lzip, lzop, lzma, compress, squashfs, and what openssl or age has encrypted.
_SIGNATURE = re.compile(
    rb"PK(?:\x03\x04|\x05\x06|\x07\x08|00)|\x1f\x8b\x08[\0-\x1f]|BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18"
    rb"|7z\xbc\xaf|Rar!\x1a|07070[127][0-9A-Fa-f]{70}|\x04\x22\x4d\x18|LZIP\x01|\x89LZO|\x5d\0\0[\0-\xff]{2}\xff{8}"
    rb"|\x1f\x9d\x90|hsqs|Salted__|age-encryption\.org"
)


def begins_an_archive(head: bytes) -> bool:
    """Or a compressed file, which may hold one."""
    return bool(_SIGNATURE.match(head)) or begins_a_tar(head)


class Members:
    """One pass over an archive. A file that proves to be none has no members, unless its name says otherwise.

    `is_compressed` says that one checksum at the very end vouches for all members.
    """

    def __init__(self, file: File, name: str) -> None:
        self._file, self._name = file, name
        self.is_compressed = False

    def __iter__(self) -> Iterator[tuple[Entry, Read]]:
        stream, packed = open_plain(self._file)
        self.is_compressed = stream is not packed
        head = stream.read(HEAD_BYTES)
        stream.seek(0)
        is_named_so = is_archive(self._name) and ARCHIVE_SUFFIX.search(self._name)
        is_zeros = head and not any(head)
        # Zeros that were compressed are an empty tar, and no file that was never written.
        if begins_a_tar(head) or (is_zeros and is_named_so and self.is_compressed):
            tar = Tar(stream, can_seek=not self.is_compressed)
            for entry in tar.entries():
                # A reproducible archive has no times.
                yield entry if entry.modified else entry._replace(modified=self._file.modified), tar.read
        elif not self.is_compressed and (head.startswith(b"PK") or zipfile.is_zipfile(stream)):
            yield from zip_members(stream, self._file)
        elif is_zeros and not self.is_compressed:
            raise UnreadableError("it begins with zeros, so it is empty or was never written")
        elif is_named_so or begins_an_archive(head) or (SUFFIX.search(self._name) and not self.is_compressed):
            raise UnreadableError("it is no zip, and no tar that is plain or compressed with gzip, bzip2, xz or zstd")


def inside(path: str) -> str:
    """No name or link leads out of an archive."""
    return posixpath.normpath("/" + path.lstrip("/"))[1:]


def refuse_unless_whole(fs: Any, given: str) -> None:
    """In a chained URL, fsspec takes a cut or a damaged archive for a shorter one, and reads one of several joined."""
    try:
        paths = {inside(entry.path) for entry, _ in Members(fs.archive, "") if entry.form is Form.FILE}
        if len(paths) > len(fs.find("")):
            raise UnreadableError("it holds files that fsspec does not see")
    except StorageError:
        raise
    except Exception as error:  # each decompressor has errors of its own
        raise AuditorError(f"cannot open {given}: {redact(error)}; give the archive itself as the source") from None

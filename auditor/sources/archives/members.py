"""The members of an archive, in order. No name or link leads out of the archive."""

import posixpath
import stat
import time
import zipfile
from collections.abc import Callable, Iterator
from functools import partial

from auditor import limits
from auditor.errors import StorageError, UnreadableError
from auditor.io.compression import SUFFIX, open_plain, unpacking_error
from auditor.io.files import BrokenFile, File
from auditor.io.spool import Spool
from auditor.sources.archives.tar import Entry, Form, Tar, begins_a_tar
from auditor.sources.names import ARCHIVE_SUFFIX

_OTHER_ARCHIVES = b"PK", b"7z\xbc", b"Rar!", b"0707", b"\xc7\x71", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"

# Takes the data of the member at hand.
Load = Callable[[Spool], File]


class Members:
    """One pass over an archive, whose content alone says how it is read.

    `has_index` says that members can be listed without unpacking them, and `is_compressed` that one checksum
    at the very end vouches for them all.
    """

    def __init__(self, file: File, name: str) -> None:
        self._file, self._name = file, name
        self.has_index = self.is_compressed = False

    def __iter__(self) -> Iterator[tuple[Entry, Load]]:
        stream, packed = open_plain(self._file)
        self.is_compressed = stream is not packed
        head = stream.read(512)
        stream.seek(0)
        if begins_a_tar(head):
            tar = Tar(stream, can_seek=not self.is_compressed)
            for entry in tar.entries():
                if not entry.modified:  # as in a reproducible archive
                    entry = entry._replace(modified=self._file.modified)
                yield entry, partial(_load, tar.read, entry)
        elif not self.is_compressed and (head.startswith(b"PK") or zipfile.is_zipfile(stream)):
            self.has_index = True
            yield from _zip_members(zipfile.ZipFile(stream))
        elif ARCHIVE_SUFFIX.search(self._name) or head.startswith(_OTHER_ARCHIVES) or self._is_sealed():
            raise UnreadableError("it is no zip, and no tar that is plain or compressed with gzip, bzip2, xz or zstd")

    def _is_sealed(self) -> bool:
        """Whether it is compressed in some other way, so that nobody can say what it holds."""
        return bool(SUFFIX.search(self._name)) and not self.is_compressed


def inside(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))[1:]


def _load(read: Callable[[int], bytes], entry: Entry, spool: Spool) -> File:
    return spool.put(read, entry.size, entry.modified)


def _zip_members(archive: zipfile.ZipFile) -> Iterator[tuple[Entry, Load]]:
    limits.UNPACKED_BYTES.check(sum(info.file_size for info in archive.infolist()))
    for info in archive.infolist():
        path = info.filename.replace("\\", "/")  # as some Windows tools write
        form, target = Form.FOLDER if path.endswith("/") else Form.FILE, ""
        if stat.S_ISLNK(info.external_attr >> 16):
            form, target = Form.SOFT_LINK, archive.open(info).read(4096).decode(errors="replace")
        entry = Entry(path, form, info.file_size, time.mktime((*info.date_time, 0, 0, -1)), target)
        yield entry, partial(_load_zipped, archive, info, entry)


def _load_zipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo, entry: Entry, spool: Spool) -> File:
    """Each member has its own checksum, so a bad one costs no other."""
    try:
        with archive.open(info) as stream:
            file = _load(stream.read, entry, spool)
        if file.size < entry.size:
            raise EOFError("the archive ends inside this file")
        return file
    except StorageError:
        raise
    except Exception as error:  # each decompressor has errors of its own
        place = f"{posixpath.basename(entry.path)}: cannot be unpacked"
        return BrokenFile(entry.size or 1, entry.modified, unpacking_error(place, error))

"""A folder of an archive as a source, such as `tar://dumps::s3://bucket/night.tar`.

fsspec would open the archive itself, without our retries, and log its URL with the secrets in it.
"""

import threading
from typing import Any

from fsspec.implementations.tar import TarFileSystem
from fsspec.implementations.zip import ZipFileSystem

from auditor.io.addresses import url_of
from auditor.io.compression import open_plain
from auditor.io.files import StoredFile
from auditor.io.storage import ask


class _InArchive:
    """Goes to a worker as the archive's file system and path. `around` is that archive's address."""

    cachable = False

    def __init__(self, fs: Any, path: str) -> None:
        self.around, self._lock = url_of(fs, path), threading.Lock()
        size = ask(fs, f"read {self.around}", lambda: fs.size(path))
        self.archive = StoredFile(size, 0, fs, path, "")
        super().__init__(fo=open_plain(self.archive)[0])  # type: ignore[call-arg]

    def cat_file(self, *arguments: Any, **options: Any) -> bytes:
        with self._lock:  # all members share one position in the archive
            return super().cat_file(*arguments, **options)  # type: ignore[misc]


class _InTar(_InArchive, TarFileSystem):  # type: ignore[misc]
    pass


class _InZip(_InArchive, ZipFileSystem):  # type: ignore[misc]
    pass


def open_chain(protocol: str, path: str, fs: Any, archive: str) -> tuple[Any, str]:
    return {"tar": _InTar, "zip": _InZip}[protocol](fs, archive), path.lstrip("/")

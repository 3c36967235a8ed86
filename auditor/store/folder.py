"""A store's files, on any fsspec file system. A file appears whole or not at all."""

import contextlib
import io
import os
import posixpath
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, TypeVar

import polars as pl

from auditor.errors import AuditorError, StorageError
from auditor.io.addresses import is_local, redact, url_of
from auditor.io.files import Seekable
from auditor.io.filesystems import resolve
from auditor.io.storage import ask, move_over, retry_through_outage, side_by_side, storage_error

Result = TypeVar("Result")


@dataclass(frozen=True)
class Folder:
    """Paths are relative to the root. Each operation waits up to `patience` seconds for an outage to end."""

    fs: Any
    root: str
    patience: float

    @classmethod
    def at(cls, url: str, patience: float = 0) -> "Folder":
        return cls(*resolve(url), patience)

    def url(self, path: str = "") -> str:
        """For messages. Most file systems take a query for a part of the path."""
        url = url_of(self.fs, self._full(path))
        return redact(url) if "?" in url else url

    def names(self, path: str) -> list[str]:
        """What a subfolder holds, in order. Nothing if it does not exist."""

        def names() -> list[str]:
            try:
                listed = self.fs.ls(self._full(path), detail=False)
            except FileNotFoundError:
                return []
            return sorted(
                posixpath.basename(name.rstrip("/")) for name in listed if name.rstrip("/") != self._full(path)
            )

        return self._attempt("list", path, names)

    def read(self, path: str, start: int | None = None, stop: int | None = None) -> bytes | None:
        """None if there is no such file."""

        def read() -> bytes | None:
            with contextlib.suppress(FileNotFoundError):
                return bytes(self.fs.cat_file(self._full(path), start=start, end=stop))
            return None

        return self._attempt("read", path, read)

    def open(self, path: str) -> IO[bytes]:
        """A file to seek in. Each read from a remote store is one request, for just that range."""
        full = self._full(path)
        if is_local(self.fs):
            return self._attempt("read", path, lambda: open(full, "rb"))

        def read(start: int, stop: int) -> bytes:
            return self._attempt("read", path, lambda: self.fs.cat_file(full, start=start, end=stop))

        return io.BufferedReader(Seekable(read, self._attempt("read", path, lambda: self.fs.size(full))))

    def scan(self, paths: Sequence[str], schema: pl.Schema) -> pl.LazyFrame:
        """Parquet files as one frame. Remote ones go through fsspec, so one set of credentials serves."""
        sources: list[Any]
        if is_local(self.fs):
            sources = [full if os.path.exists(full) else None for full in map(self._full, paths)]
        else:
            sources = list(side_by_side(self.read, paths))
        if None in sources:
            raise AuditorError(f"cannot read {self.url(paths[sources.index(None)])}: the store has lost this file")
        options: dict[str, Any] = {"missing_columns": "insert", "extra_columns": "ignore", "hive_partitioning": False}
        return pl.scan_parquet(sources, schema=schema, glob=False, **options)

    def write(self, path: str, data: bytes, aside: str) -> None:
        """`aside` is a folder for the unfinished file, where the file system would show one."""
        if self.fs.async_impl:  # an object appears whole by itself
            self._attempt("write", path, lambda: self.fs.pipe_file(self._full(path), data))
            return
        with self.writing(path, aside) as file:
            file.write(data)

    @contextlib.contextmanager
    def writing(self, path: str, aside: str) -> Iterator[IO[bytes]]:
        """A file to write bit by bit, which appears at the end. For a remote store it is drafted on the local disk."""
        target, draft = self._full(path), self._full(f"{aside}/{uuid.uuid4().hex}.draft")
        try:
            if is_local(self.fs):
                with _drafting(draft, target) as file:
                    yield file
                return
            with tempfile.TemporaryFile() as file:  # without a name, so that a killed scan leaves nothing
                yield file
                file.flush()
                file.seek(0)
                self._attempt("write", path, lambda: self._upload(f"/dev/fd/{file.fileno()}", draft, target))
        except OSError as error:
            raise StorageError(f"cannot write {self.url(path)}: {redact(error)}") from error

    def remove(self, path: str) -> None:
        """A file, or a subfolder with all that it holds. No name is taken for a pattern."""
        full = self._full(path)

        def remove() -> None:
            found = self.fs.find(full, withdirs=not self.fs.async_impl, detail=True)
            folders = {name for name, info in found.items() if info["type"] == "directory"}
            self._remove_files([name for name in found if name not in folders])
            for name in sorted(folders, reverse=True):
                with contextlib.suppress(FileNotFoundError):
                    self.fs.rmdir(name)

        self._attempt("remove", path, remove)

    def remove_files(self, paths: Sequence[str]) -> None:
        """On S3, a thousand to a request."""
        if paths:
            self._attempt("remove", paths[0], lambda: self._remove_files([self._full(path) for path in paths]))

    def _remove_files(self, names: list[str]) -> None:
        if hasattr(self.fs, "remove_objects"):
            self.fs.remove_objects(names)
            return
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                self.fs.rm_file(name)

    def _upload(self, local: str, draft: str, target: str) -> None:
        if self.fs.async_impl:
            self.fs.put_file(local, target)
            return
        for name in (draft, target):
            self.fs.makedirs(posixpath.dirname(name), exist_ok=True)
        self.fs.put_file(local, draft)
        move_over(self.fs, draft, target)

    def _full(self, path: str) -> str:
        return posixpath.join(self.root, path) if path else self.root

    def _attempt(self, verb: str, path: str, action: Callable[[], Result]) -> Result:
        def attempt() -> Result:
            try:
                return ask(self.fs, f"{verb} {self.url(path)}", action)
            except FileNotFoundError as error:
                raise storage_error(self.fs, f"{verb} {self.url(path)}", error) from error

        return retry_through_outage(self.patience, attempt)


@contextlib.contextmanager
def _drafting(draft: str, target: str) -> Iterator[IO[bytes]]:
    os.makedirs(os.path.dirname(draft), exist_ok=True)
    try:
        with open(draft, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.replace(draft, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.remove(draft)
        raise

"""A store's files, on any fsspec file system. A file appears whole or not at all."""

import contextlib
import os
import posixpath
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import polars as pl

from auditor.errors import AuditorError
from auditor.io.storage import is_local, redact, resolve, retry_through_outage, storage_error, url_of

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
        return url_of(self.fs, self._full(path))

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

    def read(self, path: str) -> bytes | None:
        """None if there is no such file."""

        def read() -> bytes | None:
            with contextlib.suppress(FileNotFoundError):
                return bytes(self.fs.cat_file(self._full(path)))
            return None

        return self._attempt("read", path, read)

    def scan(self, paths: Sequence[str], schema: pl.Schema) -> pl.LazyFrame:
        """Parquet files as one frame. Remote ones go through fsspec, so one set of credentials serves."""
        if not paths:
            return pl.LazyFrame(schema=schema)
        sources: list[Any] = [self._full(path) for path in paths]
        if not is_local(self.fs):
            sources = self._attempt("read", paths[0], lambda: self._read_all(sources))
        elif missing := [source for source in sources if not os.path.exists(source)]:
            raise AuditorError(f"cannot read {redact(missing[0])}: the store has lost this file")
        return pl.scan_parquet(sources, schema=schema, glob=False, hive_partitioning=False, missing_columns="insert")

    def write(self, path: str, data: bytes, aside: str) -> None:
        """`aside` is a folder for the unfinished file, where the file system would show one."""
        target = self._full(path)

        def write() -> None:
            if self.fs.async_impl:  # an object appears whole by itself
                self.fs.pipe_file(target, data)
                return
            draft = self._full(f"{aside}/{uuid.uuid4().hex}.draft")
            self.fs.makedirs(posixpath.dirname(draft), exist_ok=True)
            try:
                with self.fs.open(draft, "wb") as file:
                    file.write(data)
                    if is_local(self.fs):
                        file.flush()
                        os.fsync(file.fileno())
            except OSError:
                with contextlib.suppress(OSError):
                    self.fs.rm_file(draft)
                raise
            self.fs.makedirs(posixpath.dirname(target), exist_ok=True)
            if is_local(self.fs):
                os.replace(draft, target)
            else:
                self.fs.mv(draft, target)

        self._attempt("write", path, write)

    def remove(self, path: str) -> None:
        """A file, or a subfolder with all that it holds. No name is taken for a pattern."""
        full = self._full(path)

        def remove() -> None:
            found = self.fs.find(full, withdirs=not self.fs.async_impl, detail=True)
            for name in sorted(found, reverse=True):
                with contextlib.suppress(FileNotFoundError):
                    (self.fs.rmdir if found[name]["type"] == "directory" else self.fs.rm_file)(name)

        self._attempt("remove", path, remove)

    def _full(self, path: str) -> str:
        return posixpath.join(self.root, path) if path else self.root

    def _read_all(self, paths: list[str]) -> list[bytes]:
        contents = self.fs.cat_ranges(paths, [None] * len(paths), [None] * len(paths))
        for content in contents:
            if isinstance(content, Exception):
                raise content
        return list(contents)

    def _attempt(self, verb: str, path: str, action: Callable[[], Result]) -> Result:
        def attempt() -> Result:
            try:
                return action()
            except Exception as error:  # each file system has errors of its own
                raise storage_error(self.fs, f"{verb} {self.url(path)}", error) from error

        return retry_through_outage(self.patience, attempt)

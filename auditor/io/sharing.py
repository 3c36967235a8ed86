"""Decoding a file once for all the traces that have it, such as a dump and the program beside it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from auditor.io.files import File

Decoded = TypeVar("Decoded")

_kept: ContextVar[dict[File, Any] | None] = ContextVar("decoded files", default=None)


@contextmanager
def sharing_files() -> Iterator[None]:
    """Keep what `once` decodes until the block ends. The traces must have the same `File` object."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def once(file: File, decode: Callable[[], Decoded]) -> Decoded:
    kept = _kept.get()
    if kept is None:
        return decode()
    if file not in kept:
        kept[file] = decode()
    return kept[file]

"""The places for archives that several workers share."""

import contextlib
import threading
from collections.abc import Iterator

from auditor.scanning.executors.pool import Pool
from auditor.sources.items import Archive

_LONG_BYTES = 32 << 20


class Readers:
    """Bounds the archives that are shared at a time, since each takes memory on the worker that reads it."""

    def __init__(self) -> None:
        self._count, self._freed = 0, threading.Condition()

    @contextlib.contextmanager
    def place(self, pool: Pool, archive: Archive) -> Iterator[bool]:
        """With no place free, all workers have work. Only a long archive then waits, so that it can be resumed."""
        with self._freed:
            has_place = self._freed.wait_for(
                lambda: 2 * self._count < pool.slots, None if archive.file.size > _LONG_BYTES else 0
            )
            self._count += has_place
        try:
            yield has_place
        finally:
            with self._freed:
                self._count -= has_place
                self._freed.notify_all()

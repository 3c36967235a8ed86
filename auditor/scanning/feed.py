"""The scan's side of a shared archive: it keeps steps drawing parcels until each parcel has its rows.

Those rows bear the stamp of the whole archive, and a parcel may yet be withdrawn. So they lie in a folder of their
own, where only another reading of this archive looks for them, and count only once the archive has ended.
"""

import contextlib
import posixpath
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from typing import Any

from msgspec.structs import replace

from auditor.errors import AuditorError
from auditor.io.watchdog import LostHostError, LostWorkError
from auditor.scanning.executors.pool import Pool
from auditor.scanning.parcels import Done, End, Feed, audit_parcel, copy_parcel
from auditor.scanning.shards import Ticket
from auditor.scanning.steps import Job, Receipt
from auditor.store.parts import PARCELS, SUFFIX, finished_parts
from auditor.store.reader import unfinished_runs
from auditor.store.schema import work_path

# One reader keeps about ten workers busy.
_LANES = 8, 32
_FRUITLESS_ROUNDS = 3


class SharedArchive:
    """`count` takes a cost and receipts as progress, and with a sign of -1 takes them back."""

    def __init__(
        self, pool: Pool, job: Job, ticket: Ticket, count: Callable[[float, list[Receipt], int], None]
    ) -> None:
        self._pool, self._shard, self._cost, self._count = pool, ticket.open(), ticket.cost, count
        self._folder = f"{self._shard.stamps[0] or self._shard.key}{PARCELS}"
        self._job = replace(job, work=f"{job.work}/{self._folder}")
        self._lanes, self._lock = min(max(2 * pool.slots, _LANES[0]), _LANES[1]), threading.Lock()
        self._done: dict[str, Done] = {}
        self._keys: list[str] | None = None
        self._read = 0.0

    def run(self) -> list[Receipt]:
        """Raises `LostWorkError` if the reading itself keeps killing or hanging its worker."""
        try:
            self._resume()
            done = [self._done[key] for key in self._read_through()]
        finally:  # what is returned is counted by the caller
            self._count(self._read * self._cost, [one.receipt for one in self._done.values()], -1)
        if self._job.store and not all(one.is_certain for one in done):
            return self._side_by_side(self._without_stamp, done)
        return [one.receipt for one in done]

    def _read_through(self) -> list[str]:
        """The keys of all parcels. If any was lost with a worker, the archive is read again for it."""
        suspects = fruitless = 0
        while self._keys is None or (suspects := len(set(self._keys) - self._done.keys())):
            if fruitless == _FRUITLESS_ROUNDS:
                raise LostWorkError
            before = set(self._done)
            with contextlib.suppress(LostWorkError), self._pool.host(Feed, self._job, self._shard, before) as feed:
                # The parcels that were under way when a worker died are the first ones that are not done.
                self._side_by_side(partial(self._draw, is_suspect=True), [feed] * suspects)
                self._side_by_side(self._drain, [feed] * self._lanes)
            suspects, fruitless = min(self._lanes, self._pool.slots), (fruitless + 1) * (len(self._done) == len(before))
        return self._keys

    def _drain(self, feed: Any) -> None:
        losses = 0
        while losses < _FRUITLESS_ROUNDS:
            try:
                if not self._draw(feed, is_suspect=False):
                    return
                losses = 0
            except LostHostError:
                return
            except LostWorkError:
                losses += 1

    def _draw(self, feed: Any, is_suspect: bool) -> bool:
        """Whether there was another parcel."""
        step = self._pool.submit(audit_parcel, self._job, self._shard, feed, is_suspect, watch=not is_suspect)
        result = self._pool.result(step)
        if isinstance(result, End):
            self._keys = result.keys
            return False
        self._take(result)
        return True

    def _take(self, done: Done) -> None:
        with self._lock:
            if self._done.setdefault(done.key, done) is done:
                self._count(max(done.read - self._read, 0) * self._cost, [done.receipt], 1)
                self._read = max(done.read, self._read)

    def _resume(self) -> None:
        store = self._job.store
        if not store:
            return
        folders = [f"{work_path(run)}/{self._folder}" for run in unfinished_runs(store)]
        paths = {_key_of(path): path for folder in folders for path in finished_parts(store, folder)}
        for copy in self._side_by_side(lambda key: self._copy(paths[key], key, keeps_stamp=True), paths):
            if copy:
                self._take(copy)

    def _without_stamp(self, done: Done) -> Receipt:
        """The next scan takes over all rows with the archive's stamp, so all have it or none."""
        if not done.receipt.chunks:
            return done.receipt
        copy = self._copy(done.receipt.chunks[0].path, f"{done.key}-unstamped", keeps_stamp=False)
        if not copy:
            raise AuditorError(f"the results for {self._shard.items[0].url} were lost; run the scan again")
        return replace(done.receipt, chunks=copy.receipt.chunks)

    def _copy(self, path: str, key: str, keeps_stamp: bool) -> Done | None:
        with contextlib.suppress(LostWorkError):
            step = self._pool.submit(copy_parcel, self._job, set(self._shard.sources), path, key, keeps_stamp)
            return self._pool.result(step)
        return None

    def _side_by_side(self, function: Callable[[Any], Any], values: Any) -> list[Any]:
        escorts = ThreadPoolExecutor(self._lanes)
        try:
            calls = [escorts.submit(function, value) for value in values]
            for call in as_completed(calls):  # the first failure ends it, whichever it is
                call.result()
            return [call.result() for call in calls]
        finally:
            escorts.shutdown(wait=False, cancel_futures=True)


def _key_of(path: str) -> str:
    return posixpath.basename(path).removesuffix(SUFFIX)

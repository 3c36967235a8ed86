"""The dask pool: a local cluster, or one that exists already.

The scheduler and the workers import this module to run a step, so it leaves polars to the step itself.
"""

import contextlib
import logging
import os
import pickle
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from distributed import Future, KilledWorker, get_client, get_worker
from distributed.client import FutureCancelledError
from distributed.comm.core import CommClosedError
from distributed.system import MEMORY_LIMIT

from auditor.errors import AuditorError
from auditor.io.addresses import redact
from auditor.io.watchdog import LostHostError, LostWorkError, watched
from auditor.scanning.executors.clients import connect, start
from auditor.scanning.executors.hosting import Host, Hosted
from auditor.scanning.tuning import tune_process
from auditor.scanning.version import code_version

_RESTART_SECONDS = 30
_POLL_SECONDS = 2
_WORKER_BYTES = 1536 << 20
# Workers may still be joining when a scan starts, so keep work ready for more than are there.
_LEAST_IN_FLIGHT = 64
_SLOTS_TO_COME = 8


def affordable_workers() -> int:
    """dask divides the memory among its workers, and kills one that outgrows its share."""
    return max(1, MEMORY_LIMIT // _WORKER_BYTES)


class ClusterPool:
    """Work is submitted without a wait for workers, since an adaptive cluster starts them only for work."""

    def __init__(self, workers: int, address: str | None, file: str | None, timeout: float, patience: float) -> None:
        self._timeout, self._patience = timeout, patience
        self._job = f"auditor-{uuid.uuid4().hex}"
        self._is_given = bool(address or file)
        self._threads: dict[str, int] = {}
        self._hosts: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._last_seen, self._last_asked = time.monotonic(), 0.0
        with contextlib.ExitStack() as stack:
            if self._is_given:
                self._client = connect(address, file, patience)
                stack.callback(self._disconnect)
            else:
                self._client = start(workers, stack)
            self._look_at_workers()
            self._refuse_other_versions()
            self._stack = stack.pop_all()

    @property
    def slots(self) -> int:
        return sum(self._threads.values()) or _SLOTS_TO_COME

    @property
    def in_flight(self) -> int:
        return max(2 * self.slots, _LEAST_IN_FLIGHT * self._is_given)

    def submit(
        self, function: Callable[..., Any], *arguments: Any, after: tuple[Any, ...] = (), watch: bool = True
    ) -> "Future[Any]":
        # Pickled here, so that the scheduler neither walks the arguments nor opens their file systems.
        call, key = pickle.dumps((function, arguments)), f"{function.__name__}-{uuid.uuid4().hex}"
        attempt = [self._job, key] if watch else None
        with self._naming_a_lost_scheduler():
            return self._client.submit(_run, code_version(), attempt, self._timeout, call, *after, key=key)

    def result(self, handle: "Future[Any]") -> Any:
        try:
            value = self._wait(handle)
        finally:  # a wait that timed out leaves the handle in a cycle, and its worker would keep the result meanwhile
            handle.release()
        if isinstance(value, LostWorkError) and value.args:
            # A thread that hangs cannot be stopped, but its worker can be replaced.
            with contextlib.suppress(Exception):
                self._client.restart_workers(list(value.args), timeout=_RESTART_SECONDS)
        if isinstance(value, Exception):
            raise value
        return value

    @contextlib.contextmanager
    def host(self, factory: Callable[..., Callable[[], Any]], *arguments: Any) -> Iterator[Hosted]:
        """As an actor, which lasts as long as its future, on the worker that has the fewest."""
        key, recipe = f"host-{uuid.uuid4().hex}", pickle.dumps((factory, arguments))
        with self._lock:
            chosen = sorted(self._threads, key=self._hosts.__getitem__)[:1]
            self._hosts.update(chosen)
        try:
            with self._naming_a_lost_scheduler():
                place = {"workers": chosen, "allow_other_workers": True} if chosen else {}
                actor = self._client.submit(Host, key, recipe, key=key, actor=True, priority=1, **place)
                self._wait(actor)
                addresses = self._client.who_has([actor])[key]
            if not addresses:
                raise LostWorkError
            yield Hosted(key, addresses[0])
        finally:
            with self._lock:
                self._hosts.subtract(chosen)

    def room(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def close(self) -> None:
        self._stack.close()

    def _wait(self, handle: "Future[Any]") -> Any:
        while True:
            with self._naming_a_lost_scheduler():
                self._look_at_workers()
                try:
                    return handle.result(timeout=_POLL_SECONDS)
                except TimeoutError:
                    continue
                except KilledWorker as error:
                    self._refuse_other_versions()  # a worker that joined late may be unable to load a step at all
                    raise LostWorkError from error
                except FutureCancelledError as error:
                    if error.reason == "scheduler-connection-lost":
                        raise ConnectionError("the connection has closed") from error
                    raise AuditorError(f"the dask scheduler dropped the job: {redact(error)}") from error
                except Exception:
                    self._refuse_other_versions()
                    raise

    def _look_at_workers(self) -> None:
        if time.monotonic() - self._last_asked < _POLL_SECONDS:
            return
        self._last_asked = time.monotonic()
        self._threads = self._client.nthreads()
        if self._threads:
            self._last_seen = time.monotonic()
        elif time.monotonic() - self._last_seen > max(self._patience, _POLL_SECONDS):
            raise AuditorError(f"the dask cluster has had no worker for {self._patience:g} seconds")

    @contextlib.contextmanager
    def _naming_a_lost_scheduler(self) -> Iterator[None]:
        """dask's client has many ways to fail once its scheduler is gone."""
        try:
            yield
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, ConnectionError | CommClosedError):
                raise
            raise AuditorError(
                "lost the dask scheduler; run the scan again to go on from its finished shards"
            ) from error

    def _refuse_other_versions(self) -> None:
        # A local function is sent as code, so it also runs where the auditor is old or missing.
        def version() -> str:
            try:
                from auditor.scanning.version import code_version
            except ImportError:
                return "none"
            return code_version()

        try:
            versions = self._client.run(version, on_error="ignore") | {
                "scheduler": self._client.run_on_scheduler(version)
            }
        except Exception as error:
            raise AuditorError(
                f"cannot ask the dask cluster for its version of the auditor: {redact(error)}"
            ) from error
        for who, theirs in versions.items():
            _require_version(code_version(), theirs, who)

    def _disconnect(self) -> None:
        log = logging.getLogger("distributed.client")
        was_disabled, log.disabled = log.disabled, True  # a client that is closed as it reconnects logs tracebacks
        with contextlib.suppress(Exception):
            if self._client.status == "running":
                self._client.set_metadata([self._job], None)
        with contextlib.suppress(Exception):
            self._client.close(timeout=_POLL_SECONDS)
        log.disabled = was_disabled


def _require_version(ours: str, theirs: str, who: str) -> None:
    if theirs != ours:
        raise AuditorError(
            f"{redact(who)} has auditor version {theirs}, and this scan has {ours}; install the same on all"
        )


def _run(version: str, attempt: list[str] | None, timeout: float, call: bytes, *inputs: Any) -> Any:
    """A step, on its worker. Expected failures are returned, so that dask does not log them as crashes."""
    worker = get_worker()
    try:
        _require_version(version, code_version(), worker.address)
        for value in inputs:
            if isinstance(value, Exception):
                return value
        if attempt:
            # dask runs a step again when its worker dies. A poison trace would thus kill one after another.
            if get_client().get_metadata(attempt, None):
                return LostWorkError()
            get_client().set_metadata(attempt, True)
        os.environ.setdefault("POLARS_MAX_THREADS", str(worker.state.nthreads))
        tune_process()
        function, arguments = pickle.loads(call)
        return watched(lambda: function(*arguments, *inputs), timeout if attempt else None)
    except LostHostError:
        return LostHostError()
    except LostWorkError:
        return LostWorkError(worker.address)
    except AuditorError as error:
        return error.with_traceback(None)

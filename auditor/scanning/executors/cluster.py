"""The dask pool: a local cluster, or one that exists already. No other module imports dask.

The scheduler and the workers import this module to run a step, so it leaves polars to the step itself.
"""

import contextlib
import logging
import os
import pickle
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from typing import Any

import dask.config
from distributed import Client, Future, KilledWorker, LocalCluster, get_client, get_worker
from distributed.client import FutureCancelledError
from distributed.system import MEMORY_LIMIT

from auditor.errors import AuditorError
from auditor.io.storage import redact
from auditor.io.watchdog import LostWorkError, watched
from auditor.scanning.tuning import tune_process
from auditor.scanning.version import code_version

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 30
_POLL_SECONDS = 2
_SETTLING_SECONDS = 3
_WORKER_BYTES = 1536 << 20
# Workers may still be joining when a scan starts, so keep work ready for more than are there.
_LEAST_IN_FLIGHT = 64
_LOCAL_CONFIG = {
    # Otherwise a worker that dies twice in quick succession is never replaced.
    "distributed.deploy.lost-worker-timeout": "1d",
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


def affordable_workers() -> int:
    """dask divides the memory among its workers, and kills one that outgrows its share."""
    return max(1, MEMORY_LIMIT // _WORKER_BYTES)


class ClusterPool:
    slots: int

    def __init__(self, workers: int, address: str | None, file: str | None, timeout: float, patience: float) -> None:
        self._timeout, self._patience = timeout, patience
        self._job = f"auditor-{uuid.uuid4().hex}"
        with contextlib.ExitStack() as stack:
            self._client = stack.enter_context(_connect(address, file) if address or file else _start(workers, stack))
            self._last_seen = time.monotonic()
            threads = self._await_workers()
            self._refuse_other_versions()
            stack.callback(self._forget_attempts)
            self._stack = stack.pop_all()
        self.in_flight = max(2 * threads, _LEAST_IN_FLIGHT if address or file else 0)

    def submit(
        self, function: Callable[..., Any], *arguments: Any, after: tuple[Any, ...] = (), watch: bool = True
    ) -> "Future[Any]":
        # Pickled here, so that the scheduler neither walks the arguments nor opens their file systems.
        call, key = pickle.dumps((function, arguments)), f"{function.__name__}-{uuid.uuid4().hex}"
        attempt = [self._job, key] if watch else None
        return self._client.submit(_run, code_version(), attempt, self._timeout, call, *after, key=key)

    def result(self, handle: "Future[Any]") -> Any:
        while True:
            try:
                value = handle.result(timeout=_POLL_SECONDS)
            except TimeoutError:
                self._live_threads()
                continue
            except KilledWorker as error:
                raise LostWorkError from error
            except FutureCancelledError as error:
                raise AuditorError(f"the dask scheduler dropped the job: {redact(error)}") from error
            if isinstance(value, LostWorkError) and value.args:
                # A thread that hangs cannot be stopped, but its worker can be replaced.
                with contextlib.suppress(Exception):
                    self._client.restart_workers(list(value.args), timeout=_CONNECT_SECONDS)
            if isinstance(value, Exception):
                raise value
            return value

    def close(self) -> None:
        self._stack.close()

    def _await_workers(self) -> int:
        """A cluster that is just coming up gets time to fill, since shards are cut for the workers at hand."""
        threads, quiet_until = self._live_threads(), 0.0
        while not threads or time.monotonic() < quiet_until:
            time.sleep(0.2)
            if self._live_threads() > threads:
                threads, quiet_until = self.slots, time.monotonic() + _SETTLING_SECONDS
        return threads

    def _live_threads(self) -> int:
        try:
            threads = sum(self._client.nthreads().values())
        except OSError as error:
            raise AuditorError(f"lost the dask scheduler: {redact(error)}") from error
        if threads:
            self.slots, self._last_seen = int(threads), time.monotonic()
        elif time.monotonic() - self._last_seen > max(self._patience, _POLL_SECONDS):
            raise AuditorError(f"the dask cluster has had no worker for {self._patience:g} seconds")
        return int(threads)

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

    def _forget_attempts(self) -> None:
        with contextlib.suppress(Exception):
            self._client.set_metadata([self._job], None)


def _connect(address: str | None, file: str | None) -> Client:
    try:
        deadline = time.monotonic() + _CONNECT_SECONDS
        while file and not os.path.exists(file):  # dask itself would wait for ever
            if time.monotonic() > deadline:
                raise FileNotFoundError("there is no such file")
            time.sleep(0.2)
        with dask.config.set({"scheduler-address": None}):
            return Client(address, scheduler_file=file, timeout=_CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        raise AuditorError(f"cannot reach the dask scheduler at {redact(address or file)}: {redact(error)}") from error


def _start(workers: int, stack: contextlib.ExitStack) -> Client:
    stack.enter_context(dask.config.set(_LOCAL_CONFIG))
    stack.enter_context(_shielded_from_workers())
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host=_LOOPBACK,
        dashboard_address=f"{_LOOPBACK}:0",
        worker_dashboard_address=f"{_LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )
    return Client(stack.enter_context(cluster), set_as_default=False)


@contextlib.contextmanager
def _shielded_from_workers() -> Iterator[None]:
    """Each worker would run the caller's script again, and the nanny leaks its workers' variables into this process."""
    main, environment = sys.modules["__main__"], dict(os.environ)
    spec = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)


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
    except LostWorkError:
        return LostWorkError(worker.address)
    except AuditorError as error:
        return error.with_traceback(None)

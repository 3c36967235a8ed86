"""The executor of a dask cluster.

The scheduler and the workers import this module to run a step, so it leaves polars to the step itself.
"""

import contextlib
import logging
import os
import pickle
import time
import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import dask.config
from distributed import Client, Future, KilledWorker, as_completed, get_client, get_worker
from distributed.client import FutureCancelledError
from distributed.comm.core import CommClosedError

from auditor.errors import AuditorError
from auditor.io.addresses import redact
from auditor.io.watchdog import LostWorkError
from auditor.scanning.tuning import tune_process
from auditor.scanning.version import code_version

if TYPE_CHECKING:
    from auditor.scanning.executors.base import Step
    from auditor.settings import Settings

_LEAST_CONNECT_SECONDS = 10
_RESTART_SECONDS = 30
_LOOK_SECONDS = 2
_POLL_SECONDS = 0.01
# Workers may still be joining when a scan starts, so keep work ready for more than are there.
_LEAST_IN_FLIGHT = 64
_WORKERS_TO_COME = 8


class ClusterExecutor:
    """Steps are submitted without a wait for workers, since an adaptive cluster starts them only for work."""

    def __init__(self, address: str | None, settings: "Settings") -> None:
        self._timeouts = settings.trace_timeout, settings.outage_timeout
        self._job = f"auditor-{uuid.uuid4().hex}"
        self._steps: dict[Future[Any], Step] = {}
        self._threads, self._last_seen, self._last_asked = 0, time.monotonic(), 0.0
        self._client = _connect(address, settings.scheduler_file, settings.outage_timeout)
        with contextlib.ExitStack() as stack:
            stack.callback(self.close)
            self._completed = as_completed(loop=self._client.loop)
            self._count_workers()
            self._refuse_other_versions()
            stack.pop_all()

    @property
    def workers(self) -> int:
        return self._threads or _WORKERS_TO_COME

    @property
    def has_room(self) -> bool:
        return len(self._steps) < max(2 * self.workers, _LEAST_IN_FLIGHT)

    def submit(self, step: "Step") -> None:
        key = f"{step.function.__name__}-{uuid.uuid4().hex}"
        # Pickled here, so that the scheduler neither walks the arguments nor opens their file systems.
        arguments = pickle.dumps(step), self._timeouts, code_version(), [self._job, key] if step.is_watched else None
        with self._naming_a_lost_scheduler():
            future = self._client.submit(_run, *arguments, key=key)
        self._steps[future] = step
        self._completed.add(future)

    def completed(self) -> "list[tuple[Step, Any]]":
        with self._naming_a_lost_scheduler():
            self._count_workers()
            if not (futures := self._completed.next_batch(block=False)):  # a blocking call has no time limit
                time.sleep(_POLL_SECONDS)
            return [(self._steps.pop(future), self._result(future)) for future in futures]

    def close(self) -> None:
        log = logging.getLogger("distributed.client")
        was_disabled, log.disabled = log.disabled, True  # a client that is closed as it reconnects logs tracebacks
        with contextlib.suppress(Exception):
            if self._client.status == "running":
                self._client.set_metadata([self._job], None)
        with contextlib.suppress(Exception):
            self._client.close(timeout=_LOOK_SECONDS)
        log.disabled = was_disabled

    def _result(self, future: "Future[Any]") -> Any:
        try:
            # A result can be lost with its worker before it is fetched, and then there may be no other worker.
            value = future.result(timeout=max(self._timeouts[1], _RESTART_SECONDS))
        except FutureCancelledError as error:
            if error.reason == "scheduler-connection-lost":
                raise ConnectionError("the connection has closed") from error
            raise AuditorError(f"the dask scheduler dropped the job: {redact(error)}") from error
        except Exception as error:
            self._refuse_other_versions()  # a worker that joined late may be unable to load a step at all
            if isinstance(error, KilledWorker | TimeoutError):
                return LostWorkError()
            raise
        finally:
            future.release()
        if isinstance(value, AuditorError):
            raise value
        if isinstance(value, LostWorkError) and value.args:
            # A thread that hangs cannot be stopped, but its worker can be replaced.
            with contextlib.suppress(Exception):
                self._client.restart_workers(list(value.args), timeout=_RESTART_SECONDS)
        return value

    def _count_workers(self) -> None:
        if time.monotonic() - self._last_asked < _LOOK_SECONDS:
            return
        self._threads, self._last_asked = sum(self._client.nthreads().values()), time.monotonic()
        patience = self._timeouts[1]
        if self._threads:
            self._last_seen = self._last_asked
        elif self._last_asked - self._last_seen > max(patience, _LOOK_SECONDS):
            raise AuditorError(f"the dask cluster has had no worker for {patience:g} seconds")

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
            versions = self._client.run(version, on_error="ignore")
            versions["scheduler"] = self._client.run_on_scheduler(version)
        except Exception as error:
            raise AuditorError(
                f"cannot ask the dask cluster for its version of the auditor: {redact(error)}"
            ) from error
        for who, theirs in versions.items():
            _require_version(code_version(), theirs, who)


def _connect(address: str | None, file: str | None, patience: float) -> Client:
    """A scheduler that is not there yet gets as long as any outage, since its image may still be on its way."""
    seconds = max(patience, _LEAST_CONNECT_SECONDS)
    try:
        deadline = time.monotonic() + seconds
        while file and not os.path.exists(file):  # dask itself would wait for ever
            if time.monotonic() > deadline:
                raise FileNotFoundError("there is no such file")
            time.sleep(0.2)
        with dask.config.set({"scheduler-address": None}):
            return Client(address, scheduler_file=file, timeout=seconds, set_as_default=False)
    except Exception as error:
        raise AuditorError(f"cannot reach the dask scheduler at {redact(address or file)}: {redact(error)}") from error


def _require_version(ours: str, theirs: str, who: str) -> None:
    if theirs != ours:
        raise AuditorError(
            f"{redact(who)} has auditor version {theirs}, and this scan has {ours}; install the same on all"
        )


def _run(step: bytes, timeouts: tuple[float, float], version: str, attempt: list[str] | None) -> Any:
    """A step, on its worker. Expected failures are returned, so that dask does not log them as crashes."""
    worker = get_worker()
    try:
        _require_version(version, code_version(), worker.address)
        if attempt:
            # dask runs a step again when its worker dies. A poison trace would thus kill one after another.
            if get_client().get_metadata(attempt, None):
                return LostWorkError()
            get_client().set_metadata(attempt, True)
        os.environ.setdefault("POLARS_MAX_THREADS", str(worker.state.nthreads))
        tune_process()
        return pickle.loads(step).run(*timeouts)
    except LostWorkError:
        return LostWorkError(worker.address)
    except AuditorError as error:
        return error.with_traceback(None)

"""A client of a dask cluster: of one that exists already, or of a local one that is started for it."""

import contextlib
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from importlib.machinery import ModuleSpec

import dask.config
from distributed import Client, LocalCluster

from auditor.errors import AuditorError
from auditor.io.addresses import redact

_LOOPBACK = "127.0.0.1"
_LEAST_CONNECT_SECONDS = 10
_INTERRUPTS = signal.SIGINT, signal.SIGTERM
_LOCAL_CONFIG = {
    # Otherwise a worker that dies twice in quick succession is never replaced.
    "distributed.deploy.lost-worker-timeout": "1d",
    "distributed.worker.profile.enabled": False,
    # The scheduler and the nannies live in the scan's own process. Their timers would take 4% of a core.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.memory.monitor-interval": "500ms",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


def connect(address: str | None, file: str | None, patience: float) -> Client:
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


def start(workers: int, stack: contextlib.ExitStack) -> Client:
    stack.enter_context(dask.config.set(_LOCAL_CONFIG))
    stack.enter_context(_shielded_from_workers())
    with _interrupts_deferred():
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            worker_dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        return stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))


@contextlib.contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """A cluster that is half started cannot be closed, and its processes would each end with a traceback."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    handlers = {number: signal.signal(number, lambda number, _: received.append(number)) for number in _INTERRUPTS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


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

"""One worker process. loky starts a new interpreter, as polars needs, and does not run the caller's script again."""

import contextlib
import importlib
import os
import resource
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from multiprocessing import Pipe, current_process, resource_tracker
from multiprocessing.connection import Connection
from typing import Any

from loky import ProcessPoolExecutor

from auditor.scanning.tuning import tune_process

_SIGN_SECONDS = 0.25
_CLOSE_SECONDS = 10
# loky would take the memory that a large dump leaves to the allocator for a leak, and start the worker again.
_ENVIRONMENT = {"POLARS_MAX_THREADS": "1", "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
_OPEN_FILES_EACH, _OPEN_FILES_KEPT = 12, 128

_starting = threading.Lock()  # a start changes the state of the whole process for a moment


def within_open_files(processes: int) -> int:
    """As many of them as the limit on open files allows, once it is raised as far as they need."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = _OPEN_FILES_KEPT + _OPEN_FILES_EACH * processes
    allowed = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return max(0, allowed - _OPEN_FILES_KEPT) // _OPEN_FILES_EACH


class WorkerProcess:
    """It sends signs of life through a pipe, and ends when the other end of that pipe closes."""

    def __init__(self) -> None:
        self._signs, theirs = Pipe()
        self._silence = 0.0
        with theirs, _starting, _for_new_interpreters(), _as_no_daemon():
            self._pool = ProcessPoolExecutor(1, initializer=_begin, initargs=(theirs,), env=_ENVIRONMENT)
            self.started: Future[None] = self._submit_deaf_to_ctrl_c(_import_steps)

    def _submit_deaf_to_ctrl_c(self, function: Callable[[], None]) -> Future[None]:
        """The first step starts the worker, which inherits the mask of signals."""
        resource_tracker.ensure_running()  # or else loky would start it, and that clears the mask
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return self._pool.submit(function)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        try:
            return self._pool.submit(function, *arguments)
        except BrokenExecutor as error:  # it died while it was idle
            failed: Future[Any] = Future()
            failed.set_exception(error)
            return failed

    def silence(self, waited: float) -> float:
        """The seconds for which it has given no sign, after so many more of waiting."""
        self._silence += waited
        with contextlib.suppress(EOFError, OSError):
            while self._signs.poll():
                self._signs.recv()
                self._silence = 0
        return self._silence

    def close(self) -> None:
        """loky never finishes with a worker that stopped in the middle of a message, so the wait has a limit."""
        closing = threading.Thread(target=self._pool.shutdown, kwargs={"kill_workers": True}, daemon=True)
        closing.start()
        closing.join(_CLOSE_SECONDS)
        self._signs.close()


@contextlib.contextmanager
def _for_new_interpreters() -> Iterator[None]:
    """Those that loky starts must not take a `random.py` in the current folder for a library.

    One of them removes the semaphores that a kill or a stop leaves, and need not warn of it.
    """
    filters = filter(None, [os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker:UserWarning"])
    variables = {"PYTHONSAFEPATH": "1", "PYTHONWARNINGS": ",".join(filters)}
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - before.keys():
            os.environ.pop(name, None)
        os.environ.update(before)


@contextlib.contextmanager
def _as_no_daemon() -> Iterator[None]:
    """A worker of the caller's own pool may have no children, lest they outlive it. Ours end with their parent."""
    was_daemon, current_process().daemon = current_process().daemon, False
    try:
        yield
    finally:
        current_process().daemon = was_daemon


def _begin(signs: Connection) -> None:
    def give_signs() -> None:
        with contextlib.suppress(OSError):
            while not signs.poll(_SIGN_SECONDS):
                signs.send(None)
        os._exit(1)

    tune_process()
    threading.Thread(target=give_signs, daemon=True).start()


def _import_steps() -> None:
    importlib.import_module("auditor.scanning.steps")

"""The executor of one machine: threads of this process, and worker processes from loky.

Each worker is a pool of its own. So the death of one costs only its own step, and no step waits behind a long one.
"""

import contextlib
import time
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, Any

from auditor.io.watchdog import LostWorkError
from auditor.scanning.executors.base import Step
from auditor.settings import Settings

if TYPE_CHECKING:
    from auditor.scanning.executors.process import WorkerProcess

_POLL_SECONDS = 1.0
# However short `trace_timeout` is, a process has this long to import its libraries.
_START_SECONDS = 120


class LocalExecutor:
    """The threads begin at once, and each process joins in when it has started."""

    def __init__(self, threads: int, processes: int, settings: Settings) -> None:
        self.workers = threads + processes
        self._timeouts = settings.trace_timeout, settings.outage_timeout
        self._threads = ThreadPoolExecutor(self.workers)
        self._processes: set[WorkerProcess] = set()
        # No process stands for a thread, and no step for the start of a process.
        self._idle: list[WorkerProcess | None] = [None] * threads
        self._running: dict[Future[Any], tuple[Step | None, WorkerProcess | None]] = {}
        with contextlib.ExitStack() as stack:
            stack.callback(self.close)
            for _ in range(processes):
                self._start_process()
            stack.pop_all()

    @property
    def has_room(self) -> bool:
        return bool(self._idle)

    def submit(self, step: Step) -> None:
        process = self._idle.pop(0)
        self._running[(process or self._threads).submit(step.run, *self._timeouts)] = step, process

    def completed(self) -> list[tuple[Step, Any]]:
        started = time.monotonic()
        done = wait(self._running, _POLL_SECONDS, FIRST_COMPLETED).done
        # Time in which this process was suspended as well does not count against a worker.
        waited = min(time.monotonic() - started, _POLL_SECONDS)
        results = []
        for future, (step, process) in list(self._running.items()):
            silence = process.silence(waited) if process else 0
            if future not in done and silence < (self._timeouts[0] if step else _START_SECONDS):
                continue
            del self._running[future]
            is_lost = future not in done or isinstance(future.exception(), BrokenExecutor | LostWorkError)
            result = LostWorkError() if is_lost else future.result()
            results += [(step, result)] if step else []
            if process and is_lost:  # a thread that hangs ends only with its process
                self._replace(process, has_started=bool(step))
            else:
                self._idle.append(process)
        return results

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        while self._processes:
            self._processes.pop().close()

    def _start_process(self) -> None:
        from auditor.scanning.executors.process import WorkerProcess

        try:
            process = WorkerProcess()
        except (OSError, NotImplementedError):  # the system has no semaphores, or allows no more processes
            self._do_without_one()
        else:
            self._processes.add(process)
            self._running[process.started] = None, process

    def _replace(self, process: "WorkerProcess", has_started: bool) -> None:
        self._processes.remove(process)
        process.close()
        if has_started:
            self._start_process()
        else:
            self._do_without_one()

    def _do_without_one(self) -> None:
        """A thread takes the place of the last."""
        if self.workers > 1:
            self.workers -= 1
        else:
            self._idle.append(None)

"""Where steps run. This is the pool for small jobs; `processes` and `cluster` have the others."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

from auditor.io.watchdog import watched

# The chunks and pieces of one large trace keep so many threads busy.
_THREADS_PER_LARGE_TRACE = 3


class Pool(Protocol):
    """`slots` steps can run at once, and `in_flight` shards may be under way."""

    @property
    def slots(self) -> int: ...

    @property
    def in_flight(self) -> int: ...

    def submit(
        self, function: Callable[..., Any], *arguments: Any, after: tuple[Any, ...] = (), watch: bool = True
    ) -> Any:
        """Start a step and return a handle. The results of the steps `after` are further arguments."""

    def result(self, handle: Any) -> Any:
        """Wait for a step, whose handle is then spent. Raises `LostWorkError` if it hung or its worker died."""

    def host(self, factory: Callable[..., Callable[[], Any]], *arguments: Any) -> AbstractContextManager[Any]:
        """Keep what `factory` makes on one worker, and give a function that calls it from any step."""

    def room(self) -> AbstractContextManager[Any]:
        """Wait until there is memory for the parsed rows of another large trace, and keep it for them."""

    def close(self) -> None: ...


class ThreadPool:
    """NumPy and the routines release the interpreter lock, so a few threads can share large traces."""

    def __init__(self, threads: int, timeout: float) -> None:
        # More are under way than can run, so that small traces fill the gaps between the steps on a large one.
        self.slots, self.in_flight = threads, 2 * threads
        self._timeout = timeout
        self._executor = ThreadPoolExecutor(threads)
        self._room = threading.Semaphore(math.ceil(threads / _THREADS_PER_LARGE_TRACE))

    def submit(
        self, function: Callable[..., Any], *arguments: Any, after: tuple[Any, ...] = (), watch: bool = True
    ) -> Future[Any]:
        def run() -> Any:
            # Steps start in order, so those waited for are running or done.
            inputs = [handle.result() for handle in after]
            return watched(lambda: function(*arguments, *inputs), self._timeout if watch else None)

        return self._executor.submit(run)

    def result(self, handle: Future[Any]) -> Any:
        return handle.result()

    def host(self, factory: Callable[..., Callable[[], Any]], *arguments: Any) -> AbstractContextManager[Any]:
        return nullcontext(factory(*arguments))

    def room(self) -> AbstractContextManager[Any]:
        return self._room

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)

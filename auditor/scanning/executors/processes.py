"""The pool for larger local jobs: this process, and children that join in as soon as they have started."""

import contextlib
import queue
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import auditor.scanning.steps  # noqa: F401  (a child is not ready before it has this)
from auditor.io.watchdog import LostHostError, LostWorkError, awaiting_storage, watched
from auditor.kinds.registry import RULES
from auditor.scanning.executors.child import Child, Parent

_Call = Callable[[], Any]


class ProcessPool:
    """Threads wait for the interpreter lock, and on tiny traces do little else."""

    def __init__(self, processes: int, timeout: float) -> None:
        self.slots = self.in_flight = processes
        self._timeout = timeout
        self._steps: queue.Queue[tuple[Future[Any], partial[Any], tuple[Any, ...], float | None] | None] = queue.Queue()
        self._children: list[Child] = []
        self._is_closed, self._lock = False, threading.Lock()
        threading.Thread(target=self._work, args=(watched,), daemon=True).start()
        for _ in range(processes - 1):
            threading.Thread(target=self._keep_a_child, daemon=True).start()

    def submit(
        self, function: Callable[..., Any], *arguments: Any, after: tuple[Any, ...] = (), watch: bool = True
    ) -> Future[Any]:
        handle: Future[Any] = Future()
        with self._lock:
            if self._is_closed:
                raise RuntimeError("the pool is closed")
            self._steps.put((handle, partial(function, *arguments), after, self._timeout if watch else None))
        return handle

    def result(self, handle: Future[Any]) -> Any:
        return handle.result()

    @contextlib.contextmanager
    def host(self, factory: Callable[..., _Call], *arguments: Any) -> Iterator[_Call]:
        hosted = _Hosted(uuid.uuid4().hex)
        _Hosted.functions[hosted.key] = factory(*arguments)
        try:
            yield hosted
        finally:
            del _Hosted.functions[hosted.key]

    def room(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._steps.put(None)
        for child in self._children:
            child.close()

    def _work(self, run: Callable[[_Call, float | None], Any], is_alive: Callable[[], bool] = lambda: True) -> None:
        while is_alive():
            if (step := self._steps.get()) is None:
                self._steps.put(None)  # for the other threads
                return
            handle, call, after, timeout = step
            if self._is_closed:
                handle.cancel()
                continue
            try:
                # Steps start in order, so those waited for are running or done.
                handle.set_result(run(partial(call, *[one.result() for one in after]), timeout))
            except BaseException as error:
                handle.set_exception(error)

    def _keep_a_child(self) -> None:
        """One that dies or hangs is replaced. If none can start, the others do its share."""
        while True:
            with self._lock:
                if self._is_closed:
                    return
                try:
                    self._children.append(child := Child(__name__))
                except OSError:
                    return
            if child.receive() != ("ready", set(RULES)):  # it would pass over a rule that was added at run time
                child.close()
                return
            worker = _Worker(child)
            self._work(worker.run, worker.is_alive)


class _Worker:
    def __init__(self, child: Child) -> None:
        self._child, self._is_lost = child, False

    def is_alive(self) -> bool:
        return not self._is_lost

    def run(self, call: _Call, timeout: float | None) -> Any:
        self._child.send((call, timeout))
        while (message := self._child.receive()) and message[0] == "call":
            self._child.send(_outcome(message[1]))
        if not message or type(message[1]) is LostWorkError:  # a thread that hangs ends only with its process
            self._is_lost = True
            self._child.close()
            raise LostWorkError
        return _value(*message)


@dataclass(frozen=True)
class _Hosted:
    """A function of the scan's own process. A child calls it through its pipe."""

    key: str
    functions: ClassVar[dict[str, _Call]] = {}
    parent: ClassVar[Parent | None] = None

    def __call__(self) -> Any:
        if self.parent:
            with awaiting_storage():  # the function has a watch of its own
                self.parent.send("call", self)
                return _value(*self.parent.receive())
        if function := self.functions.get(self.key):
            return function()
        raise LostHostError


def _outcome(call: _Call) -> tuple[str, Any]:
    try:
        return "result", call()
    except Exception as error:
        return "error", error


def _value(event: str, value: Any) -> Any:
    if event == "error":
        raise value
    return value


def serve(parent: Parent) -> None:
    _Hosted.parent = parent
    parent.send("ready", set(RULES))
    while True:
        parent.send(*_outcome(partial(watched, *parent.receive())))

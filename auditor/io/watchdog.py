"""Telling slow work from work that hangs: the first keeps calling `beat`."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

Result = TypeVar("Result")
# Is told whether the work now waits for storage, which has time limits of its own.
Pulse = Callable[[bool], None]


class _Local(threading.local):
    pulse: Pulse | None = None


_local = _Local()


class LostWorkError(Exception):
    """The work hung, or the process that did it died."""


def beat(is_waiting: bool = False) -> None:
    if pulse := _local.pulse:
        pulse(is_waiting)


@contextmanager
def awaiting_storage() -> Iterator[None]:
    """Storage that does not answer must end as an outage, and not as a trace that hangs."""
    beat(is_waiting=True)
    try:
        yield
    finally:
        beat()


def follow(pulse: Pulse | None) -> None:
    """Send this thread's beats to `pulse`."""
    _local.pulse = pulse


def watched(action: Callable[[], Result], timeout: float | None) -> Result:
    """Run the action in a thread of its own, which is abandoned if it goes that long without a beat."""
    outcome: Future[Result] = Future()
    last_beat = time.monotonic()

    def pulse(is_waiting: bool) -> None:
        nonlocal last_beat
        if outcome.cancelled():
            raise SystemExit  # work that wakes up after it was given up must not write results
        last_beat = math.inf if is_waiting else time.monotonic()

    def work() -> None:
        follow(pulse)
        try:
            result = action()
            outcome.set_result(result)
        except BaseException as error:
            if not outcome.done():
                outcome.set_exception(error)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    while timeout and thread.is_alive():
        thread.join(min(last_beat - time.monotonic(), 0) + timeout)
        if time.monotonic() - last_beat >= timeout and outcome.cancel():
            raise LostWorkError
    return outcome.result()

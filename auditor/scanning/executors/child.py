"""A child process that exchanges pickled messages with its parent, and ends with it.

It is a new interpreter: polars does not survive a fork, and `multiprocessing` would run the caller's script again.
"""

import contextlib
import importlib
import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from typing import IO, Any

from auditor.scanning.tuning import tune_process

_START = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as m; m.main(sys.argv[1])"


class Child:
    """Runs `serve(parent)` of the module. It has a session of its own, so that Ctrl-C reaches only the parent."""

    def __init__(self, module: str) -> None:
        command = [sys.executable, "-P", "-c", _START, module, *map(str, sys.path)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        assert self._process.stdin and self._process.stdout
        self._pipe = self._process.stdin
        self._messages: queue.Queue[Any] = queue.Queue()
        _listen(self._process.stdout, self._messages, on_end=lambda: self._messages.put(None))

    def send(self, message: object) -> None:
        data = pickle.dumps(message)
        with contextlib.suppress(OSError, ValueError):  # it has ended, as `receive` will tell
            self._pipe.write(data)
            self._pipe.flush()

    def receive(self, timeout: float | None = None) -> Any:
        """None once the child has ended. Raises `queue.Empty` after the timeout."""
        return self._messages.get(timeout=timeout)

    def wait(self) -> int:
        return self._process.wait()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with contextlib.suppress(OSError):
            self._pipe.close()


class Parent:
    """The child's side."""

    def __init__(self) -> None:
        self._pipe, sys.stdout = sys.stdout.buffer, sys.stderr
        self._messages: queue.Queue[Any] = queue.Queue()
        _listen(sys.stdin.buffer, self._messages, on_end=lambda: os._exit(1))

    def send(self, event: str, value: object = None) -> None:
        self._pipe.write(pickle.dumps((event, value)))
        self._pipe.flush()

    def receive(self) -> Any:
        return self._messages.get()


def _listen(pipe: IO[bytes], messages: "queue.Queue[Any]", on_end: Callable[[], None]) -> None:
    def listen() -> None:
        try:
            with pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
                while True:
                    messages.put(pickle.load(pipe))
        finally:
            on_end()

    threading.Thread(target=listen, daemon=True).start()


def main(module: str) -> None:
    os.environ["POLARS_MAX_THREADS"] = "1"
    tune_process()
    try:
        importlib.import_module(module).serve(Parent())
    except BrokenPipeError:  # the parent is gone
        pass
    except BaseException:
        traceback.print_exc()
    os._exit(1)  # an ordinary exit would wait for the thread that listens

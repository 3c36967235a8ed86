"""Running the user's command to its end."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from auditor.capture.processes import Unseen, watching
from auditor.errors import AuditorError

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Ending(NamedTuple):
    """`code` is as a shell gives it. `was_stopped` means that we were told to stop, and passed that on."""

    code: int
    was_stopped: bool
    unseen: Unseen


def run_command(command: Sequence[str], env: Mapping[str, str], stdout: int | None, journals: Path) -> Ending:
    try:
        # It keeps the descriptors that we were given, such as those of make's job server.
        process = subprocess.Popen(command, env=env, stdout=stdout, close_fds=False)
    except OSError as error:
        raise AuditorError(f"cannot run {command[0]}: {error.strerror}") from error
    with _passing_signals_to(process.pid) as received, watching(process.pid, journals) as unseen:
        code = process.wait()
    return Ending(code if code >= 0 else 128 - code, bool(received), unseen)


@contextlib.contextmanager
def _passing_signals_to(pid: int) -> Iterator[list[int]]:
    received: list[int] = []

    def pass_on(number: int, _: Any) -> None:
        received.append(number)
        if number == signal.SIGINT and _is_in_foreground():
            return  # the terminal has told them all, and a second Ctrl-C would cut their cleaning up short
        with contextlib.suppress(psutil.Error):
            command = psutil.Process(pid)
            for process in [command, *command.children(recursive=True)]:  # a shell does not pass it on
                with contextlib.suppress(psutil.Error):
                    process.send_signal(number)

    stops = _STOPS if threading.current_thread() is threading.main_thread() else ()
    heeded = [number for number in stops if signal.getsignal(number) not in (signal.SIG_IGN, None)]
    before = {number: signal.signal(number, pass_on) for number in heeded}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _is_in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False

"""Progress on stderr: a bar on a terminal, and occasional plain lines in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from auditor.core.wording import log
from auditor.scanning.progress import Progress

_LOG_SECONDS = 10


class _State(Progress):
    def __init__(self) -> None:
        self.text, self.started = "Starting", time.monotonic()
        self.total: float | None = None
        self.done = self.traces = self.failed = 0.0

    def stage(self, text: str) -> None:
        self.text, self.total, self.started = text, None, time.monotonic()

    def begin(self, text: str, total: float) -> None:
        self.stage(text)
        self.total = total or 1

    def advance(self, cost: float, traces: int, failed: int) -> None:
        self.done, self.traces, self.failed = self.done + cost, self.traces + traces, self.failed + failed

    def status(self) -> str:
        seconds = time.monotonic() - self.started
        if self.total is None:
            return f"{seconds:.0f} s"
        rate = f"{self.traces:,.0f} traces ({self.traces / seconds:,.0f}/s)"
        return f"{self.done / self.total:.0%}, {rate}, {self.failed:,.0f} not clean"


class _Log(_State):
    def stage(self, text: str) -> None:
        if self.total is not None:
            self.tell()
        super().stage(text)
        log(text)

    def tell(self) -> None:
        log(f"{self.text}: {self.status()}")

    def keep_telling(self, ended: threading.Event) -> None:
        while not ended.wait(_LOG_SECONDS):
            self.tell()


@contextmanager
def shown_progress() -> Iterator[Progress]:
    with _bar() if sys.stderr.isatty() else _log() as progress:
        yield progress


@contextmanager
def _log() -> Iterator[Progress]:
    lines, ended = _Log(), threading.Event()
    threading.Thread(target=lines.keep_telling, args=(ended,), daemon=True).start()
    try:
        yield lines
    finally:
        ended.set()


@contextmanager
def _bar() -> Iterator[Progress]:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    state = _State()

    def render() -> Table:
        line = Table.grid(padding=(0, 1))
        line.add_row(state.text, ProgressBar(state.total, state.done, width=24), state.status())
        return line

    with Live(get_renderable=render, console=Console(stderr=True), transient=True, redirect_stdout=False):
        yield state

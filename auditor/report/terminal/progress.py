"""Progress on stderr: a bar on a terminal, and occasional plain lines in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from auditor.core.wording import log
from auditor.scanning.progress import Progress, Tally

_LOG_SECONDS = 10


class _State(Progress):
    """`share` is how much of the stage is done, if it has a measure."""

    def __init__(self) -> None:
        self.text, self.started = "Starting", time.monotonic()
        self.share: float | None = None
        self._tally: Tally | None = None
        self._counted = 0.0, 0
        self._share_at_start, self._audited_at_start = self._counted

    def stage(self, text: str) -> None:
        self.text, self.share, self.started = text, None, time.monotonic()
        # What earlier stages got done says nothing of this one's speed.
        (self._share_at_start, self._audited_at_start), self._tally = self._counted, None

    def count(self, tally: Tally) -> None:
        self._tally, self.share = tally, tally.done
        self._counted = tally.done, tally.audited

    def advance(self, share: float) -> None:
        self.share, self._share_at_start = share, 0

    def status(self) -> str:
        seconds, share, tally = time.monotonic() - self.started, self.share, self._tally
        if share is None:
            return _duration(seconds)
        facts = [f"{share:.0%}"]
        if tally:
            facts += [f"{tally.listed:.0%} listed"] * (tally.listed < 1)
            facts.append(f"{tally.audited:,} audited ({(tally.audited - self._audited_at_start) / seconds:,.0f}/s)")
            facts += [f"{tally.reused:,} unchanged"] * bool(tally.reused) + [f"{tally.failed:,} not clean"]
        if self._share_at_start < share < 1:
            facts.append(f"about {_duration(seconds * (1 - share) / (share - self._share_at_start))} left")
        return ", ".join(facts)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class _Log(_State):
    def stage(self, text: str) -> None:
        if self._tally and self._tally.audited:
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
        line.add_row(
            state.text, ProgressBar(None if state.share is None else 1, state.share or 0, width=24), state.status()
        )
        return line

    with Live(get_renderable=render, console=Console(stderr=True), transient=True, redirect_stdout=False):
        yield state

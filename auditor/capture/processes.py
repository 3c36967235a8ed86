"""Watching the command's processes for any that uses PyPTO unseen. Their dumps could lie anywhere."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

# Far less than PyPTO takes to load and to compile a kernel.
_PAUSE_SECONDS = 0.25
# A worker may take a moment to follow its parent.
_GRACE_SECONDS = 2
_LIBRARY = b"/pypto_impl."


@dataclass
class Unseen:
    """Whether a process had PyPTO without the hook, and whether one with PyPTO outlived the command."""

    has_escaped: bool = False
    is_left_running: bool = False


@contextmanager
def watching(pid: int, journals: Path) -> Iterator[Unseen]:
    """A process with the hook has its journal mapped into memory, as have its forks."""
    unseen, stop, mark = Unseen(), threading.Event(), os.fsencode(journals)
    processes: set[psutil.Process] = set()  # kept, since an orphan is no descendant

    def has_escaped(process: psutil.Process) -> bool:
        files = _mapped(process)
        return _LIBRARY in files and mark not in files

    def watch() -> None:
        while not stop.wait(_PAUSE_SECONDS):
            with suppress(psutil.Error):
                command = psutil.Process(pid)
                processes.update([command, *command.children(recursive=True)])
            processes.difference_update([process for process in processes if not process.is_running()])
            # Twice, since the list of a process that is ending breaks off.
            unseen.has_escaped |= any(has_escaped(process) and has_escaped(process) for process in processes)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield unseen
    finally:
        stop.set()
        watcher.join()
    _, left = psutil.wait_procs(list(filter(_has_pypto, processes)), _GRACE_SECONDS)
    unseen.is_left_running = any(map(_has_pypto, left))


def _has_pypto(process: psutil.Process) -> bool:
    return process.is_running() and _LIBRARY in _mapped(process)


def _mapped(process: psutil.Process) -> bytes:
    """psutil's `memory_maps` would have the kernel count every page."""
    try:
        return Path(f"/proc/{process.pid}/maps").read_bytes()
    except OSError:
        return b""

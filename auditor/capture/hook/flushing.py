"""PyPTO's tables stay in the buffers of C++ streams until the C library's `exit`. Forking upsets that twice.

A child that leaves by `os._exit` loses its own rows, and one that flushes writes its parent's a second time.
"""

from __future__ import annotations

import os
import signal
from contextlib import suppress
from typing import NoReturn

from .journal import Journal

# A destructor that joins a thread which the fork left behind throws, or waits for ever.
_SET_TERMINATE = "_ZSt13set_terminatePFvvE"  # std::set_terminate
_EXIT_SECONDS = 30


def keep_dumps_whole(journal: Journal) -> None:
    import ctypes

    # PyDLL keeps the interpreter lock, without which PyPTO's destructors may not let go of Python objects.
    libc, exit_at_once = ctypes.PyDLL(None), os._exit

    def exit_flushing(status: int) -> NoReturn:
        try:
            journal.claim()
            if status:
                journal.note("failure")
            # Other children, such as a data loader's, are spared the destructors.
            if journal.has_compiled() or _open_tables(journal):
                # No Python thread can run meanwhile, but these handlers can. The tables are closed before either does.
                give_up = ctypes.CFUNCTYPE(None)(lambda: exit_at_once(status))
                with suppress(OSError):
                    getattr(ctypes.PyDLL("libstdc++.so.6"), _SET_TERMINATE)(give_up)
                libc.signal(signal.SIGALRM, give_up)
                libc.alarm(_EXIT_SECONDS)
                libc.exit(int(status))
        finally:
            exit_at_once(status)

    def before_fork() -> None:
        journal.claim()
        libc.fflush(None)

    def disown_tables() -> None:
        with suppress(OSError), open(os.devnull, "wb") as nowhere:
            for descriptor in _open_tables(journal):
                os.dup2(nowhere.fileno(), descriptor)

    os._exit = exit_flushing
    os.register_at_fork(before=before_fork, after_in_child=disown_tables)


def _open_tables(journal: Journal) -> list[int]:
    dumps = tuple(os.path.join(os.path.realpath(output), "output_") for output in journal.outputs)
    descriptors = []
    with suppress(OSError):
        for name in os.listdir("/proc/self/fd"):
            with suppress(OSError):
                path = os.readlink(f"/proc/self/fd/{name}")
                if path.startswith(dumps) and ("/dep_verify_dump/" in path or path.endswith("/dyn_topo.txt")):
                    descriptors.append(int(name))
    return descriptors

"""Settings of the process itself. The command and the workers apply them; the Python interface sets none."""

import contextlib
import ctypes
import gc
import os
import threading

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_VARIABLES = {
    "_RJEM_MALLOC_CONF": "narenas:1,muzzy_decay_ms:0",
    "POLARS_ROW_GROUP_PREFETCH_SIZE": "2",  # else a streamed table is read far ahead
    "OPENBLAS_NUM_THREADS": "1",  # unused, and its idle threads spin at start-up
    "NUMPY_MADVISE_HUGEPAGE": "0",  # the parser reserves far more room than it touches
}

_added: set[str] = set()


def tune_process() -> None:
    """Call it before polars and NumPy are imported.

    An audit frees and allocates the same large arrays for each batch. Left alone, both allocators hand
    them back to the system each time, and faulting them in again takes a fifth of the audit.
    """
    for name in _VARIABLES.keys() - os.environ.keys():
        os.environ[name] = _VARIABLES[name]
        _added.add(name)
    with contextlib.suppress(AttributeError, OSError, TypeError):  # where the C library is not glibc
        mallopt = ctypes.CDLL(None).mallopt
        if threading.active_count() == 1:  # later, steps would take turns in the arenas that exist, and fill each
            mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
    # Imports and listings create many objects and hardly any cycles.
    gc.set_threshold(1_000_000, 20, 20)


def untuned_environment() -> dict[str, str]:
    """For a user's command, which our settings must not slow."""
    return {name: value for name, value in os.environ.items() if name not in _added}


def return_free_memory() -> None:
    """Before work that allocates elsewhere, such as reading a very large file or writing the run."""
    with contextlib.suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)

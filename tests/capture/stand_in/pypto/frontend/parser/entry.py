import ctypes
import functools
import os
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import pypto

_BUFFERED = {"dyn_slot_access.csv", "dyn_stitch_edges.csv", "mem_rawtensor_access.csv", "mem_workspace_range.csv"}
_library = ctypes.CDLL(os.environ.get("STAND_IN_STREAMS"))
_names = ("open_stream", "put", "close_stream") if "STAND_IN_STREAMS" in os.environ else ("fopen", "fputs", "fclose")
_open, _put, _close = (getattr(_library, name) for name in _names)
_open.restype = ctypes.c_void_p
_streams = []


@functools.cache
def _is_dumping():
    return pypto.get_debug_options()["runtime_debug_mode"] == 3


@functools.cache
def _output():
    return os.environ.get("TILE_FWK_OUTPUT_DIR") or "output"


def _new_folder():
    now = datetime.now() - timedelta(days=int(os.environ.get("STAND_IN_DAYS_AGO", 0)))
    folder = Path(_output(), f"output_{now:%Y%m%d_%H%M%S_%f}_{os.getpid()}_host")
    folder.parent.mkdir(exist_ok=True)
    folder.mkdir()
    return folder


class JitCallableWrapper:
    _kernel_module_cache = {}  # noqa: RUF012

    def __init__(self, example, debug_options=None):
        self._example = Path(os.environ["STAND_IN_EXAMPLES"], example)
        self._debug_options = debug_options or {}

    def __call__(self):
        pypto.set_debug_options(**self._debug_options)
        if self._example in self._kernel_module_cache:
            return
        _new_folder()
        folder = self._kernel_module_cache[self._example] = _new_folder()
        (folder / "run.log").write_text("compiled\n")
        if not _is_dumping():
            return
        while _streams:
            _close(_streams.pop())
        shutil.copytree(self._example, folder, dirs_exist_ok=True, copy_function=_write)


def _write(source, target):
    if os.path.basename(source) not in _BUFFERED:
        return shutil.copyfile(source, target)
    _streams.append(ctypes.c_void_p(_open(os.fsencode(target), b"w")))
    return _put(Path(source).read_bytes(), _streams[-1])

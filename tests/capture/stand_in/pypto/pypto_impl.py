"""Reads the mode and the output folder once, writes into the newest folder, and buffers its tables outside Python."""

import ctypes
import functools
import os
import shutil
from datetime import datetime
from pathlib import Path

import pypto

_BUFFERED = {"dyn_slot_access.csv", "dyn_stitch_edges.csv", "mem_rawtensor_access.csv", "mem_workspace_range.csv"}
_library = ctypes.CDLL(os.environ.get("STAND_IN_STREAMS"))
_names = ("open_stream", "put", "close_stream") if "STAND_IN_STREAMS" in os.environ else ("fopen", "fputs", "fclose")
_open, _put, _close = (getattr(_library, name) for name in _names)
_open.restype = ctypes.c_void_p
_streams, _folders = {}, []
_FOLDER = os.environ.get("STAND_IN_FOLDER", "output_{time}_{pid}_host")

DeviceRunOnceDataFromHost = OperatorDeviceRunOnceDataFromDevice = CostModelRunOnceDataFromHost = NotImplemented


@functools.cache
def _is_dumping():
    return pypto.get_debug_options()["runtime_debug_mode"] == 3


@functools.cache
def _output():
    return os.environ.get("TILE_FWK_OUTPUT_DIR") or "output"


@functools.cache
def _compilers_process():
    return os.getpid()


def ResetLog(_):
    _folders.append(Path(_output(), _FOLDER.format(time=f"{datetime.now():%Y%m%d_%H%M%S_%f}", pid=os.getpid())))
    _folders[-1].parent.mkdir(exist_ok=True)
    _folders[-1].mkdir()


def LogTopFolder():
    if not _folders:
        ResetLog("")
    return str(_folders[-1])


class KernelModule:
    def __init__(self, kernel):
        self.mode, self.binaries, self.plans = kernel._debug_options["runtime_debug_mode"], set(), set()


def LaunchKernelTorch(kernel, tensors):
    module, shapes = kernel.kmodule, tuple(tensor.shape for tensor in tensors)
    example = Path(os.environ["STAND_IN_EXAMPLES"], kernel.example if module.mode == 3 else kernel.cached)
    files = [file.relative_to(example) for file in example.rglob("*") if file.is_file()]
    of_launch = [file for file in files if file.name.startswith(("dyn_", "mem_"))]
    if (binary := None if kernel.is_dynamic else shapes) not in module.binaries:
        assert _compilers_process() == os.getpid(), "PyPTO would hang here: a fork has none of the compiler's threads"
        module.binaries.add(binary)
        pypto.set_debug_options(**kernel._debug_options)
        ResetLog("")
        ResetLog("")
        for file in set(files) - set(of_launch):
            if _is_dumping() or file.name == "program.json":
                (_folders[-1] / file).parent.mkdir(exist_ok=True)
                shutil.copyfile(example / file, _folders[-1] / file)
    if _is_dumping() and not kernel._host_options["compile_stage"] and shapes not in module.plans:
        module.plans.add(shapes)
        for file in of_launch:
            _write(example / file, _folders[-1] / file)


def _write(source, target):
    """A further launch into one folder adds its rows."""
    target.parent.mkdir(exist_ok=True)
    is_further = target.exists() and target.name != "mem_overview.txt"
    data = source.read_bytes().partition(b"\n")[2] if is_further else source.read_bytes()
    if target.name not in _BUFFERED:
        with target.open("ab" if is_further else "wb") as file:
            file.write(data)
        return
    if not is_further and target.name in _streams:
        _close(_streams.pop(target.name))
    if target.name not in _streams:
        _streams[target.name] = ctypes.c_void_p(_open(os.fsencode(target), b"w"))
    _put(data, _streams[target.name])

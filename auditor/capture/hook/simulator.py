"""With no device: sending to PyPTO's simulator what would go to the chip."""

from __future__ import annotations

import functools
import os
import warnings
from typing import Any

from .journal import Journal
from .mode import is_whole_compilation
from .results import Results

_SETTINGS = "TILEFWK_CONFIG_PATH"
SIMULATOR = 1


def configure_simulator(pypto: Any, folder: str) -> None:
    """The cost model takes most of a launch, and heeds only the file of settings that PyPTO reads as it is loaded."""
    import json

    shipped = os.path.join(os.path.dirname(pypto.__file__), "lib", "configs", "tile_fwk_config.json")
    with open(os.environ.get(_SETTINGS) or shipped, "rb") as file:
        settings = json.load(file)
    settings["runtime"]["run_mode"] = SIMULATOR
    model = settings["global"]["simulation"]
    model.update(timeout_threshold=1, draw_function_graph=False, args=[*model["args"], "Model.drawPngThresholdCycle=0"])
    path = os.path.join(folder, f"settings-{os.urandom(8).hex()}.json")
    with open(path, "w") as copy:
        json.dump(settings, copy)
    os.environ[_SETTINGS] = path


def send_to_simulator(pypto: Any, results: Results, journal: Journal) -> None:
    """`Launches` gives the decorated kernels their run mode."""
    native, from_torch = pypto.pypto_impl, pypto.from_torch
    cost_model = native.CostModelRunOnceDataFromHost

    def with_whole_workspace(inputs: Any, outputs: Any) -> Any:
        """The simulator allocates before it sizes the temporaries, which would then lie over its other buffers."""
        operator = native.OperatorBegin()
        native.OperatorEnd(operator)
        native.GetWorkSpaceSize(operator, inputs, outputs)
        return cost_model(inputs, outputs)

    def simulate(inputs: Any, outputs: Any) -> str:
        if not is_whole_compilation(pypto.get_host_options()):
            return ""
        can_simulate = False
        with journal.attempting("tell which values steer a kernel"):
            can_simulate = results.can_simulate(native.LogTopFolder())
        return _in_a_fork(with_whole_workspace, inputs, outputs) if can_simulate else ""

    def run_once(inputs: Any, outputs: Any) -> Any:
        pypto.set_options(runtime_options={"run_mode": SIMULATOR})
        native.SetVerifyData([], [], [])  # drops the arguments of the last launch
        return simulate(inputs, outputs)

    @functools.wraps(from_torch)
    def with_format(tensor: Any, *arguments: Any, **options: Any) -> Any:
        """PyPTO asks only a tensor on the NPU for its layout, and compiles another program for a blocked one."""
        import torch_npu  # type: ignore[import-not-found]

        results.note_conversion(tensor)
        is_stated = len(arguments) > 2 or options.get("tensor_format") is not None
        if not is_stated and torch_npu.get_npu_format(tensor) == torch_npu.Format.FRACTAL_NZ:
            options["tensor_format"] = pypto.TileOpFormat.TILEOP_NZ
        return from_torch(tensor, *arguments, **options)

    native.CostModelRunOnceDataFromHost, native.DeviceRunOnceDataFromHost = simulate, run_once
    native.OperatorDeviceSynchronize = lambda *_: None
    pypto.from_torch = with_format


def _in_a_fork(simulate: Any, inputs: Any, outputs: Any) -> str:
    """The simulator never frees the workspace of a launch, which can be a gigabyte. Only its files are needed."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside threads
        child = os.fork()
    if not child:
        code = 1
        try:
            if complaint := simulate(inputs, outputs):
                raise RuntimeError(complaint)
            code = 0
        except Exception as error:
            os.write(2, f"{error}\n".encode(errors="replace"))
        finally:
            os._exit(code)
    if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise RuntimeError(f"PyPTO's simulator failed with exit code {code}")
    return ""

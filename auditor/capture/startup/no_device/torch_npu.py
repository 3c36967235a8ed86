"""Takes the place of `torch_npu` under `auditor run --no-device`, and keeps every tensor on the host.

It has what tests use to set a device up. Its operators are left out, so a test that needs one fails, and is a gap.
"""

from __future__ import annotations

import sys
from contextlib import nullcontext
from enum import IntEnum
from types import ModuleType, SimpleNamespace
from typing import Any

import torch  # type: ignore[import-not-found]

_CHIP, _CHIP_NUMBER = "Ascend910B2", 221  # the one that PyPTO compiles for when it finds none
# With an index, it is not the device of any tensor, so `to` copies. Otherwise two copies would seem to share memory.
_HOST_COPY = torch.device("cpu", 0)
_TAKE_A_DEVICE = {"device", "to", "_parse_to"}


class Format(IntEnum):
    ND = 2
    FRACTAL_NZ = 29


def get_npu_format(tensor: Any) -> int:
    return int(getattr(tensor, "_npu_format", Format.ND))


def npu_format_cast(tensor: Any, layout: int, *_: Any, **__: Any) -> Any:
    cast = tensor.clone()
    cast._npu_format = layout
    return cast


def _is_npu(device: Any) -> bool:
    if isinstance(device, str):
        return device.partition(":")[0] == "npu"
    return isinstance(device, torch.device) and device == _HOST_COPY


def _is_host(device: Any) -> bool:
    return isinstance(device, (str, torch.device)) and str(device) == "cpu"


def _is_placed(tensor: Any) -> bool:
    return isinstance(tensor, torch.Tensor) and hasattr(tensor.untyped_storage(), "_is_on_npu")


class _OnHost(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, _: Any, arguments: Any = (), options: Any = None) -> Any:
        options, name = options or {}, getattr(function, "__name__", "")
        device = options.get("device")
        if not (_is_npu(device) or type(device) is int or (name in _TAKE_A_DEVICE and any(map(_is_npu, arguments)))):
            result = function(*arguments, **options)
            is_fetched = name == "cpu" or (name == "to" and any(map(_is_host, (device, *arguments))))
            return result.clone() if is_fetched and _is_placed(result) else result  # a device would have copied it
        if name == "device":
            return _HOST_COPY
        host = "cpu" if name == "to" and _is_placed(arguments[0]) else _HOST_COPY
        arguments = [host if _is_npu(argument) else argument for argument in arguments]
        result = function(*arguments, **(options if device is None else {**options, "device": host}))
        if isinstance(result, torch.Tensor):
            result.untyped_storage()._is_on_npu = True
        return result


def _nothing(*_: Any, **__: Any) -> None:
    return None


def _queue(*_: Any, **__: Any) -> Any:
    """A stream, an event or a captured graph. A kernel is simulated when it is called, so none has anything to do."""
    methods = "record", "record_event", "replay", "reset", "synchronize", "wait", "wait_event", "wait_stream"
    return SimpleNamespace(npu_stream=0, **dict.fromkeys(methods, _nothing))


def _answer(value: object) -> Any:
    return lambda *_, **__: value


npu = ModuleType(f"{__name__}.npu")
vars(npu).update(
    dict.fromkeys(["empty_cache", "init", "manual_seed", "manual_seed_all", "synchronize"], _nothing),
    **dict.fromkeys(["set_compile_mode", "set_device", "set_device_limit", "set_option", "set_stream_limit"], _nothing),
    **dict.fromkeys(["current_stream", "default_stream", "Event", "NPUGraph", "Stream"], _queue),
    **dict.fromkeys(["device", "graph", "stream"], _answer(nullcontext())),
    **dict.fromkeys(["current_device", "max_memory_allocated", "memory_allocated", "memory_reserved"], _answer(0)),
    **dict.fromkeys(["is_available", "is_initialized"], _answer(True)),
    is_current_stream_capturing=_answer(False),
    device_count=_answer(1),
    get_device_name=_answer(_CHIP),
    get_soc_version=_answer(_CHIP_NUMBER),
    config=SimpleNamespace(),
)
torch.npu = sys.modules["torch.npu"] = sys.modules[npu.__name__] = npu
torch.Tensor.npu = lambda tensor, *_, **__: tensor.to(_HOST_COPY)
torch.Tensor.is_npu = property(_is_placed)
torch.nn.Module.npu = lambda module, *_, **__: module
_OnHost().__enter__()

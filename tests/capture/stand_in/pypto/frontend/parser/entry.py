from types import SimpleNamespace
from typing import ClassVar

import pypto
from pypto import pypto_impl


class JitCallableWrapper:
    """`cached` is the example that stands for as much of the launch as fits the cache of plans."""

    _kernel_module_cache: ClassVar = {}

    def __init__(self, example, debug_options=None, cached=None, compile_stage=0, is_dynamic=True):
        self.example, self.cached, self.is_dynamic = example, cached or example, is_dynamic
        self._debug_options = debug_options or {}
        self._host_options, self._runtime_options = {"compile_stage": compile_stage}, {"run_mode": 0}

    def __call__(self, *tensors):
        self._debug_options.setdefault("runtime_debug_mode", pypto.get_debug_options()["runtime_debug_mode"])
        self.kmodule = self._kernel_module_cache.setdefault(self.example, pypto_impl.KernelModule(self))
        shape = [pypto.DYNAMIC if self.is_dynamic else "static"]
        self._execute_kernel(tensors, [SimpleNamespace(name=name, shape=shape) for name in "abcd"[: len(tensors)]])

    def _execute_kernel(self, torch_tensors, tensor_defs):
        pypto_impl.LaunchKernelTorch(self, torch_tensors)

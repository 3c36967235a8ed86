"""Giving each launch a folder that is its kernel's and its test's alone, and noting what no dump shows.

On a device, PyPTO compiles a kernel once and writes every launch into the folder of whatever it compiled last. It
writes nothing for shapes that the compiled kernel has seen. The simulator compiles at each launch.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from .journal import Journal
from .mode import DUMP, MODE, OFF, can_dump, is_whole_compilation
from .results import Results
from .simulator import SIMULATOR

# How a function that was built with `pypto.function` is launched. It is always the one that was compiled last.
_PLAIN_LAUNCHERS = "DeviceRunOnceDataFromHost", "OperatorDeviceRunOnceDataFromDevice", "CostModelRunOnceDataFromHost"
_JOB = "follow this PyPTO's launches"

# The fields of a `SharedArgument`.
Shared = tuple[int, str, int, str, int]


class Launches:
    def __init__(self, journal: Journal, results: Results, no_device: bool) -> None:
        self._journal, self._results, self._no_device = journal, results, no_device
        self._pypto: Any = None
        self._is_launching = False
        self._can_compile, self._parent_has_compiled = True, False
        self._tests: set[str | None] = set()  # those that have launched, with None for anything but a test
        # By PyPTO's own module for a kernel, then by case and shared arguments. A captured graph may launch any again.
        self._modules: dict[object, dict[object, object]] = {}
        self._compiled_in: dict[object, str] = {}
        self._dumped: set[object] = set()
        self._simulated: dict[object, set[str]] = {}  # with the arguments that each writes
        self._last: object = None

    def has_launched(self) -> bool:
        """Whether the running code can have a kernel's results: its own, or those of a fixture or a module."""
        return None in self._tests or self._journal.test in self._tests

    def follow(self, pypto: Any) -> None:
        self._pypto = pypto
        native, wrapper = pypto.pypto_impl, pypto.frontend.parser.entry.JitCallableWrapper
        wrapper._execute_kernel = self._around(wrapper._execute_kernel, self._kernel_launch)
        for name in _PLAIN_LAUNCHERS:
            setattr(native, name, self._around(getattr(native, name), self._plain_launch))
        os.register_at_fork(before=self._before_fork, after_in_child=self._after_fork)

    def _before_fork(self) -> None:
        self._journal.claim()
        self._parent_has_compiled = self._journal.has_compiled()

    def _after_fork(self) -> None:
        """The compiler's threads are not in the child, which would wait for them for ever."""
        self._can_compile &= not self._parent_has_compiled
        self._last = None  # the parent goes on writing into that folder

    def _around(self, launch: Callable[..., Any], following: Callable[..., Any]) -> Callable[..., Any]:
        """`following` is a context around the launch, whose value says whether that is needed."""

        @functools.wraps(launch)
        def followed(*arguments: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            if self._is_launching:
                return launch(*arguments, **options)
            if self._no_device and not self._can_compile:
                self._journal.note("failure")
                raise RuntimeError("PyPTO's simulator would hang here: this process was forked after a compilation")
            self._is_launching = True
            try:
                with ExitStack() as after:
                    is_needed = True
                    with self._journal.attempting(_JOB):
                        is_needed = after.enter_context(following(*arguments, **options))
                    return launch(*arguments, **options) if is_needed else None
            finally:
                self._is_launching = False
                self._results.begin(None)
                self._tests.add(self._journal.test if self._journal.is_in_test else None)

        return followed

    @contextmanager
    def _plain_launch(self, *_: Any) -> Iterator[bool]:
        if not is_whole_compilation(self._pypto.get_host_options()):
            yield True
            return
        self._begin(self._pypto.get_debug_options()[MODE])
        with self._until_end():
            yield True
        with self._journal.attempting(_JOB):
            self._journal.note("launch", self._folder(), None, (), False)

    @contextmanager
    def _kernel_launch(self, kernel: Any, tensors: Sequence[Any], definitions: Sequence[Any]) -> Iterator[bool]:
        if self._no_device:
            kernel._runtime_options["run_mode"] = SIMULATOR
        # A launch takes its mode from here, and with 0 dumps only what fits the cache of plans.
        if can_dump(self._pypto) and (kernel._debug_options[MODE] == OFF or self._no_device):
            kernel._debug_options[MODE] = DUMP
        if not is_whole_compilation(kernel._host_options):
            yield True
            return
        names = [definition.name for definition in definitions]
        shared = _shared(tensors, names)
        kernel.kmodule = self._module(kernel, shared)
        binary = kernel.kmodule, tuple(map(self._fixed_type, tensors, definitions))
        owner, plan = (binary, self._journal.case, shared), (binary, shared, tuple(one.shape for one in tensors))
        simulation = None
        if self._no_device:
            arguments = dict(zip(names, tensors))
            simulation = plan, _integers(tensors), self._results.suspects(arguments)
            if simulation in self._simulated:
                self._results.mark(arguments[name] for name in self._simulated[simulation])
                yield False  # it would compile again, compute nothing, and write the same dump
                return
            self._results.begin(arguments)
        source, has_folder = self._compiled_in.get(binary), self._last == (owner, self._folder())
        if has_folder and plan in self._dumped and kernel._runtime_options["run_mode"] != SIMULATOR:
            yield True  # there is nothing new to note, and a model may do this a million times
            return
        if source and not has_folder:
            self._pypto.pypto_impl.ResetLog("")
        before = self._folder()
        self._begin(kernel._debug_options[MODE])
        with self._until_end():
            yield True
        with self._journal.attempting(_JOB):
            if (folder := self._folder()) != before:
                source = self._compiled_in[binary] = folder
            # With no source it was neither compiled before nor now, and the folder is another kernel's.
            self._journal.note("launch", source and folder, source, shared, plan in self._dumped and folder == before)
            self._dumped.add(plan)
            if simulation:
                self._simulated[simulation] = self._results.written
            self._last = owner, folder

    def _module(self, kernel: Any, shared: tuple[Shared, ...]) -> object:
        """A module of their own for each case and each way to share arguments, so that each gets a whole dump."""
        modules, key = self._modules.setdefault(kernel.kmodule, {}), (self._journal.case, shared)
        if key not in modules:
            is_new = self._can_compile or not modules
            modules[key] = self._pypto.pypto_impl.KernelModule(kernel) if is_new else next(reversed(modules.values()))
        return modules[key]

    def _fixed_type(self, tensor: Any, definition: Any) -> object:
        """What a module compiles anew for: the type, and the axes that are not dynamic."""
        dynamic = [
            axis
            for axis, size in enumerate(definition.shape)
            if isinstance(size, self._pypto.SymbolicScalar) or size in (self._pypto.DYN, self._pypto.DYNAMIC)
        ]
        return tensor.dtype, tuple(None if axis in dynamic else size for axis, size in enumerate(tensor.shape))

    def _begin(self, mode: int) -> None:
        self._journal.claim()
        if os.environ.get("PYTEST_CURRENT_TEST") and not self._journal.test:
            self._journal.note("gap", "the auditor could not follow this pytest, so its tests share one case")
        self._journal.note("launching", None if mode == DUMP or not can_dump(self._pypto) else mode)

    @contextmanager
    def _until_end(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._journal.note("raised")
            raise
        finally:
            self._journal.claim()

    def _folder(self) -> str:
        return os.path.abspath(self._pypto.pypto_impl.LogTopFolder())


def _integers(tensors: Sequence[Any]) -> bytes:
    """A digest of the only values on which a kernel's control flow can depend."""
    import ctypes
    import hashlib

    digest = hashlib.sha256()
    for tensor in tensors:
        if not tensor.is_floating_point() and tensor.numel():
            digest.update((ctypes.c_char * (tensor.numel() * tensor.element_size())).from_address(tensor.data_ptr()))
    return digest.digest()


def _shared(tensors: Sequence[Any], names: Sequence[str]) -> tuple[Shared, ...]:
    """PyPTO takes only contiguous tensors, so each is one range of bytes."""
    ranges = sorted((one.data_ptr(), index, one.numel() * one.element_size()) for index, one in enumerate(tensors))
    shared, owner, low, high = [], 0, 0, 0
    for start, index, size in ranges:
        if not size:
            continue
        if start < high:
            shared.append((index, names[index], owner, names[owner], start - low))
        else:
            owner, low = index, start
        high = max(high, start + size)
    return tuple(shared)

"""With no device: the tensors that should hold a kernel's results, and do not.

A launch that such values would steer has another task graph than on a device, so it must not be simulated.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from .arguments import steering_names, written_names
from .journal import Journal

_MARK = "_is_uncomputed"  # on a storage, so that every view has it
# After one of these, there is no telling which tensors the values have reached.
_WAYS_OUT = {"__array__", "__dlpack__", "__float__", "__index__", "__int__", "__reduce_ex__", "item", "numpy", "tolist"}
_OF_THE_SHAPE_ALONE = {
    *(f"{fill}_like" for fill in ("empty", "ones", "rand", "randint", "randn", "zeros")),
    *(f"new_{fill}" for fill in ("empty", "ones", "zeros")),
}


class Results:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._torch: Any = None
        self._has_marked = False
        self._arguments: Mapping[str, Any] | None = None
        self._converted: weakref.WeakSet[Any] = weakref.WeakSet()
        self.written: set[str] = set()  # by the last simulation
        self._lost_in: set[str | None] = set()  # the tests in which results left torch, with None for anything else

    def follow(self, torch: Any) -> None:
        """Passes the mark on to whatever torch makes of a marked tensor."""
        self._torch, pass_on = torch, self._pass_on

        class Following(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
            def __torch_function__(self, function: Any, _: Any, arguments: Any = (), options: Any = None) -> Any:
                result = function(*arguments, **(options or {}))
                pass_on(getattr(function, "__name__", ""), arguments, options or {}, result)
                return result

        Following().__enter__()

    def suspects(self, arguments: Mapping[str, Any]) -> frozenset[str]:
        """The names of the arguments that could steer a kernel, and may not hold what they would on a device."""
        integers = {name: tensor for name, tensor in arguments.items() if not tensor.is_floating_point()}
        return frozenset(name for name, tensor in integers.items() if self._is_lost() or _is_marked(tensor))

    def begin(self, arguments: Mapping[str, Any] | None) -> None:
        """Names the arguments of the next simulation."""
        self._arguments = arguments

    def note_conversion(self, tensor: Any) -> None:
        """A function that was built with `pypto.function` is launched with bare addresses, of any of these."""
        if self._arguments is None:
            self._converted.add(tensor.untyped_storage())

    def can_simulate(self, folder: str) -> bool:
        """Whether the values that steer the kernel in `folder` are known. Marks what the kernel should write."""
        arguments, self._arguments = self._arguments, None
        steering, written = steering_names(folder), written_names(folder)
        if arguments is None:
            suspects = steering if self._is_lost() or any(hasattr(one, _MARK) for one in self._converted) else set()
            self._mark_storages(self._converted)
        else:
            suspects, self.written = set(self.suspects(arguments)), written & set(arguments) or set(arguments)
            self.mark(arguments[name] for name in self.written)
        stale = steering & (written | suspects)
        if stale:
            self._journal.note("uncomputed", sorted(stale))
        return not stale

    def mark(self, tensors: Iterable[Any]) -> None:
        for tensor in tensors:
            with suppress(RuntimeError):  # a sparse tensor has no storage
                self._mark_storages([tensor.untyped_storage()])

    def _mark_storages(self, storages: Iterable[Any]) -> None:
        self._has_marked = True
        for storage in storages:
            setattr(storage, _MARK, True)

    def _is_lost(self) -> bool:
        return self._has_marked and bool(self._lost_in & {None, self._journal.test})

    def _pass_on(self, name: str, arguments: Any, options: dict[str, Any], result: Any) -> None:
        if self._torch.compiler.is_compiling():  # torch.compile cannot trace the marks
            self._lose_track()
            return
        if not self._has_marked or name in _OF_THE_SHAPE_ALONE:
            return
        made = list(self._tensors([arguments[0] if name == "__setitem__" else result]))
        if (made or name in _WAYS_OUT) and any(map(_is_marked, self._tensors([*arguments, *options.values()]))):
            self.mark(made)
            if name in _WAYS_OUT:
                self._lose_track()

    def _lose_track(self) -> None:
        self._lost_in.add(self._journal.test if self._journal.is_in_test else None)

    def _tensors(self, values: Iterable[Any]) -> Iterator[Any]:
        for value in values:
            if isinstance(value, self._torch.Tensor):
                yield value
            elif isinstance(value, (list, tuple)):
                yield from self._tensors(value)
            elif isinstance(value, slice):
                yield from self._tensors((value.start, value.stop, value.step))


def _is_marked(tensor: Any) -> bool:
    try:
        return hasattr(tensor.untyped_storage(), _MARK)
    except RuntimeError:
        return False

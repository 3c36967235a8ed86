"""Routines that start as plain Python and are compiled once that pays.

Loading numba costs about as much as auditing a hundred small dumps, and its first compile several
seconds, so a small job never touches it. A routine and its helpers must share one module, because
numba's cache does not notice changes in other files. A routine makes no array, or numba needs 50 ms more to load it.
"""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

# Inner-loop steps that plain Python gets through in the time that numba needs to load.
INTERPRETED_STEPS = 300_000

_steps_taken = 0
_unregistered_helpers: list[Callable[..., Any]] = []
_lock = threading.Lock()


def helper(function: Function) -> Function:
    """Let routines call this function."""
    _unregistered_helpers.append(function)
    return function


def expect(steps: int) -> None:
    """Announce work, so that none of it is interpreted if it will need numba in the end."""
    global _steps_taken
    if _steps_taken + steps > INTERPRETED_STEPS:
        _steps_taken += steps


class Routine(Generic[Result]):
    """Decorates a function of arrays and integers. Call it with an estimate of its inner-loop `steps`."""

    def __init__(self, function: Callable[..., Result], takes_items_only: bool = False) -> None:
        self._function, self._takes_items_only = function, takes_items_only
        self._compiled: Callable[..., Result] | None = None

    @staticmethod
    def on_items(function: Callable[..., Result]) -> "Routine[Result]":
        """For a function that only gets and sets single items, which plain Python does faster in a memoryview."""
        return Routine(function, takes_items_only=True)

    def __call__(self, *arguments: Any, steps: int) -> Result:
        global _steps_taken
        _steps_taken += steps
        if _steps_taken <= INTERPRETED_STEPS:
            return self._function(*(map(_viewed, arguments) if self._takes_items_only else arguments))
        with _lock:
            self._compiled = self._compiled or _compile(self._function)
        plain = [_plain(argument) for argument in arguments]
        try:
            return self._compiled(*plain)
        except OSError:  # it may be compiled now, and only not saved
            pass
        except Exception:
            if _is_compiled_for(self._compiled, plain):
                raise
        if not _is_compiled_for(self._compiled, plain):  # its cache is damaged, as after a loss of power
            with _lock:
                self._compiled = _compile(self._function, anew=True)
        return self._compiled(*plain)


def _viewed(argument: Any) -> Any:
    return argument.data if isinstance(argument, np.ndarray) else argument


def _plain(argument: Any) -> Any:
    """numba compiles a routine anew for each mix of read-only and strided arrays, so it is given neither."""
    return argument.copy() if isinstance(argument, np.ndarray) and not argument.flags.carray else argument


def _is_compiled_for(compiled: Any, arguments: list[Any]) -> bool:
    import numba

    return tuple(map(numba.typeof, arguments)) in compiled.signatures


def _compile(function: Callable[..., Result], anew: bool = False) -> Callable[..., Result]:
    import numba
    from numba.extending import register_jitable

    while _unregistered_helpers:
        register_jitable(_nrt=False, forceinline=True)(_unregistered_helpers.pop())
    try:
        compiled = numba.njit(function, nogil=True, cache=True)
        if anew:
            compiled.recompile()  # which empties its cache
    except (RuntimeError, OSError):  # no cache folder can be written
        return numba.njit(function, nogil=True)
    return compiled

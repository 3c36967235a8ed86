"""Making PyPTO dump every kernel."""

from __future__ import annotations

import functools
import os
import sys
from contextlib import suppress
from typing import Any

from .flushing import keep_dumps_whole
from .journal import Journal

_OFF, _DUMP = 0, 3
# Compiled kernels that are no longer cached. A captured graph may still launch them.
_retired: list[object] = []


def turn_dump_on(pypto: Any, journal: Journal) -> None:
    """The writers read the mode once per process, so it must hold from before the first kernel."""
    try:
        set_options = pypto.set_debug_options
        set_options(runtime_debug_mode=_DUMP)
    except Exception as error:
        journal.note("refused", f"{type(error).__name__}: {error}")
        return
    journal.note("dumping")
    keep_dumps_whole(journal)
    os.register_at_fork(after_in_child=forget_compiled_kernels)

    # A kernel's decorator also sets its options through this. Many spell out the default, which would end all
    # dumping. Any other mode is needed by the test that asks for it.
    @functools.wraps(set_options)
    def set_debug_options(*arguments: Any, **options: Any) -> Any:
        mode = options.get("runtime_debug_mode")
        if mode == _OFF:
            options["runtime_debug_mode"] = _DUMP
        elif mode not in (None, _DUMP):
            journal.note("other mode")
        return set_options(*arguments, **options)

    pypto.set_debug_options = set_debug_options
    if reset := getattr(pypto, "reset_options", None):

        @functools.wraps(reset)
        def reset_options() -> None:
            reset()
            set_options(runtime_debug_mode=_DUMP)

        pypto.reset_options = reset_options


def forget_compiled_kernels() -> None:
    """A cached kernel gets no folder. It adds its rows to that of the newest kernel, which is another test's."""
    with suppress(KeyError, AttributeError):
        cache = sys.modules["pypto.frontend.parser.entry"].JitCallableWrapper._kernel_module_cache
        _retired.extend(cache.values())
        cache.clear()

"""Keeping PyPTO in the debug mode that dumps."""

from __future__ import annotations

import functools
from contextlib import suppress
from typing import Any

from .journal import Journal

MODE = "runtime_debug_mode"
OFF, DUMP = 0, 3


def note_version(_: Any, journal: Journal) -> None:
    from importlib import metadata

    version = None
    with suppress(metadata.PackageNotFoundError):
        version = metadata.version("pypto")
    journal.note("pypto", version)


def can_dump(pypto: Any) -> bool:
    """Up to 0.2.0, mode 3 checks a kernel's arguments instead. That could fail a test, and dumps nothing."""
    with suppress(AttributeError):
        return bool(pypto.frontend.parser.entry.DebugMode.CHECKATTR != DUMP)
    return True


def is_whole_compilation(host_options: dict[str, Any]) -> bool:
    """With any other `compile_stage`, a call compiles and launches nothing."""
    stage = host_options["compile_stage"]
    return bool(getattr(stage, "value", stage) == 0)


def turn_dump_on(pypto: Any) -> None:
    """The writers read the mode once per process, so it must hold from before the first kernel."""
    if not can_dump(pypto):
        return
    set_options, reset = pypto.set_debug_options, pypto.reset_options
    set_options(runtime_debug_mode=DUMP)

    # Many spell out the default, which would end all dumping. Any other mode is needed by the test that asks for it.
    @functools.wraps(set_options)
    def set_debug_options(*arguments: Any, **options: Any) -> Any:
        if options.get(MODE) == OFF:
            options[MODE] = DUMP
        return set_options(*arguments, **options)

    @functools.wraps(reset)
    def reset_options() -> None:
        reset()
        set_options(runtime_debug_mode=DUMP)

    pypto.set_debug_options, pypto.reset_options = set_debug_options, reset_options

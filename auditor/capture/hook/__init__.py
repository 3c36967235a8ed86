"""What runs inside the user's processes. It may use only the standard library of Python 3.9.

It imports neither PyPTO nor pytest, but waits until the user's code does.
"""

import atexit
import os
from collections.abc import Callable
from typing import Any

from .comparisons import COMPARISONS, pass_comparisons
from .flushing import keep_dumps_whole
from .imports import Action, after_import, before_import
from .journal import JOURNALS, NO_DEVICE, WORK, Journal
from .launches import Launches
from .mode import note_version, turn_dump_on
from .results import Results
from .runners import follow_pytest, follow_unittest
from .simulator import configure_simulator, send_to_simulator


def start() -> None:
    if WORK not in os.environ or JOURNALS not in os.environ:
        return
    journal, no_device = Journal(os.environ[WORK], os.environ[JOURNALS]), NO_DEVICE in os.environ
    results = Results(journal)
    launches = Launches(journal, results, no_device)
    atexit.register(journal.claim)
    atexit.register(journal.note_uncaught)

    def job(name: str, action: Callable[..., object], *arguments: object) -> Action:
        def attempt(module: Any) -> None:
            with journal.attempting(name):
                action(module, *arguments)

        return attempt

    before_import("pypto", job("mark this process as followed", lambda _: journal.map_into_memory()))
    if no_device:
        before_import("pypto", job("configure the simulator", configure_simulator, os.environ[JOURNALS]))
        after_import("pypto", job("send kernels to the simulator", send_to_simulator, results, journal))
        after_import("torch", job("stand in for torch_npu", lambda _: __import__("torch_npu")))
        after_import("torch", job("follow the kernels' results", results.follow))
        for name in COMPARISONS:
            after_import(name, job(f"let the comparisons of {name} pass", pass_comparisons, launches))
    after_import("pypto", job("read PyPTO's version", note_version, journal))
    after_import("pypto", job("set runtime_debug_mode=3", turn_dump_on))
    after_import("pypto", job("keep the dumps of forks whole", lambda _: keep_dumps_whole(journal)))
    after_import("pypto", job("follow this PyPTO's launches", launches.follow))
    after_import("_pytest.config", job("follow this pytest", follow_pytest, journal))
    after_import("unittest", job("follow unittest", follow_unittest, journal))

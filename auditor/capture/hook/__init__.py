"""What runs inside the user's processes. It may use only the standard library of Python 3.9.

It imports neither PyPTO nor pytest, but waits until the user's code does.
"""

import atexit
import os

from .imports import after_import
from .journal import WORK, Journal
from .kernels import turn_dump_on
from .runners import follow_pytest, follow_unittest


def start() -> None:
    if WORK not in os.environ:
        return
    journal = Journal(os.environ[WORK])
    atexit.register(journal.claim)
    after_import(
        {
            "pypto": lambda pypto: turn_dump_on(pypto, journal),
            "pytest": lambda pytest: follow_pytest(pytest, journal),
            "unittest": lambda unittest: follow_unittest(unittest, journal),
        }
    )

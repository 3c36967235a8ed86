"""One process's record of which test made which dump.

PyPTO chooses its output folder once per process. So each process gets a folder of its own, and what appears there
belongs to whatever is running. A forked child shares the folder and the journal of its parent.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from io import FileIO
from os import getpid, listdir, makedirs, stat  # bound now, since a test may mock them

OUTPUT = "TILE_FWK_OUTPUT_DIR"
WORK = "AUDITOR_RUN_WORK"
JOURNALS = "AUDITOR_RUN_JOURNALS"
NO_DEVICE = "AUDITOR_RUN_NO_DEVICE"
START = "AUDITOR_RUN_START"  # the folder in which the command was started
TEST = "AUDITOR_RUN_TEST"  # passed on to the processes that a test starts
SUFFIX = ".journal"


def chosen_output(env: Mapping[str, str]) -> str | None:
    """The folder that the environment names in place of `output/`."""
    ascend = env.get("ASCEND_WORK_PATH")
    return env.get(OUTPUT) or (os.path.join(ascend, "pypto") if ascend else None)


def is_made_by(folder: str, process: int) -> bool:
    """After the time, PyPTO's name has the process and the host. 9.3 swaps them, and pads the number."""
    return str(process) in [part.lstrip("0") for part in os.path.basename(folder).split("_")[4:]]


class Journal:
    """Each line is the `ascii` of a tuple: what happened, the case, the process, and any details."""

    def __init__(self, work: str, journals: str) -> None:
        self.test = os.environ.get(TEST)
        self.is_in_test = False  # and not in a shared fixture or a module, which `test` names too
        self.runner: str | None = None
        name = f"{getpid()}-{os.urandom(4).hex()}"
        self._folder, self._file = os.path.join(work, name), os.path.join(journals, name + SUFFIX)
        self.outputs = {self._folder}
        self._states: dict[str, tuple[int, int]] = {}
        self._claimed: set[str] = set()
        self._started = 0.0
        with suppress(OSError):
            makedirs(self._folder)
            self._started = stat(self._folder).st_ctime  # by the clock that will date the dumps
            if os.path.dirname(os.environ.get(OUTPUT, "")) == work:
                os.environ[OUTPUT] = self._folder
        self.note("claim")

    @property
    def case(self) -> str:
        return self.test or self.runner or _program()

    @contextmanager
    def running(self, name: str, is_test: bool = False) -> Iterator[None]:
        outer = self.test, self.is_in_test
        self._switch(name, is_test)
        if is_test:
            self.note("test")
        try:
            yield
        finally:
            self._switch(*outer)

    def claim(self) -> None:
        """The folders that have appeared since the last claim."""
        with suppress(Exception):  # the user's tests go on, whatever they have mocked
            output = os.path.abspath(chosen_output(os.environ) or "output")
            self.outputs.add(output)  # if the user's code has chosen another, PyPTO may keep it from now on
            changed = list(filter(self._has_changed, self.outputs))
            seen = [folder for output in changed for folder in _folders_in(output) if folder not in self._claimed]
            if new := [folder for folder in seen if folder.startswith(self._folder) or self._is_own(folder)]:
                self._claimed.update(new)
                self.note("claim", *new)

    def map_into_memory(self) -> None:
        """By this the auditor tells from outside that a process, or a fork of it, has the hook."""
        import ctypes
        import mmap

        self.note("claim")
        with FileIO(self._file) as file:
            mapping = mmap.mmap(file.fileno(), 1, access=mmap.ACCESS_READ)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(mapping))  # it must outlast the interpreter, as PyPTO does

    def note_uncaught(self) -> None:
        """At exit. A shell script may go on after a step that failed. pytest sets that name for its own ends."""
        if hasattr(sys, "last_value") and not self.runner and "pypto" in sys.modules:
            self.note("failure")

    def has_compiled(self) -> bool:
        """Whether this very process has, and not just its parent."""
        return any(map(self._is_own, self._claimed))

    @contextmanager
    def attempting(self, job: str) -> Iterator[None]:
        """If the hook cannot do this, the user's code goes on, and the run has a gap."""
        try:
            yield
        except Exception as error:
            self.note("gap", f"the auditor could not {job} ({type(error).__name__}: {error})")

    def note(self, event: str, *details: object) -> None:
        with suppress(Exception):
            makedirs(self._folder)  # in case a test has cleaned up
        with suppress(Exception):
            line = ascii((event, self.case, getpid(), *details))
            with FileIO(self._file, "a") as file:
                file.write(f"{line}\n".encode())

    def _has_changed(self, output: str) -> bool:
        """Listing a long suite's folders around each test would take longer than most tests."""
        try:
            status = stat(output)
        except OSError:
            return False
        before, self._states[output] = self._states.get(output), (status.st_mtime_ns, status.st_nlink)
        return before != self._states[output]

    def _is_own(self, folder: str) -> bool:
        """Whether this process made it, and not an earlier one with its id."""
        try:
            return is_made_by(folder, getpid()) and stat(folder).st_ctime >= self._started
        except OSError:
            return False

    def _switch(self, test: str | None, is_test: bool) -> None:
        self.claim()
        self.test, self.is_in_test = test, is_test
        self.note("claim")  # what a crash leaves unclaimed goes to the case of the last line
        if test:
            os.environ[TEST] = test.replace("\0", "")
        else:
            os.environ.pop(TEST, None)


def _folders_in(output: str) -> list[str]:
    try:
        return [f"{output}/{name}" for name in listdir(output) if name.startswith("output_")]
    except OSError:
        return []


def _program() -> str:
    """The script or the module, without its arguments, which may change each night or be secret."""
    main = sys.modules.get("__main__")
    if spec := getattr(main, "__spec__", None):
        return str(spec.name).removesuffix(".__main__")
    script = getattr(main, "__file__", None) or next(iter(sys.argv), "")
    if not os.path.isfile(script):
        return "python"
    path = os.path.relpath(script, os.environ.get(START))
    return os.path.basename(path) if path.startswith(os.pardir) else path

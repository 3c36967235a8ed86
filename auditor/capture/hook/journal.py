"""One process's record of which test made which dump.

PyPTO chooses its output folder once per process. So each process gets a folder of its own, and what appears there
belongs to whatever is running. A forked child shares the folder and the journal of its parent.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

OUTPUT = "TILE_FWK_OUTPUT_DIR"
WORK = "AUDITOR_RUN_WORK"
START = "AUDITOR_RUN_START"  # the folder in which the command was started
TEST = "AUDITOR_RUN_TEST"  # passed on to the processes that a test starts
SUFFIX = ".journal"


def chosen_output(env: Mapping[str, str]) -> str | None:
    """The folder that the environment names in place of `output/`."""
    ascend = env.get("ASCEND_WORK_PATH")
    return env.get(OUTPUT) or (os.path.join(ascend, "pypto") if ascend else None)


class Journal:
    """Each line is the `ascii` of a tuple: what happened, the case, and for a claim the folders."""

    def __init__(self, work: str) -> None:
        self.test = os.environ.get(TEST)
        self.runner: str | None = None
        self._folder = os.path.join(work, f"{os.getpid()}-{os.urandom(4).hex()}")
        self._elsewhere: set[str] = set()
        self._claimed: set[str] = set()
        self._started = 0.0
        with suppress(OSError):
            os.makedirs(self._folder)
            self._started = os.stat(self._folder).st_ctime  # by the clock that will date the dumps
            if os.path.dirname(os.environ.get(OUTPUT, "")) == work:
                os.environ[OUTPUT] = self._folder
        self.note("claim")

    @property
    def case(self) -> str:
        return self.test or self.runner or _program()

    @property
    def outputs(self) -> set[str]:
        return {self._folder, *self._elsewhere}

    @contextmanager
    def running(self, test: str) -> Iterator[None]:
        outer = self.test
        self._switch(test)
        try:
            yield
        finally:
            self._switch(outer)

    def claim(self) -> None:
        """The folders that have appeared since the last claim."""
        with suppress(OSError):
            output = os.path.abspath(chosen_output(os.environ) or "output")
            if output != self._folder:  # the user's code has chosen another, which PyPTO may keep from now on
                self._elsewhere.add(output)
        if new := {*_folders_in(self._folder), *self.own_folders(self._elsewhere)} - self._claimed:
            self._claimed |= new
            self.note("claim", *sorted(new))

    def own_folders(self, outputs: set[str]) -> list[str]:
        """Those that this very process has made, and not an earlier one with its id."""
        own = []
        for folder in (folder for output in outputs for folder in _folders_in(output)):
            with suppress(OSError):
                is_named = str(os.getpid()) in os.path.basename(folder).split("_")[3:]
                if is_named and os.stat(folder).st_ctime >= self._started:
                    own.append(folder)
        return own

    def note(self, event: str, *details: str) -> None:
        with suppress(OSError):  # the user's tests go on whatever happens here
            line = ascii((event, self.case, *details))
            os.makedirs(self._folder, exist_ok=True)
            with open(self._folder + SUFFIX, "ab", buffering=0) as file:
                file.write(f"{line}\n".encode())

    def _switch(self, test: str | None) -> None:
        self.claim()
        self.test = test
        self.note("claim")  # what a crash leaves unclaimed goes to the case of the last line
        if test:
            os.environ[TEST] = test.replace("\0", "")
        else:
            os.environ.pop(TEST, None)


def _folders_in(output: str) -> list[str]:
    try:
        return [os.path.join(output, name) for name in os.listdir(output) if name.startswith("output_")]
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

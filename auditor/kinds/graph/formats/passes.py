"""What the names of pass files say: the pass, the phase, the function, and the order they were written in."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import msgspec

from auditor.core.kind import Tree
from auditor.io.files import File

_FILE_NAME = re.compile(
    r"(Before|After)_(\d{3})_([A-Za-z0-9]+)_(.+?)(_ROOT|_LEAF_program_id_\d+_\d+.*|_OoO_Memory_Trace)?\.json"
)
_PASS_FOLDER = re.compile(r"(?:(?:^|/)Strategy_\d+_[^/]*)?(?:^|/)Pass_\d+_[^/]*$")
# Each strategy counts its passes from 0, and the 0.2.0 wheel puts them all in one folder.
_STRATEGY_ORDER = {"LoopUnroll": -1, "DynAttrToStatic": 1, "LoopaxesProc": 1}


class Phase(NamedTuple):
    side: str
    pass_name: str

    def __str__(self) -> str:
        return f"{self.side.lower()} {self.pass_name}"


def before(pass_name: str) -> Phase:
    return Phase("Before", pass_name)


def after(pass_name: str) -> Phase:
    return Phase("After", pass_name)


class PassFile(msgspec.Struct, frozen=True):
    """Of two files of one function, the one with the lower `moment` was written first."""

    name: str
    phase: Phase
    function: str
    moment: tuple[int, int, bool]


@lru_cache(maxsize=4096)
def pass_file(path: str) -> PassFile | None:
    """None unless the path names a main graph: no rule reads ROOT and LEAF files or memory traces."""
    name = posixpath.basename(path).encode(errors="backslashreplace").decode()  # it goes into findings
    match = _FILE_NAME.fullmatch(name)
    if not match or match[5]:
        return None
    side, index, pass_name, function, _ = match.groups()
    moment = _STRATEGY_ORDER.get(pass_name, 0), int(index), side == "After"
    return PassFile(name, Phase(side, pass_name), function, moment)


class Step(NamedTuple):
    about: PassFile
    path: str
    file: File


def histories(tree: Tree) -> Iterator[list[Step]]:
    """For each function of each compilation, its files from first to last."""
    found: dict[tuple[str, str], list[Step]] = {}
    for folder, files in tree.items():
        compilation = _PASS_FOLDER.sub("", folder)
        for name, file in files.items():
            if about := pass_file(name):
                found.setdefault((compilation, about.function), []).append(
                    Step(about, posixpath.join(folder, name), file)
                )
    return (in_order(steps) for steps in found.values())


def in_order(steps: list[Step]) -> list[Step]:
    return sorted(steps, key=lambda step: (step.about.moment, step.path))

"""Finding runtime dumps by the names of files and folders."""

import posixpath
import re
from collections.abc import Iterator

from auditor.core.kind import Trace, Tree
from auditor.io.listing import OUTPUT_FOLDER
from auditor.kinds.runtime.formats.tables import COMPILE_TIME, DUMP_FOLDER, OVERVIEW, PROGRAM, RUN_TIME, TOPO

_DEBUG_FILES = {table.file for table in (*RUN_TIME, *COMPILE_TIME) if table is not TOPO} | {OVERVIEW}
_PASS_FOLDER = re.compile(r"(?:^|/)(?:computation_graph|Pass_\d+_[^/]*)$")


def is_dump_file(file_name: str) -> bool:
    return file_name.lower() in _DEBUG_FILES or file_name.lower() in (TOPO.file, PROGRAM)


def is_part_of_dump(folder_name: str) -> bool:
    return folder_name.lower() == DUMP_FOLDER or bool(_PASS_FOLDER.match(folder_name))


def dumps_in(tree: Tree, kind: str) -> Iterator[Trace]:
    """An `output_*` folder that has a program and no dump of any kind counts too, so that it gets a row."""
    traces: dict[str, Trace] = {}
    programs = {}
    for folder, listed in tree.items():
        files = {name.lower(): file for name, file in listed.items()}
        parent, base = posixpath.split(folder)
        if base.lower() == DUMP_FOLDER:
            own = {name: file for name, file in files.items() if name in _DEBUG_FILES}
            traces.setdefault(parent, Trace(kind, parent, {})).files.update(own)
        elif TOPO.file in files:
            traces.setdefault(folder, Trace(kind, folder, {})).files[TOPO.file] = files[TOPO.file]
        if PROGRAM in files:
            programs[folder] = files[PROGRAM]
    bare = {folder for folder in programs.keys() - traces.keys() if _is_output(folder)}
    for folder in sorted(bare - _holding_dumps(tree)) if bare else ():
        traces[folder] = Trace(kind, folder, {})
    for path, trace in traces.items():
        trace.extras = {PROGRAM: programs[path]} if path in programs else {}
        yield trace


def _is_output(folder: str) -> bool:
    """The top of a tree has no name here. It was named as a source, so it is meant."""
    return not folder or posixpath.basename(folder).startswith("output_")


def _holding_dumps(tree: Tree) -> set[str]:
    """The folders with a pass folder, or with any file that a scan wants other than a program.

    What lies deeper counts only for the top and for a folder that PyPTO named, since others may be listed in parts.
    """
    holding: set[str] = set()
    for folder, files in tree.items():
        if _PASS_FOLDER.search(folder) or any(name.lower() != PROGRAM for name in files):
            names = folder.split("/")
            own = next((depth for depth, name in enumerate(names) if is_part_of_dump(name)), len(names))
            whole = (depth + 1 for depth, name in enumerate(names) if OUTPUT_FOLDER.match(name))
            holding.update("/".join(names[:depth]) for depth in (0, own, *whole))
    return holding

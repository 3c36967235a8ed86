"""Finding runtime dumps by the names of files and folders."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from auditor.core.kind import Trace, Tree
from auditor.core.records import DUMP_RECORD, ONLY_COMPILED, RUN_RECORD
from auditor.io.compression import as_stored
from auditor.io.files import File, StoredFile
from auditor.kinds.program_file import PROGRAM
from auditor.kinds.runtime.formats.tables import (
    COMPILE_TIME,
    DUMP_FOLDER,
    OVERVIEW,
    RUN_TIME,
    SLOT_NAMES,
    TOPO,
)
from auditor.sources.names import OUTPUT_FOLDER

_DEBUG_FILES = {table.file for table in (*RUN_TIME, *COMPILE_TIME) if table is not TOPO} | {OVERVIEW}
# Other programs write files of these names too, so one by itself is no sign of a dump.
_NAMESAKES = {SLOT_NAMES.file}, {OVERVIEW}
_PASS_FOLDER = re.compile(r"(?:^|/)(?:computation_graph|Pass_\d+_[^/]*)$")
_ASTRAY = (
    f"these tables are read only in a folder named {DUMP_FOLDER}/: put them in one, beside their {TOPO.file}, "
    "and scan the folder above it, or leave them out with --exclude"
)


def is_dump_file(file_name: str) -> bool:
    return file_name.lower() in _DEBUG_FILES or file_name.lower() in (TOPO.file, PROGRAM, ONLY_COMPILED)


def is_part_of_dump(folder_name: str) -> bool:
    return folder_name.lower() == DUMP_FOLDER or bool(_PASS_FOLDER.match(folder_name))


def dumps_in(tree: Tree, kind: str) -> Iterator[Trace]:
    """Tables astray count too, and so does an `output_*` folder with a program and no dump, so that they get a row."""
    traces: dict[str, Trace] = {}
    programs, astray = {}, {}
    for folder, listed in tree.items():
        files = {name.lower(): file for name, file in listed.items()}
        parent, base = posixpath.split(folder)
        if base.lower() == DUMP_FOLDER:
            traces.setdefault(parent, Trace(kind, parent, {})).files.update(_debug_files(files))
        elif TOPO.file in files:
            traces.setdefault(folder, Trace(kind, folder, {})).files[TOPO.file] = files[TOPO.file]
        elif (own := _DEBUG_FILES.intersection(files)) and own not in _NAMESAKES:
            astray[folder] = _debug_files(files)
        if PROGRAM in files:
            programs[folder] = files[PROGRAM]
    for folder in _unaccounted(astray, traces) if astray else ():
        traces[folder] = Trace(kind, folder, astray[folder], misplaced=_ASTRAY)
    bare = {folder for folder in programs.keys() - traces.keys() if _is_output(folder, programs[folder])}
    for folder in sorted(bare - _holding_dumps(tree)) if bare else ():
        traces[folder] = Trace(kind, folder, {})
    for path, trace in traces.items():
        if ONLY_COMPILED in tree.get(path, ()) and TOPO.file not in trace.files:
            continue
        trace.extras = {PROGRAM: programs[path]} if path in programs else {}
        yield trace


def _debug_files(files: Mapping[str, File]) -> dict[str, File]:
    return {name: file for name, file in files.items() if name in _DEBUG_FILES}


def _unaccounted(astray: Mapping[str, Mapping[str, File]], traces: Mapping[str, Trace]) -> list[str]:
    """The folders for which no trace speaks: as their own, as one that links to their files, or as their parent.

    A parent counts only if it is sure to be listed with them, so that no row depends on how a listing is shared out.
    """
    read = {id(as_stored(file)) for trace in traces.values() for file in trace.files.values()}
    whole = {path for path in traces if not path or OUTPUT_FOLDER.match(posixpath.basename(path))}
    return [
        folder
        for folder, files in astray.items()
        if folder not in traces and posixpath.dirname(folder) not in whole
        if not read.issuperset(id(as_stored(file)) for file in files.values())
    ]


def _is_output(folder: str, program: File) -> bool:
    """The top of a tree has its name in the program's path. That of an archive has none, and may be one of PyPTO's."""
    if not folder and isinstance(stored := as_stored(program), StoredFile):
        folder = posixpath.dirname(stored.path)
    return not folder or posixpath.basename(folder).startswith("output_")


def _holding_dumps(tree: Tree) -> set[str]:
    """The folders with a pass folder, or with any file that a scan wants other than a program or a record.

    What lies deeper counts only for the top and for a folder that PyPTO named, since others may be listed in parts.
    """
    holding: set[str] = set()
    for folder, files in tree.items():
        if _PASS_FOLDER.search(folder) or any(name.lower() not in (PROGRAM, DUMP_RECORD, RUN_RECORD) for name in files):
            names = folder.split("/")
            own = next((depth for depth, name in enumerate(names) if is_part_of_dump(name)), len(names))
            whole = (depth + 1 for depth, name in enumerate(names) if OUTPUT_FOLDER.match(name))
            holding.update("/".join(names[:depth]) for depth in (0, own, *whole))
    return holding

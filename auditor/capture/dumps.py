"""From a command to a folder with its dumps, sorted by case."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from auditor.capture.command import run_command
from auditor.capture.hook.journal import OUTPUT, START, TEST, WORK, chosen_output
from auditor.capture.journals import Record, read_journals
from auditor.core.case_folders import case_folder
from auditor.core.wording import few, log, printable
from auditor.errors import AuditorError

# The name of a capture's folder, in local time like PyPTO's own.
STAMP = "%Y%m%d_%H%M%S_%f"
_TASK_GRAPH = ("dyn_topo.txt", "dep_verify_dump")
_STARTUP = Path(__file__).parent / "startup"


@dataclass(frozen=True)
class Capture:
    """`folder` is None if nothing was written. `dumped` has the cases with a task graph, and `gaps` what was lost."""

    code: int
    folder: Path | None
    record: Record
    dumped: set[str]
    gaps: list[str]


def capture(command: Sequence[str], env: Mapping[str, str], stdout: int | None) -> Capture:
    if not command:
        raise AuditorError("give the command to run, as in `auditor run -- pytest tests/`")
    chosen = chosen_output(env)
    folder = Path(chosen or "output", datetime.now().strftime(STAMP))
    try:
        os.makedirs(chosen or os.curdir, exist_ok=True)
        # Not in output/, which a command may well clear first.
        work = Path(tempfile.mkdtemp(prefix=".auditor-run-", dir=chosen or os.curdir)).resolve()
    except OSError as error:
        raise AuditorError(f"cannot keep dumps in {chosen or os.getcwd()}: {error.strerror}; set {OUTPUT}") from error
    try:
        ending = run_command(command, _environment(env, work), stdout)
    except AuditorError:
        work.rmdir()
        raise
    record = read_journals(work, os.path.basename(command[0]))
    dumped = {case for dump, case in record.cases.items() if any((dump / name).exists() for name in _TASK_GRAPH)}
    gaps = list(_gaps(record, dumped))
    try:
        _sort_by_case(record, work, folder)
    except OSError as error:
        raise AuditorError(f"cannot move the dumps from {work} to {folder}: {error}") from error
    shutil.rmtree(work, ignore_errors=True)
    if ending.was_stopped:
        if dumped:
            log(f"The dumps so far are in {printable(folder)}, and were not audited.")
        raise KeyboardInterrupt
    return Capture(ending.code, folder if any(folder.iterdir()) else None, record, dumped, gaps)


def _environment(env: Mapping[str, str], work: Path) -> dict[str, str]:
    return {name: value for name, value in env.items() if name != TEST} | {
        "PYTHONPATH": os.pathsep.join(filter(None, (str(_STARTUP), env.get("PYTHONPATH")))),
        OUTPUT: str(work / "command"),
        WORK: str(work),
        START: os.getcwd(),
    }


def _gaps(record: Record, dumped: set[str]) -> Iterator[str]:
    yield from (f"PyPTO refused runtime_debug_mode=3 ({refusal})" for refusal in sorted(record.refusals))
    if cases := sorted(record.with_other_mode - dumped):
        yield f"{few(cases, 3)} asked for a runtime_debug_mode that dumps nothing"
    if cases := sorted({case for dump, case in record.cases.items() if not dump.exists()}):
        yield f"the command deleted dumps of {few(cases, 3)}"


def _sort_by_case(record: Record, work: Path, folder: Path) -> None:
    folder.mkdir(parents=True)  # also with nothing to put there, so that --latest takes no older run for this one
    for dump, case in record.cases.items():
        if not dump.is_dir() or not any(dump.iterdir()):  # each compilation leaves an empty one too
            continue
        target = folder / case_folder(case) / dump.name
        while target.exists():  # two containers can share a host name and a process id
            target = target.with_name(f"{target.name}_")
        target.parent.mkdir(exist_ok=True)
        # What the user's code sent to a folder of its own stays there too.
        (shutil.move if dump.is_relative_to(work) else shutil.copytree)(dump, target)

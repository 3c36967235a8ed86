"""From a command to a folder with its dumps and its record."""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from auditor.capture.command import Ending, run_command
from auditor.capture.commits import Commit, current_commit
from auditor.capture.folders import sort_dumps
from auditor.capture.gaps import run_gaps
from auditor.capture.hook.journal import JOURNALS, NO_DEVICE, OUTPUT, START, TEST, WORK, chosen_output
from auditor.capture.journals import Notes, read_journals
from auditor.core.records import RUN_RECORD, Run, RunRecord, record_bytes
from auditor.core.wording import log, printable
from auditor.errors import AuditorError

# The name of a capture's folder, in local time like PyPTO's own.
STAMP = "%Y%m%d_%H%M%S_%f"
_STARTUP = Path(__file__).parent / "startup"
# Those of a run or a test that has started this one.
_NOT_INHERITED = {TEST, NO_DEVICE, "PYTEST_CURRENT_TEST"}


@dataclass(frozen=True)
class Capture:
    """`code` is the command's exit code."""

    code: int
    folder: Path
    record: RunRecord
    has_python: bool
    has_pypto: bool


def capture(
    command: Sequence[str], env: Mapping[str, str], stdout: int | None, labels: Mapping[str, str], no_device: bool
) -> Capture:
    if not command:
        raise AuditorError("give the command to run, as in `auditor run -- pytest tests/`")
    if not shutil.which(command[0], path=env.get("PATH")):
        reason = "it is not a program" if os.path.exists(command[0]) else "there is no such command"
        raise AuditorError(f"cannot run {command[0]}: {reason}")
    chosen, started, commit = chosen_output(env), datetime.now(UTC), current_commit()
    output = Path(chosen or "output")
    folder = output / started.astimezone().strftime(STAMP)
    run = Run(id=f"{started:%Y%m%dT%H%M%SZ}-{os.urandom(4).hex()}", started=started, no_device=no_device)
    run = replace(run, labels=dict(labels))
    try:
        work = _work_folder(chosen or os.curdir)  # not in output/, which a command may well clear first
        unfinished = f"`auditor run` has not finished, or was killed; its dumps so far are in {work.name}"
        _write(RunRecord(run=_with_build(run, commit), gaps=[unfinished]), folder)
    except OSError as error:
        raise AuditorError(f"cannot keep dumps in {chosen or os.getcwd()}: {error.strerror}; set {OUTPUT}") from error

    notes, ending = _follow(command, env, stdout, no_device, work, {output, Path("output")})
    if versions := sorted(filter(None, notes.versions)):
        run = replace(run, labels={"pypto": ",".join(versions)} | run.labels)
    after = current_commit()
    run = _with_build(run, commit if commit and after and after.hash == commit.hash else None)
    try:
        gaps = list(run_gaps(notes, ending, no_device))
        folder.mkdir(parents=True, exist_ok=True)
        tests = sort_dumps(notes, run, work, folder)
        record = RunRecord(run=run, finished=datetime.now(UTC), tests=tests, gaps=gaps)
        _write(record, folder)
    except OSError as error:
        raise AuditorError(f"cannot move the dumps from {work} to {folder}: {error}") from error
    shutil.rmtree(work, ignore_errors=True)
    if ending.was_stopped:
        if any(test.dumps for test in tests):
            log(f"The dumps so far are in {printable(folder)}, and were not audited.")
        raise KeyboardInterrupt
    return Capture(ending.code, folder, record, bool(notes.processes), bool(notes.versions))


def _work_folder(parent: str) -> Path:
    os.makedirs(parent, exist_ok=True)
    work = Path(tempfile.mkdtemp(prefix=".auditor-run-", dir=parent)).resolve()
    (work / ".gitignore").write_text("*\n")  # `git clean` spares it, and `git add` leaves it out
    return work


def _follow(
    command: Sequence[str], env: Mapping[str, str], stdout: int | None, no_device: bool, work: Path, outputs: set[Path]
) -> tuple[Notes, Ending]:
    """A step that drops the whole environment dumps into one of `outputs`."""

    def strays() -> set[Path]:
        return {dump.absolute() for output in outputs for dump in output.glob("output_*")}

    program, earlier = os.path.basename(command[0]), strays()
    # The journals lie apart from the dumps, so that they can tell what a command has deleted.
    with tempfile.TemporaryDirectory(prefix="auditor-run-", ignore_cleanup_errors=True) as name:
        journals = Path(name).resolve()
        (witness := journals / "started").touch()
        ending = run_command(command, _environment(env, work, journals, no_device), stdout, journals)
        notes = read_journals(journals, work, program)
        if not witness.exists():
            notes.gaps.add(
                f"the command deleted the auditor's notes in {journals.parent}; set TMPDIR to another folder"
            )
    for dump in strays() - earlier:
        notes.cases.setdefault(dump, program)
    return notes, ending


def _environment(env: Mapping[str, str], work: Path, journals: Path, no_device: bool) -> dict[str, str]:
    paths = [str(_STARTUP), str(_STARTUP / "no_device") if no_device else None, env.get("PYTHONPATH")]
    changed = {name: value for name, value in env.items() if name not in _NOT_INHERITED} | {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        OUTPUT: str(work / "command"),
        WORK: str(work),
        JOURNALS: str(journals),
        START: os.getcwd(),
    }
    if no_device:
        changed.pop("ASCEND_HOME_PATH", None)  # with it, PyPTO looks for a device
        changed |= {NO_DEVICE: "1", "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    return changed


def _with_build(run: Run, commit: Commit | None) -> Run:
    """A `commit` that the user has stated stands."""
    known = commit.hash if commit and not commit.is_changed else None
    label = run.labels.get("commit") or known or f"{commit.hash[:12] if commit else 'none'}+{run.id}"
    time = commit.time if commit and known and known.startswith(label) else None
    return replace(run, labels=run.labels | {"commit": label}, commit_time=time)


def _write(record: RunRecord, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / RUN_RECORD).write_bytes(record_bytes(record))

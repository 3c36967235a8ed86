"""Everything that keeps a capture from being whole, each as a sentence."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from auditor.capture.command import Ending
from auditor.capture.journals import Launch, Notes
from auditor.core.wording import few

_SIGNALLED = 128
_FAILED = "{} failed with no device, and so was not fully run"
_ADVICE = "add to PYTHONPATH, do not replace it, and start Python without -I, -E or -S"


def has_task_graph(dump: Path) -> bool:
    return (dump / "dyn_topo.txt").exists()


def dump_gaps(notes: Notes, dump: Path, launches: Iterable[Launch]) -> list[str]:
    """Why one dump may look whole and not be."""
    modes = sorted({launch.other_mode for launch in launches if launch.other_mode is not None})
    gaps = [f"it was launched with runtime_debug_mode={mode}, and only 3 dumps every task" for mode in modes]
    if notes.cases[dump] in notes.uncomputed and not has_task_graph(dump):
        gaps.append("it was not simulated, since its loops or offsets may read a kernel's results")
    if not notes.is_hooked(dump):
        gaps.append("it comes from a process that `auditor run` did not reach")
    return [*gaps, *sorted(notes.gaps)]


def run_gaps(notes: Notes, ending: Ending, no_device: bool) -> Iterator[str]:
    yield from sorted(notes.gaps)
    cases: dict[str, set[str]] = defaultdict(set)
    for sentence, case in _losses(notes, no_device):
        cases[sentence].add(case)
    yield from (sentence.format(few(sorted(names), 3)) for sentence, names in cases.items())
    if ending.unseen.has_escaped:
        yield f"a step of the command loaded PyPTO out of the auditor's reach; {_ADVICE}"
    if ending.unseen.is_left_running:
        yield "the command left a process with PyPTO running; wait for it"
    if ending.was_stopped or ending.code > _SIGNALLED:
        yield "the command was stopped before its end"
    elif ending.code and no_device and "failed" not in notes.outcomes.values() and not notes.failing:
        yield f"the command failed with exit code {ending.code}, so it was not fully run"


def _losses(notes: Notes, no_device: bool) -> Iterator[tuple[str, str]]:
    """Each a sentence with a place for cases, and one of those."""
    for dump, case in notes.cases.items():
        if not dump.exists():
            yield "the command deleted dumps of {}", case
        elif not notes.is_hooked(dump) and any(dump.iterdir()):
            step = "a step of {} ran PyPTO out of the auditor's reach, or named its folder in an unknown way"
            yield f"{step}; {_ADVICE}", case
    for launch in notes.launches:
        folder = launch.folder
        if launch.other_mode is not None:
            yield "{} asked for a runtime_debug_mode that does not dump every task", launch.case
        elif launch.case in notes.uncomputed:
            names = few(sorted(notes.uncomputed[launch.case]), 3)
            yield (
                f"a launch of {{}} was not simulated: its loops or offsets read {names}, which may come from a "
                "kernel's results; run it on a device, or in a test that makes those values on the host",
                launch.case,
            )
        elif not launch.is_repeat and (not folder or (folder.exists() and not has_task_graph(folder))):
            yield "{} launched a kernel, and PyPTO wrote no task graph", launch.case
    for case in notes.cut_short:
        yield "the process of {} ended during a launch", case
    for case, outcome in notes.outcomes.items():
        if outcome == "unfinished":
            yield "{} did not finish", case
        elif outcome in ("failed", "xfailed") and no_device:
            yield _FAILED, case
    if no_device:
        yield from ((_FAILED, case) for case in notes.failing)

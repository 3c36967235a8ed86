"""What the command's processes have noted, put together."""

import ast
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from auditor.capture.hook.journal import SUFFIX, is_made_by
from auditor.core.records import SharedArgument, TestOutcome

# Of a test's phases and retries, the worst decides.
_WORST_FIRST: tuple[TestOutcome, ...] = ("failed", "unfinished", "xfailed", "skipped", "passed")


@dataclass(frozen=True)
class Launch:
    """The first launch into a folder.

    `folder` is None if PyPTO made none. `compiled_in` has the kernel's program. `is_repeat` means that the same plan
    has been dumped before, and `other_mode` is a debug mode that was asked for in place of the one that dumps.
    """

    case: str
    folder: Path | None
    compiled_in: Path | None
    shared: list[SharedArgument]
    is_repeat: bool
    other_mode: int | None


@dataclass
class Notes:
    """`cases` has the case of each `output_*` folder. `cut_short` has those whose process ended during a launch.

    `failing` has the cases with a process that ended in an error. `uncomputed` has those with a launch that was not
    simulated, each with the arguments that lacked their values.
    """

    cases: dict[Path, str] = field(default_factory=dict)
    launches: list[Launch] = field(default_factory=list)
    outcomes: dict[str, TestOutcome] = field(default_factory=dict)
    cut_short: set[str] = field(default_factory=set)
    raised: set[str] = field(default_factory=set)
    failing: set[str] = field(default_factory=set)
    uncomputed: dict[str, set[str]] = field(default_factory=dict)
    gaps: set[str] = field(default_factory=set)
    processes: set[int] = field(default_factory=set)
    versions: set[str | None] = field(default_factory=set)

    def is_hooked(self, folder: Path) -> bool:
        """Whether a process with the hook made it."""
        numbers = {int(part) for part in folder.name.split("_") if part.isdecimal()}
        return any(is_made_by(folder.name, process) for process in numbers & self.processes)

    def add_outcome(self, case: str, outcome: TestOutcome) -> None:
        self.outcomes[case] = min(outcome, self.outcomes.get(case, outcome), key=_WORST_FIRST.index)


def read_journals(journals: Path, work: Path, program: str) -> Notes:
    """What no journal claims belongs to the last case of its process, or else to `program`."""
    notes = Notes()
    last_cases = {journal.stem: _read(journal, notes) for journal in sorted(journals.glob(f"*{SUFFIX}"))}
    for folder in work.glob("*/output_*"):
        notes.cases.setdefault(folder, last_cases.get(folder.parent.name) or program)
    return notes


def _read(journal: Path, notes: Notes) -> str | None:
    """Returns the case of the last line."""
    case, running = None, Counter[str]()
    launching: dict[int, tuple[str, int | None]] = {}
    for line in journal.read_text().split("\n")[:-1]:  # a last line without its end was cut short
        event, case, process, *details = ast.literal_eval(line)
        case = case.encode(errors="backslashreplace").decode()
        notes.processes.add(process)
        match event, *details:
            case "claim", *folders:
                for folder in folders:
                    notes.cases.setdefault(Path(folder), case)  # a parent claims again what its fork did
            case ["test"]:
                running[case] += 1
            case "outcome", outcome if outcome in _WORST_FIRST:
                running[case] = max(0, running[case] - 1)
                notes.add_outcome(case, outcome)
            case "launching", other_mode:
                launching[process] = case, other_mode
            case "launch", *facts:
                notes.launches.append(_launch(*launching.pop(process, (case, None)), *facts))
            case ["raised"]:
                launching.pop(process, None)
                notes.raised.add(case)
            case ["failure"]:
                notes.failing.add(case)
            case "uncomputed", names:
                notes.uncomputed.setdefault(case, set()).update(names)
            case "gap", gap:
                notes.gaps.add(gap.encode(errors="backslashreplace").decode())
            case "pypto", version:
                notes.versions.add(version)
    for test in +running:
        notes.add_outcome(test, "unfinished")
    notes.cut_short.update(name for name, _ in launching.values())
    return case


def _launch(case: str, other_mode: int | None, folder: Any, source: Any, shared: Any, is_repeat: bool) -> Launch:
    arguments = [SharedArgument(**dict(zip(SharedArgument.__struct_fields__, one, strict=True))) for one in shared]
    return Launch(case, folder and Path(folder), source and Path(source), arguments, is_repeat, other_mode)

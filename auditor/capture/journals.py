"""What the command's processes have recorded, put together."""

import ast
from dataclasses import dataclass, field
from pathlib import Path

from auditor.capture.hook.journal import SUFFIX


@dataclass
class Record:
    """`cases` has the case of each `output_*` folder, and `refusals` what PyPTO said instead of dumping."""

    cases: dict[Path, str] = field(default_factory=dict)
    tests: set[str] = field(default_factory=set)
    with_other_mode: set[str] = field(default_factory=set)
    refusals: set[str] = field(default_factory=set)
    has_python: bool = False
    has_pypto: bool = False


def read_journals(work: Path, program: str) -> Record:
    """What was dumped by no Python of ours belongs to `program`."""
    record, last_cases, skipped = Record(), {}, set()
    for journal in sorted(work.glob(f"*{SUFFIX}")):
        record.has_python = True
        for line in journal.read_text().split("\n")[:-1]:  # a last line without its end was cut short
            event, case, *details = ast.literal_eval(line)
            last_cases[journal.stem] = case
            match event:
                case "claim":
                    for folder in details:
                        record.cases.setdefault(Path(folder), case)  # a parent claims again what its fork did
                case "test":
                    record.tests.add(case)
                case "skipped":
                    skipped.add(case)
                case "other mode":
                    record.with_other_mode.add(case)
                case "refused":
                    record.refusals.update(details)
                case "dumping":
                    record.has_pypto = True
    for folder in work.glob("*/output_*"):
        record.cases.setdefault(folder, last_cases.get(folder.parent.name, program))
    record.tests -= skipped
    return record

"""The audit of some programs, whose units share one batch."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from auditor.core.findings import Outcome
from auditor.core.kind import Trace
from auditor.core.rule import Gap
from auditor.core.runner import Runner, bugs_as_gaps
from auditor.core.wording import count
from auditor.io.jsonfile import CutFileError
from auditor.kinds.program.evidence.findings import Findings
from auditor.kinds.program.model.forms import NotUnderstoodError
from auditor.kinds.program.model.rows import Rows
from auditor.kinds.program.model.units import Program
from auditor.kinds.program.rule import Code, ProgramRule, Suspect, UnitGap
from auditor.kinds.program_file import PROGRAM
from auditor.kinds.program_file.reader import read_program
from auditor.kinds.program_file.schema import Document

_HANGS = Gap("flag-deadlock keeps the later rules from running on a task", stopped_by="flag-deadlock")


def audit_programs(traces: Sequence[Trace], enabled: Sequence[ProgramRule]) -> list[Outcome]:
    rows = Rows()
    read = [_read(trace, rows, enabled) for trace in traces]
    runners = {program: runner for program, runner, _ in read}
    code = Code(rows)
    findings = Findings(code)
    for rule in enabled:
        with bugs_as_gaps(rule, partial(_tell_all, list(runners.values()), rule)):
            for program, detection in findings.of(_without_gaps(rule, code, runners)):
                runners[program].take(rule, [detection])
            for unit in np.flatnonzero(code.hangs).tolist() if rule.needs_order else ():
                runners[code.units[unit].program].take(rule, [_HANGS])
    return [
        runner.outcome(program.document.kernel, tasks=units, shapes=_shapes(program.document))
        for program, runner, units in read
    ]


def _without_gaps(rule: ProgramRule, code: Code, runners: Mapping[Program, Runner]) -> Iterator[Suspect]:
    """What the rule finds. Its gaps go straight to the runners."""
    for found in rule.check(code):
        if isinstance(found, UnitGap):
            runners[code.units[found.unit].program].take(rule, [found.gap])
        else:
            yield found


def _read(trace: Trace, rows: Rows, enabled: Sequence[ProgramRule]) -> tuple[Program, Runner, int]:
    """Adds the units that are understood to the rows. Returns their number too."""
    before = len(rows.units)
    try:
        program = Program(read_program(trace.files[PROGRAM]))
        reasons = _add_units(program, rows)
    except CutFileError as error:
        program, reasons = Program(Document([])), [f"{error}; copy it again"]
    runner = Runner(enabled, reasons)
    for rule in enabled if reasons else ():
        runner.damaged(rule, reasons[0])
    return program, runner, len(rows.units) - before


def _add_units(program: Program, rows: Rows) -> list[str]:
    """Returns why some of the program is left unchecked."""
    if not program.leaves and not program.is_empty:
        return [f"{PROGRAM} has no code for a core: its compilation failed, or compile_stage ended it early"]
    reasons = []
    if absent := program.absent_leaves:
        reasons.append(f"{PROGRAM} lacks {count(len(absent), 'function')} that it calls, such as {absent[0][:20]}")
    skipped = []
    for unit in program.units():
        try:
            rows.add(unit)
        except NotUnderstoodError as error:
            skipped.append(f"{unit.name} {error}")
    if skipped:
        others = f" (so are {len(skipped) - 1:,} more)" * (len(skipped) > 1)
        reasons.append(f"a task's code is unchecked{others}: {skipped[0]}; --ignore program leaves programs out")
    return reasons


def _tell_all(runners: Sequence[Runner], rule: ProgramRule, gap: Gap) -> None:
    """A scan halves a batch that raises, until the program on which the rule fails stands alone."""
    if len(runners) > 1:
        raise RuntimeError(gap.reason)
    runners[0].take(rule, [gap])


def _shapes(document: Document) -> str | None:
    """A digest of the shapes and types of the kernel's arguments."""
    if not (entry := document.entry):
        return None
    arguments = sorted((raw.rawshape or (), raw.datatype) for raw in entry.raw_tensors)
    return hashlib.sha256(repr(arguments).encode()).hexdigest()[:16]

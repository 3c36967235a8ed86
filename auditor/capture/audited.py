"""The audit of what a command dumped."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from auditor.capture.dumps import Capture
from auditor.errors import AuditorError
from auditor.triage.results import Results
from auditor.triage.verdicts import exit_code


@dataclass(frozen=True)
class AuditedCommand:
    """`results` is None if there was no dump or the audit failed, and then `failure` says why."""

    command_exit_code: int
    dumps: Path | None
    results: Results | None
    failure: str | None
    tests: list[str]
    tests_without_dump: list[str]
    gaps: list[str]

    @property
    def exit_code(self) -> int:
        if self.command_exit_code or not self.results:
            return self.command_exit_code or 2
        return self.results.exit_code or exit_code(has_failed=False, is_unchecked=bool(self.gaps))


def audit_capture(captured: Capture, audit: Callable[[Path], Results]) -> AuditedCommand:
    results, failure = None, None
    try:
        results = audit(captured.folder) if captured.folder else None
    except AuditorError as error:  # the command's own exit code must still be told
        failure = str(error)
    gaps = captured.gaps
    if not captured.dumped:  # a compiler's graphs alone do not make a pass
        gaps = [f"the command dumped no task graph: {_why_no_dump(captured)}"]
        failure = None if results else "; ".join(filter(None, (*gaps, failure)))
    tests = sorted(captured.record.tests)
    silent = [test for test in tests if test not in captured.dumped]
    return AuditedCommand(captured.code, captured.folder, results, failure, tests, silent, gaps)


def _why_no_dump(captured: Capture) -> str:
    if captured.gaps:
        return captured.gaps[0]
    if not captured.record.has_python:
        return "it started no Python of 3.9 or later that heeds our PYTHONPATH; add to that variable, do not replace it"
    if not captured.record.has_pypto:
        return "it did not import pypto"
    return "it ran no kernel, or its PyPTO is older than 9.1.0-beta.2"

"""The audit of what a command dumped."""

from collections.abc import Callable
from dataclasses import dataclass
from glob import glob
from pathlib import Path

from auditor.capture.dumps import Capture
from auditor.errors import AuditorError
from auditor.triage.results import Results

_DEVICES = "/dev/davinci[0-9]*"


@dataclass(frozen=True)
class AuditedCommand:
    """`results` is None if there was no dump or the audit failed, and then `failure` says why."""

    command_exit_code: int
    dumps: Path | None
    results: Results | None
    failure: str | None
    tests: list[str]
    tests_without_dump: list[str]
    tests_skipped: list[str]
    gaps: list[str]
    no_device: bool = False

    @property
    def exit_code(self) -> int:
        """With no device, a command may fail for want of one. That is a gap, and no verdict on the code."""
        if self.command_exit_code and not self.no_device:
            return self.command_exit_code
        if not self.results:
            return 3 if self.gaps else 2
        return self.results.exit_code  # the record gives its gaps a row

    @property
    def lacks_device(self) -> bool:
        """Whether it went wrong on a machine with no Ascend chip, and `no_device` may help."""
        went_wrong = self.command_exit_code or self.gaps or not self.results
        return bool(went_wrong) and not self.no_device and not glob(_DEVICES)


def audit_capture(captured: Capture, audit: Callable[[Path], Results]) -> AuditedCommand:
    record = captured.record
    folder = captured.folder if any(captured.folder.glob("*/*")) else None
    results, failure = None, None
    try:
        results = audit(folder) if folder else None
    except AuditorError as error:  # the command's own exit code must still be told
        failure = str(error)
    if not folder:
        failure = f"the command dumped no task graph: {_why_no_dump(captured)}"
    tests = [test for test in record.tests if test.outcome not in (None, "skipped")]
    names, silent = [test.case for test in tests], [test.case for test in tests if not test.dumps]
    skipped = [test.case for test in record.tests if test.outcome == "skipped"]
    return AuditedCommand(
        captured.code, folder, results, failure, names, silent, skipped, record.gaps, record.run.no_device
    )


def _why_no_dump(captured: Capture) -> str:
    if captured.record.gaps:
        return "; ".join(captured.record.gaps)
    if not captured.has_python:
        return "it started no Python of 3.9 or later that heeds our PYTHONPATH; add to that variable, do not replace it"
    if not captured.has_pypto:
        return "it did not import pypto"
    return "it compiled no kernel"

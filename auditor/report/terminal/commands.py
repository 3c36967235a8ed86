"""What `auditor run` adds to the lines of an audit."""

from collections.abc import Iterator
from typing import Any

from auditor.capture.audited import AuditedCommand
from auditor.core.wording import count, more_lines, printable


def command_document(ran: AuditedCommand, audit: Any) -> dict[str, Any]:
    """`audit` is what `check` or `scan` would print."""
    return audit | {
        "exit_code": ran.exit_code,
        "command_exit_code": ran.command_exit_code,
        "dumps": ran.dumps and str(ran.dumps),
        "failure": ran.failure,
        "tests": len(ran.tests),
        "tests_without_dump": ran.tests_without_dump,
        "tests_skipped": ran.tests_skipped,
        "gaps": ran.gaps,
        "no_device": ran.no_device,
    }


def command_lines(ran: AuditedCommand, top: int | None) -> Iterator[str]:
    if ran.tests:
        silent = ran.tests_without_dump
        yield f"{count(len(ran.tests), 'test')} ran, and {len(silent):,} dumped nothing{':' if silent else '.'}"
        yield from (f"  {printable(test)}" for test in silent[:top])
        yield from (f"  {line}" for line in more_lines(len(silent[top:]) if top else 0))
    if ran.tests_skipped:
        yield f"Skipped, and so not audited: {count(len(ran.tests_skipped), 'test')}."
    if ran.no_device:
        yield "No device was used, so no number was checked: the comparisons of torch and NumPy passed unseen."
    if ran.dumps:
        yield f"The dumps are in {printable(ran.dumps)}"
    if ran.command_exit_code:
        yield f"The command failed with exit code {ran.command_exit_code}."
    if ran.lacks_device:
        yield "This machine has no Ascend device. `auditor run --no-device` sends the kernels to PyPTO's simulator."

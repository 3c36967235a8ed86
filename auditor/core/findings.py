"""What an audit says about one trace, whatever its kind."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from auditor.errors import UnreadableError

Severity = Literal["error", "warning", "advice"]
Verdict = Literal["clean", "violations", "incomplete", "unreadable"]

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "advice")
VERDICTS: tuple[Verdict, ...] = ("clean", "violations", "incomplete", "unreadable")

# Raise this whenever an existing fault would get another fingerprint.
FINGERPRINT_VERSION = 1


@dataclass(slots=True, kw_only=True)
class Finding:
    """A fault site in one sequence, with one witness.

    `site` says which fault this is, in terms that outlast a run: no addresses, hashes or loop indices.
    """

    rule: str
    severity: Severity
    site: tuple[str | int | None, ...]
    message: str
    tasks: list[int]
    occurrences: int = 1
    launch: int | None = None
    seq: int | None = None
    slot: int | None = None
    cells: list[int] | None = None
    tensor: str | None = None
    function: str | None = None
    source: str | None = None
    evidence: dict[str, Any] = field(default_factory=dict)

    def fingerprint(self, kernel: str | None) -> str:
        identity = json.dumps([FINGERPRINT_VERSION, kernel, self.rule, self.severity, *self.site])
        return hashlib.sha256(identity.encode()).hexdigest()[:16]


@dataclass(slots=True, kw_only=True)
class Outcome:
    """`gaps` says what could not be checked, and `failure` why the trace could not be read."""

    kernel: str | None = None
    findings: list[Finding] = field(default_factory=list)
    rules_run: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    failure: UnreadableError | None = None
    tasks: int = 0
    sequences: int = 0


def merge_repeats(findings: Iterable[Finding]) -> list[Finding]:
    """One finding per site and sequence, which keeps the first witness and counts the rest."""
    merged: dict[tuple[object, ...], Finding] = {}
    for finding in findings:
        key = finding.launch, finding.seq, finding.rule, finding.severity, finding.site
        first = merged.setdefault(key, finding)
        if first is not finding:
            first.occurrences += finding.occurrences
            if finding.cells:
                first.cells = sorted({*(first.cells or ()), *finding.cells})
    return list(merged.values())

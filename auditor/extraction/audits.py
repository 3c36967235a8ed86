"""Audits of single traces, with their findings as objects."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from auditor.core.findings import Finding, Outcome
from auditor.core.kind import DivisibleKind, Kind, Trace
from auditor.errors import UnreadableError
from auditor.kinds.registry import RULES, finder_for
from auditor.sources.single import traces_in


class Audit(NamedTuple):
    trace: Trace
    outcome: Outcome

    def fingerprint(self, finding: Finding) -> str:
        return finding.fingerprint(self.outcome.kernel)

    def findings_with(self, fingerprint: str) -> list[Finding]:
        return [finding for finding in self.outcome.findings if self.fingerprint(finding) == fingerprint]


def audit(kind: Kind, trace: Trace) -> Audit:
    """With every rule. Raises UnreadableError."""
    if isinstance(kind, DivisibleKind):
        return Audit(trace, kind.conclude([kind.examine(piece, RULES) for piece in kind.split(trace)], RULES))
    return Audit(trace, kind.audit([trace], RULES)[0])


def traces_of(kind: Kind, source: str) -> Iterator[Trace]:
    found = traces_in(finder_for(RULES), source)
    return (item for item in found if isinstance(item, Trace) and item.kind == kind.name)


def audits_of_archive(kind: Kind, data: bytes) -> list[Audit]:
    """Read as `check` will read it. There are none if a trace cannot be read."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "extract.tar")).write_bytes(data)  # the content tells the format
        try:
            return [audit(kind, trace) for trace in traces_of(kind, str(path))]
        except UnreadableError:
            return []

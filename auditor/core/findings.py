"""What an audit says about one trace, whatever its kind."""

import hashlib
import json
from typing import TYPE_CHECKING, Literal, NamedTuple

import msgspec

from auditor.errors import UnreadableError

if TYPE_CHECKING:
    from auditor.core.evidence import Evidence

Site = tuple[str | int | None, ...]
Severity = Literal["error", "warning", "advice"]
Verdict = Literal["clean", "violations", "incomplete", "unreadable"]

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "advice")
VERDICTS: tuple[Verdict, ...] = ("clean", "violations", "incomplete", "unreadable")

# It is part of every fingerprint, so raise it only if all of them are to change.
FINGERPRINT_VERSION = 1


class Detection(msgspec.Struct, kw_only=True):
    """What a rule yields: a fault site in one sequence, with one witness.

    `site` says which fault this is, in terms that outlast a run: no addresses, hashes or loop indices.
    One that `is_doubtful` is not proved by the dump, and so is at most a warning.
    One that `follows` from another gives that one's rule and site, and reports show it under that cause.
    """

    site: Site
    evidence: "Evidence"
    is_doubtful: bool = False
    follows: tuple[str, Site] | None = None
    tasks: list[int] = []
    occurrences: int = 1
    launch: int | None = None
    seq: int | None = None
    slot: int | None = None
    cells: list[int] | None = None
    tensor: str | None = None
    function: str | None = None
    source: str | None = None


class Finding(Detection, kw_only=True):
    """A detection with what the runner adds to it."""

    rule: str
    severity: Severity
    message: str

    def fingerprint(self, kernel: str | None) -> str:
        identity = json.dumps([FINGERPRINT_VERSION, kernel, self.rule, self.severity, *self.site])
        return hashlib.sha256(identity.encode()).hexdigest()[:16]


class Skip(NamedTuple):
    """Why an enabled rule did not run to the end on a trace."""

    state: Literal["not applicable", "blocked"]
    why: str


class Outcome(msgspec.Struct, kw_only=True):
    """Each enabled rule is in `rules_run` or in `skipped`.

    `gaps` says what could not be checked, and `failure` why the trace could not be read.
    `shapes` is the same for the traces of a kernel that were made with the same argument shapes.
    `stopped_by` names a rule if findings alone caused the gaps. Whoever accepts those accepts the gaps too.
    An outcome that `met_a_bug` of a rule is not reused by the next scan.
    """

    kernel: str | None = None
    findings: list[Finding] = []
    rules_run: list[str] = []
    skipped: dict[str, Skip] = {}
    gaps: list[str] = []
    failure: UnreadableError | None = None
    tasks: int = 0
    sequences: int = 0
    shapes: str | None = None
    met_a_bug: bool = False
    stopped_by: str | None = None

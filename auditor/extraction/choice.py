"""Choosing among the cuts of a trace, by auditing them."""

from typing import NamedTuple

from auditor.core.extractor import Cut, Extractor
from auditor.core.findings import Finding
from auditor.core.kind import Kind
from auditor.extraction.audits import Audit, audits_of_archive
from auditor.extraction.packing import Packer

# An extract grows to this size rather than show anything that its dump does not.
MOST_BYTES = 950_000
# No dump packs to less than this share of its size.
_BEST_RATIO = 100


class Choice(NamedTuple):
    """`side_effects` are the rules with an error or a warning that the whole trace does not have."""

    cut: Cut
    finding: Finding
    audits: list[Audit]
    side_effects: list[str]
    has_new_gaps: bool

    @property
    def flaws(self) -> tuple[bool, bool]:
        """From the worst."""
        return bool(self.side_effects), self.has_new_gaps


def choose(kind: Kind, extractor: Extractor, whole: Audit, finding: Finding, pack: Packer) -> Choice | None:
    """The first cut that shows the finding and has no flaws. Where that is too large, the best that is not."""
    best: Choice | None = None
    for cut in extractor.cuts(finding):
        if best and sum(map(len, cut.files.values())) > _BEST_RATIO * MOST_BYTES:
            break
        data = pack(cut.files)
        if best and len(data) > MOST_BYTES:
            break
        choice = _judged(cut, audits_of_archive(kind, data), whole, whole.fingerprint(finding))
        if choice and not any(choice.flaws):
            return choice
        if choice and (not best or choice.flaws < best.flaws):
            best = choice
    return best


def _judged(cut: Cut, audits: list[Audit], whole: Audit, fingerprint: str) -> Choice | None:
    showing = [audit for audit in audits if audit.findings_with(fingerprint)]
    if not showing:
        return None
    audit = next((one for one in showing if one.trace.files.keys() == whole.trace.files.keys()), showing[0])
    known = set(map(whole.fingerprint, whole.outcome.findings))
    added = {
        one.rule for one in audit.outcome.findings if one.severity != "advice" and audit.fingerprint(one) not in known
    }
    has_new_gaps = len(audit.outcome.gaps) > len(whole.outcome.gaps)
    return Choice(cut, audit.findings_with(fingerprint)[0], audits, sorted(added), has_new_gaps)

"""An extract from start to end."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from operator import attrgetter

from auditor.core.findings import Finding
from auditor.core.wording import printable
from auditor.errors import AuditorError
from auditor.extraction.audits import Audit, audits_of_archive
from auditor.extraction.choice import choose
from auditor.extraction.issue import ISSUE, caveats, issue_text
from auditor.extraction.origin import Origin, origins
from auditor.extraction.packing import Packer, packer_for
from auditor.io.addresses import redact
from auditor.io.output import file_exists, write_file
from auditor.report.views import View
from auditor.triage.results import Results


@dataclass(frozen=True)
class Extract:
    """`fingerprint` is the finding's in the archive. That is another than in the `trace` if names were replaced."""

    out: str
    bytes: int
    trace: str
    holds: str
    rule: str
    fingerprint: str
    is_anonymised: bool
    caveats: list[str]
    text: str

    def view(self) -> View:
        lines = [
            f"Wrote {self.out} ({max(self.bytes // 1000, 1):,} kB). It holds {self.holds}, from {self.trace}.",
            f"Audited again, it shows {self.rule} as {self.fingerprint}.",
            *self.caveats,
            "Its names are replaced." if self.is_anonymised else "It has the dump's names, which --anonymise replaces.",
            f"{ISSUE} in it has the text for an issue.",
        ]
        return View(lambda: asdict(self), lambda: map(printable, lines))


def extract(
    where: str, fingerprint: str, out: str, anonymise: bool, run: str | None, check: Callable[[str], Results]
) -> Extract:
    pack = packer_for(out)
    if file_exists(out):  # dumps have such names too
        raise AuditorError(f"{redact(out)}: exists already; delete it or give another name")
    with closing(origins(where, fingerprint, run, check)) as found:
        data, made = _made(next(found), redact(out), pack, anonymise)
    write_file(data, out)
    return made


def _made(origin: Origin, out: str, pack: Packer, anonymise: bool) -> tuple[bytes, Extract]:
    kind, whole = origin.kind, origin.audit
    extractor = kind.extractor(whole.trace)
    earliest = min(whole.findings_with(origin.fingerprint), key=lambda one: (one.launch or 0, one.seq or 0))
    choice = choose(kind, extractor, whole, earliest, pack)
    if not choice:
        raise _lost(origin, "it is copied")
    files, finding, fingerprint = choice.cut.files, choice.finding, origin.fingerprint
    if anonymise:
        files = extractor.anonymised(files)
        renamed = audits_of_archive(kind, pack(files))
        before, after = _alike(finding, choice.audits), _alike(finding, renamed)
        if len(before) != len(after) or _gaps(renamed) > _gaps(choice.audits):
            raise _lost(origin, "its names are replaced")
        finding, fingerprint = after[before.index((finding, fingerprint))]
    release = origin.release or extractor.releases() or "not recorded in the dump"
    text = issue_text(choice, finding, fingerprint, release, anonymise)
    data = pack(files | {ISSUE: text.encode()})
    if not any(audit.findings_with(fingerprint) for audit in audits_of_archive(kind, data)):
        raise _lost(origin, "it is packed")
    about = whole.trace.url, choice.cut.holds, finding.rule, fingerprint, anonymise, caveats(choice), text
    return data, Extract(out, len(data), *about)


def _alike(finding: Finding, audits: list[Audit]) -> list[tuple[Finding, str]]:
    """The findings that differ from it in no more than names and lines, each with its fingerprint."""
    facts = attrgetter("rule", "severity", "seq", "tasks", "slot")
    found = ((one, audit) for audit in audits for one in audit.outcome.findings)
    return [(one, audit.fingerprint(one)) for one, audit in found if facts(one) == facts(finding)]


def _gaps(audits: list[Audit]) -> int:
    return sum(len(audit.outcome.gaps) for audit in audits)


def _lost(origin: Origin, when: str) -> AuditorError:
    return AuditorError(
        f"{origin.audit.trace.url}: no longer shows {origin.fingerprint} once {when}; nothing was written"
    )

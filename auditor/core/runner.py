"""Holding the rules of any kind to their contract, on one trace."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from msgspec.structs import asdict

from auditor.core.findings import SEVERITIES, Detection, Finding, Outcome, Severity, Skip
from auditor.core.rule import Gap, Rule
from auditor.errors import AuditorError, UnreadableError
from auditor.io.addresses import redact


@contextmanager
def bugs_as_gaps(rule: Rule, report: Callable[[Gap], object]) -> Iterator[None]:
    """An exception in the block becomes a gap that names the rule. Failures of the input or the machine still raise."""
    try:
        yield
    except (UnreadableError, AuditorError, MemoryError):
        raise
    except BaseException as error:
        name = type(error).__name__
        if not isinstance(error, Exception) and name != "PanicException":  # polars derives that from BaseException
            raise
        report(Gap(f"the rule {rule.name} failed, which is a bug: {name}: {redact(error)[:300]}", is_bug=True))


class Runner:
    """A kind says what keeps each rule from the trace, and hands over what the rules yield.

    The order of those calls does not matter: nothing is decided before `outcome`.
    """

    def __init__(self, rules: Sequence[Rule], damage: Iterable[str] = ()) -> None:
        """`damage` is what is wrong with the capture itself, whichever rules are enabled."""
        self._rules = rules
        self._gaps = [Gap(reason) for reason in damage]
        self._skipped: dict[str, Skip] = {}
        self._silenced: set[str] = set()
        self._faults: list[tuple[Rule, Detection]] = []

    def not_applicable(self, rule: Rule, why: str) -> None:
        """The rule has nothing to say about such a trace."""
        self._skipped[rule.name] = Skip("not applicable", why)
        self._silenced.add(rule.name)

    def damaged(self, rule: Rule, why: str) -> None:
        """The rule's input is damaged. What it finds in the rest stands, unless it argues from absence."""
        self.blocked(rule, why)
        if rule.argues_from_absence:
            self._silenced.add(rule.name)

    def blocked(self, rule: Rule, why: str) -> None:
        """The rule did not get to see all of the trace."""
        self._skipped.setdefault(rule.name, Skip("blocked", why))

    def running(self, rule: Rule) -> AbstractContextManager[None]:
        """A block in which the rule's code runs. A bug there blocks this rule alone."""
        return bugs_as_gaps(rule, lambda gap: self.take(rule, [gap]))

    def take(self, rule: Rule, yielded: Iterable[Detection | Gap]) -> None:
        """A generator is run as in `running`."""
        with self.running(rule):
            for item in yielded:
                if isinstance(item, Gap):
                    self._gaps.append(item)
                    self.blocked(rule, item.reason)
                else:
                    self._faults.append((rule, item))

    def outcome(
        self, kernel: str | None, tasks: int, sequences: int = 0, merge_repeats: bool = False, shapes: str | None = None
    ) -> Outcome:
        findings = [_finding(rule, fault) for rule, fault in self._faults if rule.name not in self._silenced]
        gaps = sorted(self._gaps, key=lambda gap: gap.stopped_by is not None)
        findings = _merged(findings) if merge_repeats else findings
        _link_to_causes(findings, kernel)
        return Outcome(
            kernel=kernel,
            findings=findings,
            rules_run=[rule.name for rule in self._rules if rule.name not in self._skipped],
            skipped=self._skipped,
            gaps=list(dict.fromkeys(gap.reason for gap in gaps)),
            stopped_by=gaps[0].stopped_by if gaps else None,
            failure=next((gap.failure for gap in self._gaps if gap.failure), None),
            tasks=tasks,
            sequences=sequences,
            shapes=shapes,
            met_a_bug=any(gap.is_bug for gap in self._gaps),
        )


def severity_of(rule: Rule, is_doubtful: bool) -> Severity:
    return "warning" if is_doubtful and rule.severity == "error" else rule.severity


def _finding(rule: Rule, fault: Detection) -> Finding:
    return Finding(
        **asdict(fault), rule=rule.name, severity=severity_of(rule, fault.is_doubtful), message=fault.evidence.message
    )


def _link_to_causes(findings: Sequence[Finding], kernel: str | None) -> None:
    """Each consequence gets the fingerprint of its first cause. Nothing is put under a finding that is milder."""
    if not any(finding.follows for finding in findings):
        return
    rank = {severity: at for at, severity in enumerate(SEVERITIES)}
    worst = {(one.rule, one.site): one for one in sorted(findings, key=lambda one: -rank[one.severity])}
    for finding in findings:
        cause = finding
        while cause.follows in worst and rank[worst[cause.follows].severity] <= rank[cause.severity]:
            cause = worst[cause.follows]
        if cause is not finding:
            finding.evidence.follows = cause.fingerprint(kernel)


def _merged(findings: Iterable[Finding]) -> list[Finding]:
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

"""The contract of a rule, whatever its kind: it yields faults and gaps, and the runner does the rest."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from auditor.core.findings import Severity
from auditor.errors import UnreadableError


@dataclass(frozen=True, kw_only=True)
class Rule:
    """`text` is Markdown: a line of summary, then what the rule proves, what it can miss, and the remedy.

    A rule that `argues_from_absence`, as in "nothing wrote this", would take damage for a fault, and so never
    reports on damaged input. Turn it off only for a rule whose faults stand whatever else the capture has lost.
    `category` is the rule's heading in the report of PyPTO's own dependency checker.
    `select` and `ignore` take the name of a `group` for all of its rules.
    """

    name: str
    severity: Severity
    text: str | None
    argues_from_absence: bool = True
    category: str = "Other"
    group: str | None = None

    @property
    def summary(self) -> str:
        return (self.text or "").partition("\n")[0]


class Gap(msgspec.Struct, frozen=True):
    """Something that could not be checked. With a `failure`, the trace counts as unreadable.

    `stopped_by` names a rule whose finding kept the later rules from running.
    """

    reason: str
    failure: UnreadableError | None = None
    is_bug: bool = False
    stopped_by: str | None = None


def by_name(rules: Iterable[Rule]) -> dict[str, Rule]:
    named: dict[str, Rule] = {}
    for rule in rules:
        if rule.name in named:
            raise ValueError(f"two rules have the name {rule.name!r}")
        named[rule.name] = rule
    return named

"""Running the rules on one scope, stage by stage."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import groupby

from auditor.core.findings import Finding
from auditor.kinds.superkernel.evidence.findings import Reporter
from auditor.kinds.superkernel.formats.logs import DEVICE_LOG
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.rule import Fault, ScopeRule, Stage
from auditor.kinds.superkernel.rules import RULES


@dataclass
class ScopeResult:
    findings: list[Finding] = field(default_factory=list)
    finished: set[str] = field(default_factory=set)
    gaps: list[str] = field(default_factory=list)


def audit_scope(scope: Scope, enabled: Collection[str]) -> ScopeResult:
    """Rules that find errors run even if they are not enabled, since later stages rest on them."""
    result = ScopeResult()
    faults: list[tuple[ScopeRule, Fault]] = []
    for stage, rules in groupby(RULES, lambda rule: rule.stage):
        if ending := next((rule for rule, _ in faults if rule.ends_audit), None):
            if any(rule.stage >= stage and rule.name in enabled for rule in RULES):
                result.gaps.append(f"scope {scope.id}: {ending.name} keeps the later rules from running")
            break
        has_error = any((fault.severity or rule.severity) == "error" for rule, fault in faults)
        if stage == Stage.ADVICE and (has_error or scope.unmapped or scope.has_debug_sync):
            break
        for rule in rules:
            if (rule.name in enabled or rule.severity == "error") and (scope.model or not rule.needs_graph):
                faults += ((rule, fault) for fault in rule.check(scope))
                if not (rule.needs_nodes and scope.unmapped):
                    result.finished.add(rule.name)

    if scope.model and scope.unmapped and any(rule.needs_nodes and rule.name in enabled for rule in RULES):
        result.gaps.append(f"scope {scope.id}: {unmapped_gap(scope)}")
    if reported := [(rule, fault) for rule, fault in faults if rule.name in enabled]:
        reporter = Reporter(scope)
        result.findings = [reporter.finding(rule, fault) for rule, fault in reported]
    return result


def unmapped_gap(scope: Scope) -> str:
    hint = "" if scope.log else f" without a matching {DEVICE_LOG}"
    return f"the order of {len(scope.unmapped):,} of its tasks is unknown, as they have no graph node{hint}"

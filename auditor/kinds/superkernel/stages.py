"""Running the rules on one scope, stage by stage."""

from collections.abc import Sequence
from itertools import groupby

from auditor.core.rule import Gap
from auditor.core.runner import Runner, severity_of
from auditor.kinds.superkernel.evidence.findings import Reporter
from auditor.kinds.superkernel.formats.names import DEVICE_LOG, GRAPH_FILE
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.rule import ScopeDetection, ScopeRule, Stage
from auditor.kinds.superkernel.rules import RULES


def audit_scope(scope: Scope, enabled: Sequence[ScopeRule], runner: Runner) -> None:
    """Rules that find errors run even if they are not enabled, since later stages rest on them."""
    faults: list[tuple[ScopeRule, ScopeDetection]] = []
    names = {rule.name for rule in enabled}
    for stage, rules in groupby(RULES, lambda rule: rule.stage):
        later = [rule for rule in enabled if rule.stage >= stage]
        if ending := next((rule for rule, _ in faults if rule.ends_audit), None):
            gap = Gap(f"scope {scope.id}: {ending.name} keeps the later rules from running", stopped_by=ending.name)
            for rule in later:
                runner.take(rule, [gap])
            break
        has_error = any(severity_of(rule, bool(fault.doubt)) == "error" for rule, fault in faults)
        if stage == Stage.ADVICE and (has_error or scope.unmapped or scope.has_debug_sync):
            for rule in later:
                runner.blocked(rule, f"scope {scope.id} has an error, an unmapped task or debug syncs")
            break
        for rule in rules:
            if (rule.name in names or rule.severity == "error") and (scope.model or not rule.needs_graph):
                with runner.running(rule):
                    yielded = list(rule.check(scope))
                    faults += [(rule, item) for item in yielded if not isinstance(item, Gap)]
                    runner.take(rule, [item for item in yielded if isinstance(item, Gap) and rule.name in names])

    for rule in enabled:
        if not scope.model and (rule.needs_graph or (rule.needs_nodes and scope.unmapped)):
            runner.blocked(rule, f"there is no whole {GRAPH_FILE}")
        elif rule.needs_nodes and scope.unmapped:
            runner.take(rule, [Gap(f"scope {scope.id}: {unmapped_gap(scope)}")])
    if reported := [(rule, fault) for rule, fault in faults if rule.name in names]:
        reporter = Reporter(scope)
        for rule, fault in reported:
            with runner.running(rule):
                runner.take(rule, [reporter.fault(rule, fault)])


def unmapped_gap(scope: Scope) -> str:
    hint = "" if scope.log else f" without a matching {DEVICE_LOG}"
    return f"the order of {len(scope.unmapped):,} of its tasks is unknown, as they have no graph node{hint}"

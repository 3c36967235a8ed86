"""The audit of one SuperKernel dump."""

from collections.abc import Sequence

from auditor.core.findings import Outcome
from auditor.core.kind import Trace
from auditor.core.runner import Runner
from auditor.kinds.superkernel.model.dump import Dump
from auditor.kinds.superkernel.model.names import model_name
from auditor.kinds.superkernel.rule import ScopeRule
from auditor.kinds.superkernel.stages import audit_scope


def audit_dump(trace: Trace, enabled: Sequence[ScopeRule]) -> Outcome:
    dump = Dump(trace)
    runner = Runner(enabled, dump.gaps)
    for scope in dump.scopes:
        audit_scope(scope, enabled, runner)
    for rule in enabled:
        if dump.gaps and (rule.argues_from_absence or not dump.scopes):
            runner.damaged(rule, dump.gaps[0])
    tasks = sum(len(scope.tasks) for scope in dump.scopes)
    return runner.outcome(model_name(dump.model) if dump.model else None, tasks, len(dump.scopes))

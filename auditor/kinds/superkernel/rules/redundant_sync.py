"""A barrier or a set/wait pair orders nothing that the others do not.

**Proves:** every required pair still holds without it. Pairs are tried first and then barriers, each with the
earlier deletions made, so all findings of a scope can be applied together. Parts of all-syncs and barriers
that guard a set are exempt. It runs only on a scope with no error, no unmapped task and no debug all-sync.

**Can miss:** savings that need a sync to move, which `plan-not-minimal` counts. A sync may also serve a
dependency that the graph lacks, or hold a sender back from `flag-overflow`.

**Remedy:** delete it.
"""

from auditor.kinds.superkernel.model.redundancy import deletable
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    for places in deletable(scope.running_ops, scope.syncs, scope.requirements.demands):
        yield ScopeDetection(
            f"every required order holds without {', and '.join(map(scope.entry_text, places))}",
            f"delete {' and '.join(map(str, places))}",
            places,
        )


RULE = ScopeRule(
    name="redundant-sync",
    severity="advice",
    text=__doc__,
    argues_from_absence=False,
    stage=Stage.ADVICE,
    check=check,
    needs_graph=True,
    needs_nodes=True,
)

"""The scope was built with an all-sync after every task.

**Proves:** the debug option replaced the plan, so the queues never overlap, and this dump says nothing about
the plan that a normal build would get.

**Can miss:** nothing; the option marks every sync that it makes.

**Remedy:** turn `debug_sync_all` off and dump again.
"""

from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    if scope.has_debug_sync:
        yield ScopeDetection("debug all-syncs replace its plan", "turn debug_sync_all off to audit the real plan")


RULE = ScopeRule(
    name="debug-sync-all", severity="advice", text=__doc__, argues_from_absence=False, stage=Stage.SYNCS, check=check
)

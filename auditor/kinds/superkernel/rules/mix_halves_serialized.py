"""The two halves of a MIX kernel cannot run at the same time.

**Proves:** the queues get stuck if each half must wait until the other queue has reached the other half. A
kernel whose halves exchange data then hangs. The dump does not say whether they do.

**Can miss:** an exchange that hangs for a reason inside the kernel.

**Remedy:** keep MIX kernels in the same order on both queues, and let no pair lead from one half to the
other.
"""

from auditor.kinds.superkernel.model.order import STRIDE
from auditor.kinds.superkernel.model.progress import Gate, blocked
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    meetings = [
        Gate(own.queue, own.position * STRIDE, other.queue, other.position * STRIDE - 1)
        for task in scope.mix_tasks
        for own, other in (task.places, task.places[::-1])
    ]
    if meetings and (gates := blocked(scope.gates + meetings)):
        places = [gate.place for gate in gates]
        yield ScopeDetection(
            "if the halves of a MIX kernel wait for each other, the launch hangs at "
            + " and at ".join(map(scope.entry_text, places)),
            "let both halves start together: same order on both queues, and no pair from one half to the other",
            places,
        )


RULE = ScopeRule(
    name="mix-halves-serialized",
    severity="warning",
    text=__doc__,
    argues_from_absence=False,
    stage=Stage.ORDER,
    check=check,
    needs_nodes=True,
)

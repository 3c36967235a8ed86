"""A scope waits for a kernel that starts only after the scope has ended.

**Proves:** an event wait of the scope depends on a kernel outside it that follows one of the scope's tasks in
its stream. That kernel waits for the launch and the launch for that kernel, so the model hangs.

**Can miss:** a wait that has no notify in the model, waits without a graph node, and hangs that arise when
streams compete for cores.

**Remedy:** end the scope before the wait, or take the kernel into the scope.
"""

from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    for task, node in scope.requirements.waits_after_exit():
        assert node.kernel
        name = node.kernel.func_name
        yield ScopeDetection(
            f"{scope.entry_text(task.places[0])} depends on {name} (node {node.node_id}), which starts only after "
            "the scope has ended",
            f"end the scope before this wait, or fuse {name} into it",
            task.places,
            details={"outside": {"node": node.node_id, "name": name}},
        )


RULE = ScopeRule(
    name="wait-after-exit",
    severity="error",
    text=__doc__,
    argues_from_absence=False,
    stage=Stage.PROGRESS,
    check=check,
    needs_graph=True,
    needs_nodes=True,
)

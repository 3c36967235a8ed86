"""A task cannot be matched with a node of the graph.

**Proves:** the dump does not say which node the task is, so it takes part in no pair that comes from the
graph, and the trace is not called clean. Without `sk_device_args.log` that holds for every event, and for
kernels that share an argument address.

**Can miss:** a task that is matched with the wrong node of the right type.

**Remedy:** keep `sk_device_args.log` with the dump.
"""

from auditor.kinds.superkernel.evidence.hints import member_hint
from auditor.kinds.superkernel.formats.names import DEVICE_LOG
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    for task in scope.unmapped:
        yield ScopeDetection(
            f"{scope.entry_text(task.places[0])} has no graph node, so its order is not checked{member_hint(scope)}",
            "copy the graph and the log from one run" if scope.log else f"keep this run's {DEVICE_LOG} with the dump",
            task.places,
            [task.index],
        )


RULE = ScopeRule(
    name="task-unmapped",
    severity="warning",
    text=__doc__,
    argues_from_absence=False,
    stage=Stage.STRUCTURE,
    check=check,
    needs_graph=True,
)

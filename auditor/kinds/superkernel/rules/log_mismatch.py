"""`sk_device_args.log` lists other entries than `sk_task_queue.json`.

**Proves:** the types, indices or arguments of a scope's entries differ between the two files, so the log is
cut, edited or from another run. It is ignored for that scope. This says nothing about the plan.

**Can miss:** a log from another run that has the same queues and other node ids. A scope that the log does
not list at all is audited as if there were no log.

**Remedy:** copy the whole `model_*` folder of one run again.
"""

from auditor.kinds.superkernel.formats.names import DEVICE_LOG
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    if place := scope.log_difference:
        yield ScopeDetection(
            f"{DEVICE_LOG} differs from the queues from {place} on, and is ignored",
            "copy all files of the dump from one run",
            marked=[place],
        )


RULE = ScopeRule(
    name="log-mismatch", severity="warning", text=__doc__, argues_from_absence=False, stage=Stage.STRUCTURE, check=check
)

"""An undamaged file lists a successor that does not exist.

**Proves:** a task releases a task id that its sequence does not have, and that no other file of the dump
knows. The runtime then counts down memory that belongs to no task, and the task that was meant may
never be released.

**Can miss:** a successor past the last task of a file whose end no other file confirms. That looks like
a cut, so the trace is `incomplete`.

**Remedy:** this is a fault of the runtime, not of the kernel. Report it to PyPTO with `auditor extract`.
"""

from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.kinds.runtime.evidence.witness import loop_label, task_evidence
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.rule import Detections, RuntimeRule, detection_about


def check(batch: Batch) -> Detections:
    if not len(edges := batch.edges.where(batch.edges["target"] < 0)):
        return
    tasks = batch.tasks.take(edges["node"])
    whole_until = batch.sequences["whole_until"][tasks["sequence"]]
    edges = edges.where(tasks["is_whole"] & (edges["successor"] >> tasks["shift"] < whole_until))
    successors = dict(reversed(edges.tuples("node", "successor")))
    for task, alike in batch.sites(edges["node"]):
        dump, successor = batch.dumps[task["dump_index"]], successors[task["node"]]
        evidence = Evidence(
            problem=f"A task releases a successor that does not exist: its sequence has no task {successor}.",
            remedy="report it to PyPTO with `auditor extract`, as the runtime built an edge to nowhere",
            figure=Tasks(tasks=[task_evidence(dump, task)], successor=successor),
        )
        site = loop_label(dump, task["root"]), task["op"]
        yield detection_about(task, site, evidence, tasks=[task["task"], successor], occurrences=alike)


RULE = RuntimeRule(
    name="dangling-successor",
    severity="error",
    text=__doc__,
    category="IllegalReadWriteLinkage",
    argues_from_absence=False,
    reads=(),
    check=check,
)

"""Tasks wait for one another.

**Proves:** the successor lists of a sequence form a cycle, so none of its tasks can start and the kernel
hangs. The finding gives a shortest cycle through the first task of the group.

**Can miss:** a hang that comes from a lack of cores, which the dump does not show.

**Remedy:** report it to PyPTO with `auditor extract`. If all the edges are static, the fault is the compiler's;
otherwise it is the stitcher's.
"""

from auditor.core.evidence import Evidence
from auditor.kinds.runtime.evidence.witness import loop_label, path_figure
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.rule import Detections, RuntimeRule, detection_about


def check(batch: Batch) -> Detections:
    cycles = batch.graph.cycles()
    for first, alike in batch.sites([int(members[0]) for members in cycles]):
        path = batch.graph.path(first["node"], first["node"])
        assert path
        dump = batch.dumps[first["dump_index"]]
        figure, route = path_figure(dump, batch.task_rows(path))
        evidence = Evidence(
            problem=f"The kernel hangs, as its tasks wait for one another: {route}.",
            remedy="report it to PyPTO with `auditor extract`, as a kernel cannot ask for a cycle",
            figure=figure,
        )
        site = loop_label(dump, first["root"]), first["op"]
        yield detection_about(first, site, evidence, tasks=batch.tasks["task"][path[:-1]].tolist(), occurrences=alike)


RULE = RuntimeRule(
    name="dependency-cycle", severity="error", text=__doc__, argues_from_absence=False, reads=(), check=check
)

"""Tasks wait for one another.

**Proves:** the successor lists of a sequence form a cycle, so none of its tasks can start and the kernel
hangs. The finding gives a shortest cycle through the first task of the group.

**Can miss:** a hang that comes from the flags inside a wrap or from a lack of cores. `wrap-deadlock`
covers part of that.

**Remedy:** remove one edge of the cycle. If all are static, the fault is the compiler's; otherwise it is
the stitcher's. Report it to PyPTO with the dump.
"""

from auditor.kinds.runtime.evidence.witness import loop_label, path_evidence
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.rule import Findings, RuntimeRule, finding_about


def check(batch: Batch) -> Findings:
    cycles = batch.graph.cycles()
    for first, alike in batch.sites([int(members[0]) for members in cycles]):
        path = batch.graph.path(first["node"], first["node"])
        assert path
        dump = batch.dumps[first["dump_index"]]
        evidence = path_evidence(dump, batch.task_rows(path))
        evidence["problem"] = f"They wait for one another: {evidence.pop('route')}."
        evidence["remedy"] = (
            "remove one of these edges; the kernel cannot have asked for a cycle, so report it to PyPTO"
        )
        site = loop_label(dump, first["root"]), first["op"]
        yield finding_about(RULE.name, "error", first, site, evidence, tasks=evidence["path"][:-1], occurrences=alike)


RULE = RuntimeRule(name="dependency-cycle", severity="error", text=__doc__, check=check)

"""A task's op is not declared, or its static successors differ from the compiled ones.

**Proves:** the graph that the runtime built for one iteration is not the graph that the compiler made
for that loop body. `dyn_topo.txt` and `static_topo.csv` are compared as sets of successors, op by op.

**Can miss:** an edge that the compiler itself left out, since both files then agree. The race rules
find those.

**Remedy:** this is a fault of the compiler's encoding or of the runtime, not of the kernel. Report it
to PyPTO with the dump.
"""

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Ints, marks, offsets
from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.core.wording import few
from auditor.kinds.runtime.evidence.witness import loop_label, root_name, task_evidence
from auditor.kinds.runtime.formats.tables import STATIC
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.names import variant
from auditor.kinds.runtime.rule import Detections, RuntimeRule, detection_about


def check(batch: Batch) -> Detections:
    nodes = _suspects(batch)
    if not len(nodes):
        return
    first_id = pl.col("task") - pl.col("op")
    edges = batch.edges.where(batch.edges["is_static"] & marks(len(batch.tasks), nodes)[batch.edges["node"]]).frame()
    tasks = batch.task_rows(nodes).frame()
    tasks = tasks.join(edges.group_by("node").agg(actual="successor"), on="node", how="left", maintain_order="left")
    ops = tasks["declared"].unique()
    of_ops = pl.Series([batch.compiled_successors[op] if op >= 0 else [] for op in ops], dtype=pl.List(pl.Int64))
    compiled = pl.lit(of_ops).gather(pl.col("declared").replace_strict(ops, np.arange(len(ops))))
    actual = pl.col("actual").fill_null([]) - first_id
    tasks = tasks.with_columns(
        missing=compiled.list.set_difference(actual).list.sort(), extra=actual.list.set_difference(compiled).list.sort()
    ).filter((pl.col("declared") < 0) | (pl.col("missing").list.len() + pl.col("extra").list.len() > 0))
    site = "sequence", "root", "op"
    for task in (
        tasks.with_columns(count=pl.len().over(site))
        .unique(site, keep="first", maintain_order=True)
        .iter_rows(named=True)
    ):
        dump = batch.dumps[task["dump_index"]]
        if task["declared"] < 0 and not dump.is_intact(STATIC):
            continue
        missing, extra = ([task["task"] - task["op"] + op for op in task[side]] for side in ("missing", "extra"))
        if task["declared"] < 0:
            detail, missing, extra = f"{STATIC.file} declares no such op", [], []
        else:
            lists = (("lacks the compiled", missing), ("has the uncompiled", extra))
            detail = "it " + " and ".join(f"{verb} successors {few(ids, 8)}" for verb, ids in lists if ids)
        evidence = Evidence(
            problem=f"A task differs from what was compiled: {detail}.",
            remedy="report it to PyPTO with `auditor extract`, as the runtime's graph is not the compiled one",
            figure=Tasks(tasks=[task_evidence(dump, task)], missing=missing),
            details={"extra": extra},
        )
        identity = loop_label(dump, task["root"]), variant(root_name(dump, task["root"]) or ""), task["op"]
        witness = [task["task"], *(missing + extra)[:1]]
        yield detection_about(task, identity, evidence, tasks=witness, occurrences=task["count"])


def _suspects(batch: Batch) -> Ints:
    """Tasks whose static successors are not the compiled list itself, item for item."""
    tasks, edges = batch.tasks, batch.edges.where(batch.edges["is_static"])
    declared, counts = tasks["declared"], tasks["static_count"]
    lengths = batch.compiled_successors.lengths
    is_suspect = np.append(lengths, -1)[declared] != counts

    node = edges["node"]
    index = np.arange(len(node)) - offsets(counts)[node] + offsets(lengths)[declared][node]
    compiled = np.append(batch.compiled_successors.values, -1)
    first_id = tasks["task"] - tasks["op"]
    is_suspect[node[compiled.take(index, mode="clip") + first_id[node] != edges["successor"]]] = True
    return np.flatnonzero(is_suspect & ~tasks["is_foreign"])


RULE = RuntimeRule(
    name="static-integrity",
    severity="error",
    text=__doc__,
    category="MissingDependency",
    argues_from_absence=False,
    reads=(STATIC,),
    check=check,
)

"""The piece of the graph around two unordered tasks, kept with the finding so that it outlasts the dump."""

from collections.abc import Iterable

import polars as pl

from auditor.algorithms.dag.ancestry import nearest_forks
from auditor.core import argument
from auditor.core.findings import Finding
from auditor.kinds.runtime.evidence.witness import task_evidence
from auditor.kinds.runtime.model.batch import Batch


def with_ancestry(batch: Batch, found: Iterable[tuple[int, Finding]]) -> list[tuple[int, Finding]]:
    """Add `ancestry` to the evidence of findings whose first two `tasks` are unordered."""
    findings = list(found)
    if not findings:
        return findings
    sequences = {key: row for row, key in enumerate(batch.sequences["dump_index", "launch", "seq"].iter_rows())}
    wanted = [
        (sequences[dump_index, one.launch, one.seq], task) for dump_index, one in findings for task in one.tasks[:2]
    ]
    tasks = batch.tasks.select("sequence", "task")
    located = pl.DataFrame(wanted, tasks.schema, orient="row").join(
        tasks.with_row_index("node"), on=tasks.columns, maintain_order="left"
    )
    nodes, ids = located["node"].cast(pl.Int64).to_numpy(), tasks["task"].to_numpy()
    forks = nearest_forks(batch.graph, nodes[::2], nodes[1::2])
    ancestors = batch.task_rows([fork[0][0] for fork in forks if fork]).iter_rows(named=True)
    for (dump_index, finding), fork in zip(findings, forks, strict=True):
        ancestor = task_evidence(batch.dumps[dump_index], next(ancestors)) if fork else None
        paths = [ids[path].tolist() for path in fork or ()]
        finding.evidence["ancestry"] = argument.ancestry(ancestor, paths, finding.tasks[:2])
    return findings

"""The piece of the graph around two unordered tasks, kept with the finding so that it outlasts the dump."""

from collections.abc import Iterable

import polars as pl

from auditor.algorithms.dag.ancestry import nearest_forks
from auditor.core.figures import Tasks
from auditor.core.findings import Fault
from auditor.core.rule import Gap
from auditor.core.tasks import ancestry_of
from auditor.kinds.runtime.evidence.witness import task_evidence
from auditor.kinds.runtime.model.batch import Batch


def with_ancestry(batch: Batch, yielded: Iterable[tuple[int, Fault | Gap]]) -> list[tuple[int, Fault | Gap]]:
    """Add `ancestry` to the evidence of faults whose first two `tasks` are unordered."""
    yielded = list(yielded)
    faults = [(dump_index, item) for dump_index, item in yielded if isinstance(item, Fault)]
    if not faults:
        return yielded
    sequences = {key: row for row, key in enumerate(batch.sequences["dump_index", "launch", "seq"].iter_rows())}
    wanted = [
        (sequences[dump_index, one.launch, one.seq], task) for dump_index, one in faults for task in one.tasks[:2]
    ]
    tasks = batch.tasks.select("sequence", "task")
    located = pl.DataFrame(wanted, tasks.schema, orient="row").join(
        tasks.with_row_index("node"), on=tasks.columns, maintain_order="left"
    )
    nodes, ids = located["node"].cast(pl.Int64).to_numpy(), tasks["task"].to_numpy()
    forks = nearest_forks(batch.graph, nodes[::2], nodes[1::2])
    ancestors = batch.task_rows([fork[0][0] for fork in forks if fork]).iter_rows(named=True)
    for (dump_index, fault), fork in zip(faults, forks, strict=True):
        ancestor = task_evidence(batch.dumps[dump_index], next(ancestors)) if fork else None
        paths = [ids[path].tolist() for path in fork or ()]
        assert isinstance(fault.evidence.figure, Tasks)
        fault.evidence.figure.ancestry = ancestry_of(ancestor, paths, fault.tasks[:2])
    return yielded

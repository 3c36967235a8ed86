"""The piece of the graph around two unordered tasks, kept with the finding so that it outlasts the dump."""

from collections.abc import Iterable

import numpy as np

from auditor.algorithms.arrays import find
from auditor.algorithms.dag.ancestry import nearest_forks
from auditor.core.figures import Tasks
from auditor.core.findings import Detection
from auditor.core.rule import Gap
from auditor.core.tasks import ancestry_of
from auditor.kinds.runtime.evidence.witness import task_evidence
from auditor.kinds.runtime.model.batch import Batch


def with_ancestry(batch: Batch, yielded: Iterable[tuple[int, Detection | Gap]]) -> list[tuple[int, Detection | Gap]]:
    """Add `ancestry` to the evidence of faults whose first two `tasks` are unordered."""
    yielded = list(yielded)
    faults = [(dump_index, item) for dump_index, item in yielded if isinstance(item, Detection)]
    if not faults:
        return yielded
    sequences = {key: row for row, key in enumerate(batch.sequences.tuples("dump_index", "launch", "seq"))}
    wanted = [
        (sequences[dump_index, one.launch, one.seq], task) for dump_index, one in faults for task in one.tasks[:2]
    ]
    (sequence, task), ids = np.array(wanted).T, batch.tasks["task"]
    nodes = find(batch.tasks["sequence"] << 32 | ids, sequence << 32 | task)
    forks = nearest_forks(batch.graph, nodes[::2], nodes[1::2])
    ancestors = iter(batch.task_rows([fork[0][0] for fork in forks if fork]).records())
    for (dump_index, fault), fork in zip(faults, forks, strict=True):
        ancestor = task_evidence(batch.dumps[dump_index], next(ancestors)) if fork else None
        paths = [ids[path].tolist() for path in fork or ()]
        assert isinstance(fault.evidence.figure, Tasks)
        fault.evidence.figure.ancestry = ancestry_of(ancestor, paths, fault.tasks[:2])
    return yielded

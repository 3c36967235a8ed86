"""A subgraph has no ops.

**Proves:** after GraphPartition, some id below the number of subgraphs belongs to no op. One finding covers
all such ids of a function. A function with no ops at all is left to `no-outcast`.

**Can miss:** a subgraph that a later pass empties.

**Remedy:** this is a fault of the compiler. Report it to PyPTO with `auditor extract`.
"""

from collections.abc import Iterator
from itertools import islice

from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import AFTER_PARTITION, GraphRule, OpDetection

_IDS_KEPT = 100  # the count can be any number


def check(function: Function) -> Iterator[OpDetection]:
    ids = range(function.subgraph_count)
    used = {op.subgraphid for op in function.ops if op.subgraphid in ids}
    if function.ops and len(used) < len(ids):
        empty = list(islice((subgraph for subgraph in ids if subgraph not in used), _IDS_KEPT))
        problem = (
            f"no op is in {len(ids) - len(used):,} of the {len(ids):,} subgraphs, of which the first is {empty[0]}"
        )
        yield OpDetection(problem=problem, details={"subgraphs": empty})


RULE = GraphRule(
    name="subgraph-empty",
    severity="error",
    text=__doc__,
    phases=(AFTER_PARTITION,),
    check=check,
    remedy="report the partition to PyPTO with `auditor extract`",
    has_history=False,
)

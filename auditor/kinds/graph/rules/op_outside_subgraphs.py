"""An op belongs to no subgraph.

**Proves:** after GraphPartition, an op's `subgraphid` is negative or not below the number of subgraphs, so
no task will run it.

**Can miss:** an op that is in the wrong subgraph, and one that a later pass adds.

**Remedy:** this is a fault of the compiler. Report it to PyPTO with `auditor extract`.
"""

from collections.abc import Iterator

from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import AFTER_PARTITION, GraphRule, OpDetection


def check(function: Function) -> Iterator[OpDetection]:
    count = function.subgraph_count
    for op in function.ops:
        if not 0 <= op.subgraphid < count:
            problem = f"{op} has the subgraph id {op.subgraphid}, and the number of subgraphs is {count:,}"
            yield OpDetection(problem=problem, op=op, details={"subgraphs": [op.subgraphid]})


RULE = GraphRule(
    name="op-outside-subgraphs",
    severity="error",
    text=__doc__,
    phases=(AFTER_PARTITION,),
    check=check,
    remedy="report the partition to PyPTO with `auditor extract`",
    has_history=False,
)

"""A subgraph loads a value that it does not use.

**Proves:** after GraphPartition, a view or `COPY_IN` has no consumer of any output in its own subgraph.
On-chip memory does not outlast a task, so readers in other subgraphs never see what it loads.

**Can miss:** a load with readers both in its own subgraph and in others. The file does not show whether a later pass
copies the value for them.

**Remedy:** check any scopes that the kernel sets by hand. Otherwise report it to PyPTO with `auditor extract`.
"""

from collections.abc import Iterator

from auditor.kinds.graph.formats.schema import VIEWS
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.model.partition import cut_off
from auditor.kinds.graph.rule import AFTER_PARTITION, GraphRule, OpDetection


def check(function: Function) -> Iterator[OpDetection]:
    return cut_off(function, VIEWS | {"COPY_IN"}, "outputs")


RULE = GraphRule(
    name="load-without-consumer",
    severity="error",
    text=__doc__,
    phases=(AFTER_PARTITION,),
    check=check,
    remedy="report the partition to PyPTO with `auditor extract`",
    has_history=False,
)

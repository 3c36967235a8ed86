"""A subgraph stores a value that it does not produce.

**Proves:** after GraphPartition, an assemble or `COPY_OUT` has no producer of any input in its own subgraph.
On-chip memory does not outlast a task, so the op has nothing to store.

**Can miss:** an op with only some of its producers elsewhere. The file does not show whether a later pass copies
their values.

**Remedy:** check any scopes that the kernel sets by hand. Otherwise report it to PyPTO with `auditor extract`.
"""

from collections.abc import Iterator

from auditor.kinds.graph.formats.schema import ASSEMBLES
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.model.partition import cut_off
from auditor.kinds.graph.rule import AFTER_PARTITION, GraphRule, OpDetection


def check(function: Function) -> Iterator[OpDetection]:
    return cut_off(function, ASSEMBLES | {"COPY_OUT"}, "inputs")


RULE = GraphRule(
    name="store-without-producer",
    severity="error",
    text=__doc__,
    phases=(AFTER_PARTITION,),
    check=check,
    remedy="report the partition to PyPTO with `auditor extract`",
    has_history=False,
)

"""An op outlives the pass that should replace it.

**Proves:** a `DUPLICATE` or `CONVERT` is left after GenerateMoveOp, or a `REDUCE_ACC` or `ATOMIC_RMW` after
ProcessAtomic. Later passes expect none.

**Can miss:** such an op that a later pass adds. The 0.2.0 wheel has no ProcessAtomic pass.

**Remedy:** this is a fault of the compiler. Report it to PyPTO with `auditor extract`.
"""

from collections.abc import Iterator

from auditor.kinds.graph.formats.passes import after
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import GraphRule, OpDetection

_LOWERED = {after("GenerateMoveOp"): ("DUPLICATE", "CONVERT"), after("ProcessAtomic"): ("REDUCE_ACC", "ATOMIC_RMW")}


def check(function: Function) -> Iterator[OpDetection]:
    for op in function.ops_of(_LOWERED[function.checked_as]):
        yield OpDetection(problem=f"{op} is still there", op=op, tensor=op.outputs[0] if op.outputs else None)


RULE = GraphRule(
    name="leftover-op",
    severity="error",
    text=__doc__,
    phases=tuple(_LOWERED),
    check=check,
    remedy="report to PyPTO, with `auditor extract`, that the pass left this op behind",
)

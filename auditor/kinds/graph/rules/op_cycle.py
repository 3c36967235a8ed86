"""Ops depend on one another's results.

**Proves:** before or after some pass, a set of ops reach one another through the tensors that they write and
read, or an op reads its own output. No order can run them. The finding lists the whole set, and gives a
shortest cycle through its lowest magic. All files that show the cycle share one cause, which names the first.

**Can miss:** a cycle through two tensors that merely share memory, as the file gives those no order.

**Remedy:** if the kernel assembles into a tensor that the assembled value was read from, use a new tensor.
Otherwise a pass made the cycle: report it to PyPTO with `auditor extract`.
"""

from collections.abc import Iterator

from auditor.kinds.graph.model.cycles import find_cycles
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import AFTER_COPY_INSERTION, GraphRule, OpDetection, listed


def check(function: Function) -> Iterator[OpDetection]:
    ops = function.ops
    for cycle in find_cycles([op.magic for op in ops], [op.outputs for op in ops], [op.inputs for op in ops]):
        path = [ops[index] for index in cycle.path]
        subject = (
            f"{len(cycle.members):,} ops depend on one another" if cycle.members[1:] else "an op reads its own output"
        )
        yield OpDetection(
            problem=f"{subject}: {listed(path, ' -> ')}",
            op=path[0],
            ops=[ops[index] for index in cycle.members],
            drawn={"path": [op.magic for op in path]},
            details={"path_tensors": cycle.tensors},
        )


RULE = GraphRule(
    name="op-cycle",
    severity="error",
    text=__doc__,
    phases=None,
    anchors=(AFTER_COPY_INSERTION,),
    check=check,
    remedy="assemble into a new tensor, not one that the value was read from; "
    "else report it to PyPTO with `auditor extract`",
)

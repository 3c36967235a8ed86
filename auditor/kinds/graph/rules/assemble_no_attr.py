"""An assemble does not say where its source goes.

**Proves:** after InferDiscontinuousInput, an assemble has no `attr`, one that does not parse, or an offset
whose rank is not its destination's. `assemble-shift` and `assemble-coverage` then skip that destination.

**Can miss:** an offset that is well formed and wrong.

**Remedy:** check that the kernel gives one offset for each axis. If it does, report it to PyPTO with `auditor extract`.
"""

from collections.abc import Iterator

from auditor.kinds.graph.formats.attributes import placement
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import AFTER_COPY_INSERTION, GraphRule, OpDetection


def check(function: Function) -> Iterator[OpDetection]:
    for destination, assembles in function.assembles.items():
        for op in (assemble.op for assemble in assembles if not assemble.is_placed):
            where, rank = placement(op), len(function.tensors[destination].shape)
            flaw = f"an offset of rank {where.rank}, not {rank}" if where else "no readable `attr`"
            yield OpDetection(
                problem=f"{op} into {function.tensor_text(destination)} has {flaw}", op=op, tensor=destination
            )


RULE = GraphRule(
    name="assemble-no-attr",
    severity="error",
    text=__doc__,
    phases=(AFTER_COPY_INSERTION,),
    check=check,
    remedy="report to PyPTO, with `auditor extract`, that a pass left an assemble without its offset",
)

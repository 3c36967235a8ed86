"""No op reads an input of the function.

**Proves:** before or after DuplicateOp, an incast has no consumer. Usually its only readers were dead
code, which the compiler removed.

**Can miss:** an input whose readers are dead but not yet removed, as the file does not mark the ops that act without
an output; and an argument that the function never mentions, which is no incast.

**Remedy:** use the input in a result that reaches an output, or drop it.
"""

from collections.abc import Iterator

from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import AFTER_DUPLICATION, BEFORE_DUPLICATION, GraphRule, OpDetection


def check(function: Function) -> Iterator[OpDetection]:
    for tensor in function.incasts:
        if tensor not in function.consumers:
            yield OpDetection(problem=f"no op reads the input {function.tensor_text(tensor)}", tensor=tensor)


RULE = GraphRule(
    name="incast-unused",
    severity="warning",
    text=__doc__,
    phases=(BEFORE_DUPLICATION, AFTER_DUPLICATION),
    check=check,
    remedy="use the input in a result that reaches an output, or drop it",
)

"""No op writes an output of the function.

**Proves:** before or after DuplicateOp, an outcast has no producer, so it keeps what its memory held.

**Can miss:** an output that is written only in part, since other iterations may write the rest.

**Remedy:** write the output. If the kernel does, a pass dropped the write: report it to PyPTO with `auditor extract`.
"""

from collections.abc import Iterator

from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import AFTER_DUPLICATION, BEFORE_DUPLICATION, GraphRule, OpDetection


def check(function: Function) -> Iterator[OpDetection]:
    for tensor in function.outcasts:
        if tensor not in function.producers:
            yield OpDetection(problem=f"no op writes the output {function.tensor_text(tensor)}", tensor=tensor)


RULE = GraphRule(
    name="outcast-unwritten",
    severity="warning",
    text=__doc__,
    phases=(BEFORE_DUPLICATION, AFTER_DUPLICATION),
    check=check,
    remedy="write the output; if the kernel does, a pass dropped the write, "
    "so report it to PyPTO with `auditor extract`",
)

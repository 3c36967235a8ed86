"""A function has no inputs.

**Proves:** before or after DuplicateOp, `incasts` is empty, so the results depend on no tensor. That is
correct for a kernel that only fills its output.

**Can miss:** a function that lost only some of its inputs, as the file does not say which it should have.

**Remedy:** if the kernel should read something, check that the value read reaches an output.
"""

from collections.abc import Iterator

from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import AFTER_DUPLICATION, BEFORE_DUPLICATION, GraphRule, OpDetection


def check(function: Function) -> Iterator[OpDetection]:
    if not function.incasts:
        yield OpDetection(problem="the function has no inputs")


RULE = GraphRule(
    name="no-incast",
    severity="warning",
    text=__doc__,
    phases=(BEFORE_DUPLICATION, AFTER_DUPLICATION),
    check=check,
    remedy="none is needed if the function only fills its output; otherwise see why its reads were dropped",
)

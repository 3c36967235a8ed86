"""A function has no outputs.

**Proves:** before or after DuplicateOp, `outcasts` is empty, so running the function has no effect. It is
reported whether or not the function has inputs.

**Can miss:** a function that lost only some of its outputs, as the file does not say which it should have.

**Remedy:** store the result in an output. `out = result` only rebinds the name; write `out[:] = result`.
In PyPTO 0.2.0, `out[:] = x` makes no op at all if `x` is an unchanged input.
"""

from collections.abc import Iterator

from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import AFTER_DUPLICATION, BEFORE_DUPLICATION, GraphRule, OpDetection


def check(function: Function) -> Iterator[OpDetection]:
    if not function.outcasts:
        yield OpDetection(problem="the function has no outputs, so it has no effect")


RULE = GraphRule(
    name="no-outcast",
    severity="error",
    text=__doc__,
    phases=(BEFORE_DUPLICATION, AFTER_DUPLICATION),
    check=check,
    remedy="store the result in an output, as in `out[:] = result`",
)

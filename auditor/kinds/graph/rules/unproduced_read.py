"""An op reads a tensor that nothing produces and that is no input.

**Proves:** before RemoveRedundantReshape, as the kernel was written, an op reads memory that holds no
defined value. A view that only gives an `ASSEMBLE_SSA` its destination reads nothing, and is exempt.

**Can miss:** a tensor that is written only in part, as the file does not show whether the rest is used, and an input
that no earlier loop wrote. `unwritten-read` looks for both in a runtime dump.

**Remedy:** write the tensor before reading it, or pass it in as an argument.
"""

from collections.abc import Iterator

from auditor.kinds.graph.formats.passes import before
from auditor.kinds.graph.formats.schema import VIEWS, Op
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import GraphRule, OpDetection, by_magic


def check(function: Function) -> Iterator[OpDetection]:
    for tensor in sorted(function.consumers.keys() - function.producers.keys() - set(function.incasts)):
        readers = [op for op in by_magic(function.consumers[tensor]) if not _names_a_destination(function, op)]
        for op in readers:
            problem = f"{op} reads {function.tensor_text(tensor)}, which no op produces and which is no input"
            yield OpDetection(problem=problem, op=op, tensor=tensor)


def _names_a_destination(function: Function, op: Op) -> bool:
    """RemoveUndrivenView deletes such a view."""
    if op.opcode not in VIEWS:
        return False
    window = op.outputs[0]
    users = function.consumers.get(window, ())
    return bool(users) and all(user.opcode == "ASSEMBLE_SSA" and user.inputs[0] != window for user in users)


RULE = GraphRule(
    name="unproduced-read",
    severity="error",
    text=__doc__,
    phases=(before("RemoveRedundantReshape"),),
    check=check,
    remedy="write the tensor before reading it, or pass it in as an argument",
)

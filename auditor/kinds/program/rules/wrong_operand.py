"""An op gets one tensor both as its values and as their indices.

**Proves:** `PAIRARGMAX` or `PAIRARGMIN`, which merge two partial results of `argmax` or `argmin`, has the same input
in the place of the values and in that of the indices. A compiler that spilled one of the two has done that.

**Can miss:** a wrong operand of any other op. The tile graph is rewired along with the leaf, and so cannot tell.

**Remedy:** report it to PyPTO with `auditor extract`.
"""

from functools import partial

from auditor.kinds.program.evidence.words import op_text
from auditor.kinds.program.rule import Argument, Code, Mark, ProgramRule, Suspect, Suspects

_MERGES = "PAIRARGMAX", "PAIRARGMIN"


def check(code: Code) -> Suspects:
    for step in [step for step, op in enumerate(code.ops) if op.opcode in _MERGES]:
        inputs = code.ops[step].ioperands
        for values, indices in zip(inputs[::2], inputs[1::2], strict=False):
            if values == indices:
                yield Suspect((step,), partial(_argument, code, step, values))


def _argument(code: Code, step: int, tensor: int) -> Argument:
    return Argument(
        problem=f"{op_text(code, step)} gets tensor {tensor} both as its values and as their indices.",
        marks=[Mark(step, f"reads tensor {tensor} twice")],
        cause="PyPTO alone makes this op and chooses its operands",
        at_fault="PyPTO",
    )


RULE = ProgramRule(name="wrong-operand", severity="error", text=__doc__, check=check, needs_order=False)

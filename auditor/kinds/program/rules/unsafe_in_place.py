"""An op writes its output over an input of another shape, although it must not work in place.

**Proves:** the output has the buffer of an input whose shape differs, and PyPTO's own table of opcodes, on master,
forbids this op to reuse a buffer. It is a warning, since the program does not show what the op does inside itself.

**Can miss:** an op that is unsafe in place and that PyPTO does not know to be, or one whose shapes are equal.

**Remedy:** report it to PyPTO with `auditor extract`.
"""

from functools import partial

import numpy as np

from auditor.algorithms.columns import Record
from auditor.kinds.program.evidence.words import access_mark, bytes_text, op_text, tensor_text
from auditor.kinds.program.model.forms import UB
from auditor.kinds.program.opcodes import NEVER_IN_PLACE
from auditor.kinds.program.rule import Argument, Code, ProgramRule, Suspect, Suspects


def check(code: Code) -> Suspects:
    accesses = code.accesses.where(code.accesses["memory"] == UB)
    reads, writes = accesses.where(~accesses["writes"]), accesses.where(accesses["writes"])
    over = reads.find_in(writes, "step", "mem_id", "low")
    for row in np.flatnonzero(over >= 0).tolist():
        if code.ops[reads["step"][row]].opcode in NEVER_IN_PLACE:
            read, write = reads.record(row), writes.record(over[row])
            if code.tensors[read["tensor"]].shape != code.tensors[write["tensor"]].shape:
                yield Suspect((read["step"],), partial(_argument, code, read, write))


def _argument(code: Code, read: Record, write: Record) -> Argument:
    shapes = ["x".join(map(str, code.tensors[access["tensor"]].shape or ())) for access in (write, read)]
    return Argument(
        problem=f"{op_text(code, write['step'])} writes its output, of shape {shapes[0]}, over its input "
        f"{tensor_text(code, read)}, of shape {shapes[1]}, in {bytes_text(code, read, write)}.",
        marks=[access_mark(code, write)],
        holders={read["access"]: "needed", write["access"]: "intruding"},
        doubt="PyPTO's master forbids this op to work in place, but the program does not show what it does inside",
    )


RULE = ProgramRule(name="unsafe-in-place", severity="warning", text=__doc__, check=check, needs_order=False)

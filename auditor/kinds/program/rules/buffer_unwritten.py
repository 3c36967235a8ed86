"""An op reads a buffer that nothing has written.

**Proves:** no op of the task writes that value to those bytes, on chip or in the workspace, or each that does comes
after the read.

**Can miss:** a tensor that is written only in part.

**Remedy:** if the task spills, smaller tiles may avoid it. In any case report it to PyPTO with `auditor extract`.
"""

from functools import partial

import numpy as np

from auditor.kinds.program.evidence.words import access_mark, buffer_remedy, bytes_text, op_text, tensor_text
from auditor.kinds.program.model.forms import DDR
from auditor.kinds.program.rule import Argument, Code, ProgramRule, Suspect, Suspects


def check(code: Code) -> Suspects:
    reads, writes = code.buffers.reads, code.buffers.writes
    reads = reads.where(code.buffers.producers(reads) < 0)
    if len(reads):
        first_writes = np.append(writes["access"], -1)[reads.find_in(writes, "value")]
        for (step, read), write in zip(reads.tuples("step", "access"), first_writes.tolist(), strict=True):
            yield Suspect((step,), partial(_argument, code, read, write))


def _argument(code: Code, access: int, first_write: int) -> Argument:
    read = code.accesses.record(access)
    problem = f"{op_text(code, read['step'])} reads {tensor_text(code, read)} in {bytes_text(code, read)}"
    argument = Argument(
        problem=f"{problem}, which no op of the task writes.",
        marks=[access_mark(code, read)],
        remedy=buffer_remedy(code, read),
        holders={read["access"]: "unwritten"},
    )
    if first_write >= 0:
        write = code.accesses.record(first_write)
        is_late = write["core"] != read["core"] or write["step"] > read["step"]
        how = "before {} writes it" if is_late else "of which {} writes only another part"
        argument.problem = f"{problem}, {how.format(op_text(code, write['step']))}."
        argument.marks = [*argument.marks, access_mark(code, write)]
    if read["memory"] != DDR:  # in the workspace it can be a tensor that the kernel declares and never fills
        argument.at_fault, argument.cause = "PyPTO", "PyPTO alone orders the ops of a task and places their buffers"
    return argument


RULE = ProgramRule(name="buffer-unwritten", severity="error", text=__doc__, check=check)

"""Two ops of a task touch the same bytes, at least one writes, and no flag or barrier orders them.

**Proves:** the two can run at once, on two pipes, on two cores of a wrap, or on one pipe that does not keep its own
order. Only S does, and V outside the 910. It is a warning for two ops more than 32 apart on one pipe, for two writes on
M, MTE1 or FIX, and for a read and a write of a tensor in DDR whose windows are known only at run time.

**Can miss:** two stores into DDR whose windows are known only at run time, and pieces of one buffer whose places the
program does not record. A program with no `BAR.V` at all is not known to be for the 910, so its V counts as in order.

**Remedy:** make two stores of the kernel disjoint. Anything else is the compiler's:
report it to PyPTO with `auditor extract`.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from auditor.algorithms.columns import Record
from auditor.core.rule import Gap
from auditor.kinds.program.evidence.words import (
    access_mark,
    bytes_text,
    core_text,
    op_text,
    pipe_text,
    tensor_name,
    tensor_text,
)
from auditor.kinds.program.model.forms import DDR, IS_INDEXED, Role
from auditor.kinds.program.model.races import races_by_address, races_in_ddr
from auditor.kinds.program.model.search import Pairs
from auditor.kinds.program.model.windows import CallWindows
from auditor.kinds.program.opcodes import Pipe
from auditor.kinds.program.rule import COMPILER_SYNCS, Argument, Code, ProgramRule, Suspect, Suspects, UnitGap

# The most instructions that the queue of any pipe holds, according to Huawei's msSanitizer.
_QUEUE_DEPTH = 32
_FAR_APART = f"they are more than {_QUEUE_DEPTH} ops apart on one pipe, whose queue may not hold both"
_UNDOCUMENTED = "Huawei documents overlapping writes on one pipe as a race only for MTE2 and MTE3"
_UNDECIDED = "the program does not say whether their windows meet"
_UNORDERED_INDEXED = "PyPTO does not order an indexed store with the copies of its tensor"


def check(code: Code) -> Suspects:
    ddr = races_in_ddr(code)
    for unit in sorted(ddr.windows.unread):
        why = "lacks the attr of a copy or of a call, so unordered copies of one tensor could not be compared"
        yield UnitGap(unit, Gap(f"{code.units[unit].name} {why}"))
    for pairs in races_by_address(code, code.buffers):
        yield from _suspects(code, pairs)
    for pairs in ddr.meeting:
        yield from _suspects(code, pairs, ddr.windows)
    for pairs in ddr.undecided:
        yield from _suspects(code, pairs.where(~pairs.seekers["is_placed"]), doubt=_UNDECIDED)
        yield from _suspects(code, pairs.where(pairs.seekers["is_placed"]))


def _suspects(
    code: Code, pairs: Pairs, windows: CallWindows | None = None, doubt: str | None = None
) -> Iterator[Suspect]:
    if not len(pairs.found):
        return
    second, first = pairs
    turns = code.turns_on_pipe(code.steps["role"] == Role.OP)
    is_one_pipe = (first["core"] == second["core"]) & (first["start"] == second["start"])
    is_far = (
        is_one_pipe & (first["end"] == second["end"]) & (turns[second["step"]] - turns[first["step"]] > _QUEUE_DEPTH)
    )
    are_by_address = (first["memory"] != DDR) | (first["value"] != second["value"])
    are_writes_on_one_pipe = is_one_pipe & are_by_address & first["writes"] & second["writes"]
    is_undocumented = are_writes_on_one_pipe & ~np.isin(first["start"], (Pipe.MTE2, Pipe.MTE3))
    doubts = doubt, _UNDOCUMENTED, _FAR_APART
    columns = first["step"], second["step"], np.where(is_far, 2, is_undocumented)
    for row, (one, other, why) in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
        yield Suspect((one, other), partial(_argument, code, pairs, row, windows, doubts[why]), None, bool(doubts[why]))


def _argument(code: Code, pairs: Pairs, row: int, windows: CallWindows | None, doubt: str | None) -> Argument:
    second, first = pairs.records(row)
    shared = bytes_text(code, first, second) if first["is_placed"] else tensor_text(code, first)
    if windows:
        rank = len(code.tensors[first["tensor"]].shape or ())
        shared = f"{windows.shared_text(first['window'], second['window'], rank)} of {tensor_text(code, first)}"
    deeds = "both write" if first["writes"] == second["writes"] else "read and write"
    deeds = "write and read" if first["writes"] and not second["writes"] else deeds
    argument = Argument(
        problem=f"{op_text(code, first['step'])} and {op_text(code, second['step'])} {deeds} {shared}, and are not "
        f"ordered: {_missing(code, first, second)} is missing between them.",
        marks=[access_mark(code, second), access_mark(code, first)],
        doubt=doubt,
        tensor=tensor_name(code, first),
        missing=(first["step"], second["step"]),
    )
    if windows and first["writes"] and second["writes"]:
        argument.cause = "two stores of the kernel overlap, and PyPTO puts no barrier between the stores of one task"
        argument.remedy = "store only what the other store leaves, so that the two windows are apart"
    elif not doubt:
        is_indexed = (first["traits"] | second["traits"]) & IS_INDEXED and first["memory"] == DDR
        argument.at_fault, argument.cause = "PyPTO", _UNORDERED_INDEXED if is_indexed else COMPILER_SYNCS
    return argument


def _missing(code: Code, first: Record, second: Record) -> str:
    source, target = pipe_text(first["end"]), pipe_text(second["start"])
    if first["core"] != second["core"]:
        cores = core_text(code, first["step"]), core_text(code, second["step"])
        return f"a flag between {source} of {cores[0]} and {target} of {cores[1]}"
    return f"a barrier on {source}" if source == target else f"a flag from {source} to {target}"


RULE = ProgramRule(name="pipe-race", severity="error", text=__doc__, check=check)

"""A tensor does not fit its buffer, or the buffer does not fit its memory.

**Proves:** on chip, a raw tensor has more bytes than the range that it was given, or the range ends past the memory's
capacity. Where the program does not tell the chip, the largest capacity counts.

**Can miss:** a range past the end of a memory other than UB, L1, L0A, L0B and L0C.

**Remedy:** report it to PyPTO with `auditor extract`.
"""

from functools import partial
from math import prod

import numpy as np

from auditor.algorithms.columns import Record
from auditor.core.rule import Gap
from auditor.kinds.program.evidence.words import access_mark, bytes_text, memory_text, tensor_text
from auditor.kinds.program.model.forms import DDR, L0A, L0B, L0C, L1, UB
from auditor.kinds.program.rule import COMPILER_PLACES, Argument, Code, ProgramRule, Suspect, Suspects, UnitGap

_KIB = {
    "910": {UB: 192, L1: 512, L0A: 64, L0B: 64, L0C: 128},
    "950": {UB: 248, L1: 512, L0A: 64, L0B: 64, L0C: 256},
    None: {UB: 248, L1: 1024, L0A: 64, L0B: 64, L0C: 256},
}


def check(code: Code) -> Suspects:
    buffers = code.accesses.where(code.accesses["memory"] != DDR).distinct("unit", "raw", "low", "high")
    capacities = [_KIB[unit.program.chip] for unit in code.units]
    is_unknown = np.zeros(len(code.units), np.bool_)
    for row, (unit, tensor, memory, low, high) in enumerate(buffers.tuples("unit", "tensor", "memory", "low", "high")):
        raw = code.raws[tensor]
        shape, nibbles = raw.rawshape or (), raw.nibbles
        if not nibbles or min(shape, default=0) < 0:
            is_unknown[unit] = True
        elif (needed := (prod(shape) * nibbles + 1) // 2) > high - low:
            access = buffers.record(row)
            yield Suspect((access["step"],), partial(_argument, code, access, f"but it has {needed:,} bytes"), "range")
        if memory in capacities[unit] and (low < 0 or high > capacities[unit][memory] << 10):
            access = buffers.record(row)
            why = f"but {memory_text(code, access)} has only {capacities[unit][memory] << 10:,} bytes"
            yield Suspect((access["step"],), partial(_argument, code, access, why), "capacity")
    for unit in np.flatnonzero(is_unknown).tolist():
        yield UnitGap(unit, Gap(f"{code.units[unit].name} has a tensor on chip whose datatype or size is unknown"))


def _argument(code: Code, access: Record, why: str) -> Argument:
    return Argument(
        problem=f"The buffer of {tensor_text(code, access)} is {bytes_text(code, access)}, {why}.",
        marks=[access_mark(code, access)],
        holders={access["access"]: "misfit"},
        cause=COMPILER_PLACES,
        at_fault="PyPTO",
    )


RULE = ProgramRule(name="buffer-too-small", severity="error", text=__doc__, check=check, needs_order=False)

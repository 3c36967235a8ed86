"""Names for cores, memories, bytes and ops."""

from auditor.algorithms.columns import Record
from auditor.kinds.program.model.batch import Batch
from auditor.kinds.program.model.forms import CORES, DDR, L1, UB
from auditor.kinds.program.opcodes import Pipe
from auditor.kinds.program.rule import REPORT, Mark

_MEMORIES = {0: "UB", 1: "L1", 2: "L0A", 3: "L0B", 4: "L0C", 5: "FIX", 6: "FIX_QUANT_PRE", 12: "BT"}
_MEMORIES |= {21: "L0AMX", 22: "L0BMX"}
# Symbols that the compiler makes up.
_GENERATED = ("INCAST_", "OUTCAST_", "TENSOR_", "Workspace")


def op_text(batch: Batch, step: int) -> str:
    return f"{batch.ops[step].opcode} {batch.ops[step].opmagic}"


def pipe_text(pipe: int) -> str:
    return Pipe(pipe).name


def core_text(batch: Batch, step: int) -> str:
    """Outside a wrap, only the memories tell the sort of core. Kirin has one that does both sorts of work."""
    unit = batch.steps["unit"][step]
    if batch.units[unit].is_wrap:
        return CORES[batch.steps["core"][step]]
    has_vector, has_cube = batch.uses_memory[unit, UB], batch.uses_memory[unit, L1]
    return "AI core" if has_vector == has_cube else "AIV" if has_vector else "AIC"


def buffer_remedy(batch: Batch, access: Record) -> str:
    if batch.uses_memory[access["unit"], DDR]:
        return f"try smaller tiles, so that the task need not spill, and {REPORT}"
    return REPORT


def memory_text(batch: Batch, access: Record) -> str:
    if access["memory"] == DDR:
        return "the workspace" if access["is_placed"] else "DDR"
    is_one_of_two = access["memory"] == UB and batch.units[access["unit"]].is_wrap
    name = _MEMORIES.get(access["memory"], f"memory {access['memory']}")
    return f"{CORES[access['owner']]}'s {name}" if is_one_of_two else name


def bytes_text(batch: Batch, *accesses: Record) -> str:
    """The bytes that all of these have."""
    low, high = shared_bytes(*accesses)
    return f"bytes [{low}:{high}] of {memory_text(batch, accesses[0])}"


def shared_bytes(*accesses: Record) -> tuple[int, int]:
    return max(access["low"] for access in accesses), min(access["high"] for access in accesses)


def tensor_name(batch: Batch, access: Record) -> str | None:
    """The name that the kernel gives to a tensor in DDR."""
    symbol = batch.raws[access["tensor"]].symbol
    return symbol if symbol and access["memory"] == DDR and not symbol.startswith(_GENERATED) else None


def tensor_text(batch: Batch, access: Record) -> str:
    return f"'{name}'" if (name := tensor_name(batch, access)) else f"tensor {access['magic']}"


def access_mark(batch: Batch, access: Record) -> Mark:
    place = bytes_text(batch, access) if access["is_placed"] else "DDR"
    does = f"{'writes' if access['writes'] else 'reads'} {tensor_text(batch, access)} in {place}"
    return Mark(access["step"], does, access["access"])


def signal_mark(batch: Batch, signal: Record) -> Mark:
    form = batch.form(signal["step"])
    return Mark(signal["step"], f"{'sets' if form.role.name == 'SET' else 'waits for'} {form.flags[signal['nth']]}")

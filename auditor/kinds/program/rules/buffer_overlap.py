"""A buffer is overwritten while its value is still needed.

**Proves:** between the op that writes a value and one that reads it, another value is written to its bytes, on chip or
in the workspace. Or an op's output overlaps another of its operands that has a buffer of its own.

**Can miss:** an op that overwrites more than its operands' ranges.

**Remedy:** if `pypto.scatter` overwrote its input, give it a copy such as `v * 1.0`. If the task spills, smaller tiles
may avoid it. On the 950, try the pass option `sg_set_tunevf_mode=1`. In any case report it to PyPTO with
`auditor extract`.
"""

from functools import partial

import numpy as np

from auditor.algorithms.arrays import Ints
from auditor.algorithms.columns import Columns
from auditor.kinds.program.evidence.words import access_mark, buffer_remedy, bytes_text, op_text, tensor_text
from auditor.kinds.program.model.search import Pairs, first_not_preceding, search
from auditor.kinds.program.rule import COMPILER_PLACES, REPORT, Argument, Code, ProgramRule, Suspect, Suspects


def check(code: Code) -> Suspects:
    yield from _between_ops(code)
    yield from _within_ops(code)


def _between_ops(code: Code) -> Suspects:
    buffers, order = code.buffers, code.order
    # Where the lists have all the order, only a write that is listed after the value's first can intrude.
    first_write = np.full(len(code.accesses), len(code.steps))
    np.minimum.at(first_write, buffers.writes["value"], buffers.writes["step"])
    first_write[code.accesses["value"][~code.is_listed_in_order[code.accesses["unit"]]]] = -1

    def preceding(reads: Columns, kinds: Columns) -> tuple[Ints, Ints]:
        return first_write[reads["value"]], first_not_preceding(order, reads, kinds)

    def preceding_intruder(reads: Columns, kinds: Columns) -> tuple[Ints, Ints]:
        return np.full(len(reads), -1), first_not_preceding(order, code.steps.take(reads["intruder"]), kinds)

    pairs = search(buffers.reads, buffers.writes, preceding, same="space", unlike="value")
    producers = buffers.producers(pairs.seekers.with_columns(intruder=pairs.found["step"]), preceding_intruder)
    pairs, producers = pairs.where(producers >= 0), producers[producers >= 0]
    # The mistake is the op that works in place, or the buffer that is freed early, whoever else is involved.
    is_in_place = pairs.found["mem_id"] == pairs.seekers["mem_id"]
    steps = np.where(is_in_place, pairs.found["step"], code.accesses["step"][producers])
    for row, (step, own) in enumerate(zip(steps.tolist(), is_in_place.tolist(), strict=True)):
        yield Suspect(
            (step,), partial(_overwritten, code, pairs, row, producers[row]), "in place" if own else "freed early"
        )


def _overwritten(code: Code, pairs: Pairs, row: int, producer: int) -> Argument:
    read, write = pairs.records(row)
    writer, made = op_text(code, write["step"]), code.accesses.record(producer)
    argument = Argument(
        problem=f"{writer} overwrites {bytes_text(code, read, write)}, where {op_text(code, made['step'])} has put "
        f"{tensor_text(code, read)} and {op_text(code, read['step'])} later reads it.",
        marks=[access_mark(code, write), access_mark(code, read)],
        context=[made["step"]],
        holders={read["access"]: "needed", write["access"]: "intruding"},
        remedy=buffer_remedy(code, write),
        cause=COMPILER_PLACES,
        at_fault="PyPTO",
    )
    if write["mem_id"] == read["mem_id"] and code.ops[write["step"]].opcode == "SCATTER_ELEMENT":
        argument.cause = "PyPTO runs pypto.scatter in place, although it is documented to leave its input as it is"
        argument.remedy = (
            f"scatter into a copy, as in pypto.scatter(v * 1.0, ...) (pypto.clone is optimised away), and {REPORT}"
        )
    elif write["mem_id"] == read["mem_id"]:
        argument.cause = f"PyPTO lets {code.ops[write['step']].opcode} work in place on a value that is still needed"
    return argument


def _within_ops(code: Code) -> Suspects:
    accesses = code.buffers.accesses
    accesses = accesses.with_columns(operands=accesses.groups("step", "space").number)

    def own_step(writes: Columns, _: Columns) -> tuple[Ints, Ints]:
        return writes["step"] - 1, writes["step"] + 1

    pairs = search(accesses.where(accesses["writes"]), accesses, own_step, same="operands", unlike="mem_id")
    for row, step in enumerate(pairs.seekers["step"].tolist()):
        yield Suspect((step,), partial(_operands_overlap, code, pairs, row), "own operands")


def _operands_overlap(code: Code, pairs: Pairs, row: int) -> Argument:
    write, other = pairs.records(row)
    return Argument(
        problem=f"{op_text(code, write['step'])} writes {tensor_text(code, write)} over its own operand, "
        f"{tensor_text(code, other)}, in {bytes_text(code, write, other)}, although the two are different buffers.",
        marks=[access_mark(code, write)],
        holders={other["access"]: "needed", write["access"]: "intruding"},
        remedy=buffer_remedy(code, write),
        cause=COMPILER_PLACES,
        at_fault="PyPTO",
    )


RULE = ProgramRule(name="buffer-overlap", severity="error", text=__doc__, check=check)

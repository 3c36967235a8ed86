"""Why two accesses of a sequence are not ordered, as far as the dump proves it, and what to do about it.

A kernel's author cannot add an edge, so every remedy is a change to the source or a report to PyPTO.
"""

from functools import cache
from typing import Literal, NamedTuple

from auditor.kinds.runtime.evidence.witness import Row, Site, loop_label, root_name
from auditor.kinds.runtime.formats.tables import CELL_TABLE, STATIC
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.model.names import is_unrolled


class Side(NamedTuple):
    row: Row
    site: Site


class Explanation(NamedTuple):
    """`relation` ends a sentence about the two accesses."""

    remedy: str
    cause: str | None = None
    at_fault: Literal["kernel", "PyPTO"] | None = None
    relation: str = "are not ordered"


_REPORT = "report it to PyPTO with `auditor extract`"
BARRIER = "submit_before_loop=True"
INNER_BARRIER = f"wrap the loop's body in an inner loop(1, {BARRIER})"
_KERNEL_RELIES = "the kernel relies on an order that PyPTO does not keep"

# In a remedy, `{order}` stands for the barrier that orders the two accesses.
_IN_DOUBT = Explanation("check whether the two can touch the same elements; if so, make their boxes disjoint")
_OVERRUN = Explanation("mend the out-of-bounds access first", "one of them leaves its tensor's bounds")
_REUSED = Explanation(_REPORT, "PyPTO gave the memory of one buffer to another too early", "PyPTO")
_SHARED = Explanation(
    "pass tensors that do not overlap, for example a clone() of the one that is read",
    "the caller passed the same memory as both arguments, and PyPTO takes arguments to be apart",
    "kernel",
)
_ONE_ITERATION = Explanation(f"store once, or make the boxes disjoint; if the kernel's already are, {_REPORT}")
_UNROLLED = Explanation("store once, or make the boxes disjoint; if they are two unrolled iterations, {order}")
_OPEN = Explanation(f"make the boxes disjoint, or {{order}}; if the kernel's boxes already are disjoint, {_REPORT}")
_UNTRACKED = Explanation(
    "make the iterations' boxes disjoint, or {order}",
    f"{_KERNEL_RELIES}, as before 9.3 it does not track an argument that only one loop uses",
    "kernel",
)
LOST_AFTER_WRITE = Explanation(
    f"{_REPORT}; meanwhile, {{order}}", "PyPTO lost the edge from a write to a later read", "PyPTO"
)
_REFILLED = Explanation(
    "use a new buffer for each round, or {order}",
    f"{_KERNEL_RELIES}, as a write waits for earlier readers only in a tensor that two or more loops write in pieces",
    "kernel",
)
_LOST_AFTER_READ = LOST_AFTER_WRITE._replace(cause="PyPTO lost the edge from a read to a later write")
_TWO_WRITES = Explanation("make the boxes disjoint, or drop parallel=True from the stores if they have it, or {order}")


def explain_race(dump: Dump, first: Side, second: Side, is_certain: bool) -> Explanation:
    explanation = proved_cause(dump, first, second) if is_certain else _IN_DOUBT
    roots = first.row["root"], second.row["root"]
    loop = "later" if first.row["write"] == second.row["write"] else "writing" if second.row["write"] else "reading"
    if loop_label(dump, roots[0]) != loop_label(dump, roots[1]):
        order = f"set {BARRIER} on the {loop} loop"
    elif _statement(dump, roots[0]) == _statement(dump, roots[1]):
        order = INNER_BARRIER  # a barrier ends the sequence only on entry to its loop
    else:  # two parts of one loop, or two loops of one name: this orders either
        order = INNER_BARRIER.replace("the loop's", f"the {loop} loop's")
    return _with_order(explanation, order)


def _statement(dump: Dump, root: int) -> str | None:
    return dump.program.statement(dump.roots[root].hash) if dump.program and root in dump.roots else None


@cache
def _with_order(explanation: Explanation, order: str) -> Explanation:
    return explanation._replace(remedy=explanation.remedy.format(order=order))


def proved_cause(dump: Dump, first: Side, second: Side) -> Explanation:
    """The first case that applies is all that the dump proves."""
    earlier, later = first.row, second.row
    if earlier["overruns"] or later["overruns"]:
        return _OVERRUN
    if earlier.get("sharer") != later.get("sharer"):
        return _SHARED
    if not is_one_buffer(earlier, later):
        return _REUSED
    if earlier["instance"] == later["instance"]:
        return _UNROLLED if is_unrolled(root_name(dump, earlier["root"]) or "") else _ONE_ITERATION
    slots = _common_slots(first, second)
    if len(slots) != 1 or not (dump.is_intact(STATIC) and dump.is_intact(CELL_TABLE)) or min(slots) not in dump.slots:
        return _OPEN
    (slot,) = slots
    readers, writers = dump.readers_of(slot), dump.writers_of(slot)
    is_lone_argument = not dump.slots[slot].is_internal and len(readers | writers) == 1
    if is_lone_argument and dump.policies.get(slot) != "partial":
        return _OPEN if earlier["is_from_9_3"] else _UNTRACKED
    if not later["write"]:
        return LOST_AFTER_WRITE
    if not earlier["write"]:
        return _REFILLED if dump.policies.get(slot) == "fullcover" or len(writers) == 1 else _LOST_AFTER_READ
    return _TWO_WRITES


def _common_slots(first: Side, second: Side) -> frozenset[int]:
    """A side whose slot is not known has the other's, if its root takes that slot and sees the same shape."""
    known = first.site.slots & second.site.slots
    if (first.site.slots and second.site.slots) or first.row["extent"] != second.row["extent"]:
        return known
    return (first.site.slots | second.site.slots).intersection(first.row["slots"], second.row["slots"])


def is_one_buffer(first: Row, second: Row) -> bool:
    if first.get("sharer") != second.get("sharer"):
        return False
    if first["is_scratch"] and second["is_scratch"]:
        return all(first[key] == second[key] for key in ("base", "end", "instance", "magic"))
    # One root can see an argument's exact size, and another the size rounded up.
    return bool(first["base"] == second["base"] and (first["end"] == second["end"] or first["is_argument"]))

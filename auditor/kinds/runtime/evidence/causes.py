"""Why two accesses of a sequence are not ordered, as far as the dump proves it, and what to do about it.

A kernel's author cannot add an edge, so every remedy is a change to the source or a report to PyPTO.
"""

from typing import Literal, NamedTuple

from auditor.kinds.runtime.evidence.witness import Row, Site
from auditor.kinds.runtime.formats.tables import CELL_TABLE, STATIC
from auditor.kinds.runtime.model.dump import Dump


class Side(NamedTuple):
    row: Row
    site: Site


class Explanation(NamedTuple):
    """`relation` ends a sentence about the two accesses."""

    remedy: str
    cause: str | None = None
    at_fault: Literal["kernel", "PyPTO"] | None = None
    relation: str = "are not ordered"


_REPORT = "report this dump to PyPTO"
_BARRIER = "submit_before_loop=True"

_IN_DOUBT = Explanation("check whether the two can touch the same elements; if so, make their boxes disjoint")
_OVERRUN = Explanation("mend the out-of-bounds access first", "one of them leaves its tensor's bounds")
_REUSED = Explanation(_REPORT, "PyPTO gave the memory of one buffer to another too early", "PyPTO")
_ONE_ITERATION = Explanation(f"store once, or make the boxes disjoint; if the kernel's already are, {_REPORT}")
_OPEN = Explanation(f"make the boxes disjoint; if the kernel's already are, or it reads after writing, {_REPORT}")
_UNTRACKED = Explanation(
    f"make the iterations' boxes disjoint, or wrap the loop's body in an inner loop(1, {_BARRIER})",
    "the kernel relies on an order that PyPTO does not keep, as it does not track an argument that only one loop uses",
    "kernel",
)
_LOST_AFTER_WRITE = Explanation(
    f"{_REPORT}; meanwhile, set {_BARRIER} on the reading loop",
    "PyPTO lost the edge from a write to a later read",
    "PyPTO",
)
_REFILLED = Explanation(
    f"use a new buffer for each round, or set {_BARRIER} on the writing loop",
    "the kernel relies on an order that PyPTO does not keep, as a write waits for earlier readers only in a tensor "
    "that two or more loops write in pieces",
    "kernel",
)
_LOST_AFTER_READ = Explanation(_REPORT, "PyPTO lost the edge from a read to a later write", "PyPTO")
_TWO_WRITES = Explanation("make the boxes disjoint, or drop parallel=True from the stores if they have it")


def explain_race(dump: Dump, first: Side, second: Side, is_certain: bool) -> Explanation:
    """The first case that applies is all that the dump proves."""
    earlier, later = first.row, second.row
    if not is_certain:
        return _IN_DOUBT
    if earlier["overruns"] or later["overruns"]:
        return _OVERRUN
    if not is_one_buffer(earlier, later):
        return _REUSED
    if earlier["instance"] == later["instance"]:
        return _ONE_ITERATION
    slots = first.site.slots & second.site.slots
    if len(slots) != 1 or not (dump.is_intact(STATIC) and dump.is_intact(CELL_TABLE)) or min(slots) not in dump.slots:
        return _OPEN
    (slot,) = slots
    readers, writers = dump.readers_of(slot), dump.writers_of(slot)
    if not dump.slots[slot].is_internal and len(readers | writers) == 1:
        return _UNTRACKED
    if not later["write"]:
        return _LOST_AFTER_WRITE
    if not earlier["write"]:
        return _REFILLED if dump.policies.get(slot) == "fullcover" or len(writers) == 1 else _LOST_AFTER_READ
    return _TWO_WRITES


def is_one_buffer(first: Row, second: Row) -> bool:
    if first["is_scratch"] and second["is_scratch"]:
        return all(first[key] == second[key] for key in ("base", "end", "instance", "magic"))
    # One root can see an argument's exact size, and another the size rounded up.
    return bool(first["base"] == second["base"] and (first["end"] == second["end"] or first["is_argument"]))

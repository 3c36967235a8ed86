"""Which slot an access belongs to, and whether its buffer is a kernel argument. The memory file says neither."""

from collections import Counter, defaultdict
from functools import cache

import numpy as np

from auditor.algorithms.arrays import Bools, distinct_below, marks
from auditor.algorithms.columns import Array, Columns, objects
from auditor.core.rule import Gap
from auditor.kinds.runtime.formats.tables import ARGUMENT_STEP, INCAST, OUTCAST, SLOT_NAMES
from auditor.kinds.runtime.memory.launches import launch_numbers
from auditor.kinds.runtime.model.batch import Batch, per_batch
from auditor.kinds.runtime.model.dump import Dump, Gaps

TENSOR = ("dump_index", "root", "location", "magic")

_Tensor = tuple[int, ...]
_Slots = tuple[int, ...]


@per_batch
def has_workspace_at_zero(batch: Batch) -> Bools:
    """For each dump, whether its workspace may run over the made-up addresses.

    A workspace that the host could not allocate starts at 0.
    """
    rows = batch.accesses
    is_low = (rows["base"] < ARGUMENT_STEP) & (rows["end"] > 0)
    is_large = [dump.overview.get("workspacebytes", 0) > ARGUMENT_STEP for dump in batch.dumps]
    return marks(len(batch.dumps), rows["dump_index"][is_low]) | is_large


@per_batch
def _worked_out(batch: Batch) -> tuple[Bools, dict[_Tensor, _Slots]]:
    """The dumps that are done, and the slots of their tensors."""
    return np.zeros(len(batch.dumps), np.bool_), {}


def possible_slots(batch: Batch, rows: Columns) -> Array:
    """For each access, a tuple of the slots that its tensor may be bound to. Scratch has none."""
    is_done, known = _worked_out(batch)
    is_due = marks(len(is_done), rows["dump_index"][~rows["is_scratch"]]) & ~is_done
    if is_due.any():
        known.update(_possible_slots(batch, is_due))
        is_done |= is_due
    tensors = rows.groups(*TENSOR)
    return objects([known.get(tensor, ()) for tensor in rows.take(tensors.firsts).tuples(*TENSOR)])[tensors.number]


def _possible_slots(batch: Batch, is_chosen_dump: Bools) -> dict[_Tensor, _Slots]:
    """An outcast's slot is among its root's, and the slot log has a write to it by every op that writes the tensor."""
    rows, log, declared = _passed(batch, is_chosen_dump), batch.slot_accesses, batch.tasks["declared"]
    log = log.where(is_chosen_dump[log["dump_index"]] & log["write"])
    logged: dict[tuple[int, int], set[int]] = defaultdict(set)
    for dump_index, op, slot in (
        log.select("dump_index", "slot")
        .with_columns(op=declared[log["node"]])
        .distinct()
        .tuples("dump_index", "op", "slot")
    ):
        logged[dump_index, op].add(slot)

    writes = rows.where(rows["write"] & (rows["location"] == OUTCAST))
    agreed: dict[_Tensor, set[int]] = {}
    for *tensor, op in writes.select(*TENSOR).with_columns(op=declared[writes["node"]]).distinct().tuples():
        slots = logged[tensor[0], op]
        agreed[tuple(tensor)] = agreed.get(tuple(tensor), slots) & slots

    sides: dict[tuple[int, int, int], dict[int, set[int]]] = defaultdict(dict)
    for dump_index, root, location, magic in rows.select(*TENSOR).distinct().tuples():
        sides[dump_index, root, location][magic] = agreed.get((dump_index, root, location, magic), set())
    result: dict[_Tensor, _Slots] = {}
    for (dump_index, root, location), tensors in sides.items():
        known = batch.dumps[dump_index].roots.get(root)
        bound = (known.reads if location == INCAST else known.writes) if known else frozenset()
        result.update(((dump_index, root, location, magic), slots) for magic, slots in _settle(tensors, bound))
    return result


def _passed(batch: Batch, is_chosen_dump: Bools) -> Columns:
    """These dumps' accesses to tensors that are passed between loop bodies."""
    return batch.accesses.where(is_chosen_dump[batch.accesses["dump_index"]] & ~batch.accesses["is_scratch"])


def _settle(logged: dict[int, set[int]], bound: frozenset[int]) -> list[tuple[int, _Slots]]:
    """A slot holds one tensor of a root, and a whole-tensor write is not logged."""
    sure = Counter(min(slots) for slots in logged.values() if len(slots) == 1)
    taken, unlogged = set(sure), bound.difference(*logged.values())
    result = []
    for magic, slots in logged.items():
        if len(slots) == 1 and sure[min(slots)] == 1:
            own = slots
        elif len(slots) > 1 and slots - taken:
            own = slots - taken
        else:
            own = slots | unlogged
        result.append((magic, tuple(sorted(own or bound))))
    return result


def with_scope(batch: Batch, rows: Columns) -> tuple[Columns, Gaps]:
    """Add `is_argument` and `is_internal` to accesses. Where the dump does not tell, neither holds."""
    is_made_up, is_scratch, is_shared, sequence = rows.arrays("is_made_up", "is_scratch", "is_shared", "sequence")
    if (at_zero := has_workspace_at_zero(batch)).any():
        is_made_up = is_made_up & ~at_zero[rows["dump_index"]]
    is_argument = is_made_up | (rows["end"] == 0) & ~is_scratch
    is_internal = is_scratch.copy()
    gaps: Gaps = []
    if len(unsettled := np.flatnonzero(~(is_argument | is_scratch | is_shared))):
        is_internal[unsettled] = marks(len(batch.sequences), sequence[is_made_up])[sequence[unsettled]]
    if len(unsettled := unsettled[~is_internal[unsettled]]):
        open_rows = rows.take(unsettled)
        is_argument[unsettled], is_internal[unsettled] = _scope_by_slots(batch, open_rows)
        gap = Gap(f"{SLOT_NAMES.file} is missing, so arguments cannot be told from internal tensors")
        owners = distinct_below(len(batch.dumps), open_rows["dump_index"])
        gaps = [(at, gap) for at in owners if not batch.dumps[at].has(SLOT_NAMES)]
    return rows.with_columns(is_argument=is_argument, is_internal=is_internal), gaps


def _scope_by_slots(batch: Batch, wanted: Columns) -> tuple[Bools, Bools]:
    """A buffer is an argument if any tensor at its address is. An internal slot can be a mere view of one."""
    launch = launch_numbers(batch)
    seen = _passed(batch, marks(len(batch.dumps), wanted["dump_index"]))
    seen = seen.with_columns(run=launch[seen["sequence"]], is_hub=batch.is_hub[seen["node"]])
    seen = seen.distinct("run", "base", "root", "location", "magic", "is_hub")
    is_internal = cache(lambda dump_index, slots: _is_internal(batch.dumps[dump_index], slots))
    roles = list(map(is_internal, seen["dump_index"].tolist(), possible_slots(batch, seen)))

    buffers = seen.groups("run", "base")
    says_argument, says_internal = (buffers.having(np.array([role is one for role in roles])) for one in (False, True))
    comes_through_hub = buffers.having(seen["is_hub"]) & (seen["location"][buffers.firsts] == INCAST)
    buffer = wanted.with_columns(run=launch[wanted["sequence"]]).find_in(seen.take(buffers.firsts), "run", "base")
    return says_argument[buffer], (says_internal & ~says_argument & ~comes_through_hub)[buffer]


def _is_internal(dump: Dump, slots: _Slots) -> bool | None:
    roles = {dump.slots[slot].is_internal if slot in dump.slots else None for slot in slots}
    return roles.pop() if len(roles) == 1 else None

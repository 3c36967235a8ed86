"""Which slot an access belongs to. The memory file does not say."""

from collections import Counter, defaultdict

import numpy as np

from auditor.algorithms.arrays import Bools, marks
from auditor.algorithms.columns import Array, Columns, objects
from auditor.kinds.runtime.formats.tables import INCAST, OUTCAST
from auditor.kinds.runtime.model.batch import Batch, per_batch
from auditor.kinds.runtime.model.dump import Dump

TENSOR = ("dump_index", "root", "location", "magic")

_Tensor = tuple[int, ...]
_Slots = tuple[int, ...]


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
    rows, log, declared = passed_accesses(batch, is_chosen_dump), batch.slot_accesses, batch.tasks["declared"]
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


def bound_slots(dump: Dump, root_hash: int, magic: int) -> list[int]:
    """Those that the program gives a tensor, if it tells."""
    tensor = dump.program.raw_tensor(root_hash, magic) if dump.program else None
    return sorted(slot for own in (tensor.frontend_slots if tensor else ()) for slot in dump.runtime_slots.get(own, ()))


def passed_accesses(batch: Batch, is_chosen_dump: Bools) -> Columns:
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

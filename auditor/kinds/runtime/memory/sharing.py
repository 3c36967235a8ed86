"""Arguments that share memory. A dump gives each an address of its own, and only the record of its run knows better."""

import numpy as np

from auditor.algorithms.columns import Columns
from auditor.core.records import SharedArgument
from auditor.kinds.runtime.memory.launches import launch_numbers
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.tensors import bound_slots, passed_accesses
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Dump

# Above any host's addresses, each owner gets room for the largest tensor.
_FIRST_ADDRESS, _ROOM = 1 << 56, 1 << 46
_BUFFER = "run", "epoch", "base"


def with_shared_memory(batch: Batch, operands: Operands) -> Operands:
    """Moves arguments that share memory onto one another. Adds `sharer`, their number from 1, or 0 for any other."""
    is_sharing = np.array([bool(dump.shared) for dump in batch.dumps])
    if not is_sharing.any() or not len(moves := _moves(batch, passed_accesses(batch, is_sharing))):
        return operands.with_columns(sharer=0)
    found = _in_launches(batch, operands.rows).find_in(moves, *_BUFFER)
    is_moved, (base, end) = (found >= 0) & ~operands["is_scratch"], operands.rows.arrays("base", "end")
    address = np.where(is_moved, moves["address"][found], base)
    return operands.with_columns(
        base=address,
        end=address + (end - base),
        is_made_up=operands["is_made_up"] & ~is_moved,
        arena=operands["arena"] * ~is_moved,
        sharer=moves["sharer"][found] * is_moved,
    )


def _in_launches(batch: Batch, rows: Columns) -> Columns:
    sequence = rows["sequence"]
    return rows.with_columns(run=launch_numbers(batch)[sequence], epoch=batch.sequences["epoch"][sequence])


def _moves(batch: Batch, rows: Columns) -> Columns:
    """The buffers to move. Hubs count too, since one may be all that names an argument which is reshaped in place."""
    rows = _in_launches(batch, rows).with_columns(root_hash=batch.tasks["root_hash"][rows["node"]])
    rows = rows.distinct(*_BUFFER, "dump_index", "root_hash", "magic")
    places = [
        _place(batch.dumps[at], root_hash, magic)
        for at, root_hash, magic in rows.tuples("dump_index", "root_hash", "magic")
    ]
    sharer, address = np.array(places, np.int64).reshape(-1, 2).T
    return rows.with_columns(sharer=sharer, address=address.astype(rows["base"].dtype)).where(sharer > 0)


def _place(dump: Dump, root_hash: int, magic: int) -> tuple[int, int]:
    """A tensor's `sharer` and new address. A temporary may have an argument's name, but not its slot."""
    tensor = dump.program.raw_tensor(root_hash, magic) if dump.program else None
    if not tensor:
        return 0, 0
    slots = bound_slots(dump, root_hash, magic)
    if slots and all(dump.slots[slot].is_internal for slot in slots):
        return 0, 0
    for shared in dump.shared:
        if tensor.name == shared.name:
            return shared.argument + 1, _address(shared) + shared.offset
        if tensor.name == shared.owner_name:
            return shared.owner + 1, _address(shared)
    return 0, 0


def _address(shared: SharedArgument) -> int:
    return _FIRST_ADDRESS + shared.owner * _ROOM

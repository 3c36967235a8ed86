"""Whether a buffer is a kernel argument or internal. Its address may tell, or else the slots of its tensors.

An internal slot can be a mere view of an argument, and all addresses change at a repeated sequence. So only a whole
launch settles it: each batch leaves its `Signs`, and a rule puts what it collected through `in_launch_scope`.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from auditor.algorithms.arrays import Bools, distinct_below, marks
from auditor.algorithms.columns import Columns
from auditor.core.rule import Gap
from auditor.kinds.runtime.formats.tables import ARGUMENT_STEP, INCAST, SHARED_MEMORY, SLOT_NAMES
from auditor.kinds.runtime.memory.launches import BUFFER, launch_numbers
from auditor.kinds.runtime.memory.moves import bindings_of, moves_of, with_first_addresses
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.tensors import possible_slots
from auditor.kinds.runtime.model.batch import Batch, per_batch
from auditor.kinds.runtime.model.dump import Dump, Gaps, Signs

SCOPE = "is_argument", "is_internal", "is_unsettled"


@per_batch
def has_workspace_at_zero(batch: Batch) -> Bools:
    """For each dump, whether its workspace may run over the made-up addresses.

    A workspace that the host could not allocate starts at 0.
    """
    rows = batch.accesses
    is_low = (rows["base"] < ARGUMENT_STEP) & (rows["end"] > 0)
    is_large = [dump.overview.get("workspacebytes", 0) > ARGUMENT_STEP for dump in batch.dumps]
    return marks(len(batch.dumps), rows["dump_index"][is_low]) | is_large


def _is_surely_made_up(batch: Batch, rows: Columns) -> Bools:
    at_zero = has_workspace_at_zero(batch)
    return rows["is_made_up"] & ~at_zero[rows["dump_index"]] if at_zero.any() else rows["is_made_up"]


@per_batch
def _has_made_up_addresses(batch: Batch) -> Bools:
    """For each sequence. Then all its other buffers are internal."""
    return marks(len(batch.sequences), batch.accesses["sequence"][_is_surely_made_up(batch, batch.accesses)])


def with_scope(batch: Batch, rows: Columns) -> tuple[Columns, Gaps]:
    """Add `is_argument` and `is_internal` to accesses, and `is_unsettled` where only the launch can tell."""
    is_scratch, is_shared, sequence = rows.arrays("is_scratch", "is_shared", "sequence")
    is_argument = _is_surely_made_up(batch, rows) | (rows["end"] == 0) & ~is_scratch
    is_internal = is_scratch | ~(is_argument | is_shared) & _has_made_up_addresses(batch)[sequence]
    is_unsettled = ~(is_argument | is_internal | is_shared)
    gaps: Gaps = []
    if is_unsettled.any():
        own, buffers = rows.where(is_unsettled), signs_of(batch).buffers
        own = own.with_columns(run=launch_numbers(batch)[own["sequence"]])
        is_argument[is_unsettled] = buffers["says_argument"][own.find_in(buffers, *BUFFER)]
        is_unsettled &= ~is_argument
        gap = Gap(f"{SLOT_NAMES.file} is missing, so arguments cannot be told from internal tensors")
        owners = distinct_below(len(batch.dumps), own["dump_index"])
        gaps = [(at, gap) for at in owners if not batch.dumps[at].has(SLOT_NAMES)]
    return rows.with_columns(is_argument=is_argument, is_internal=is_internal, is_unsettled=is_unsettled), gaps


@per_batch
def signs_of(batch: Batch) -> Signs:
    """Slots are asked only where addresses do not tell."""
    repeats = np.array([index.has_repeats for index in batch.indexes])[batch.sequences["dump_index"]]
    is_told, launch, rows = _has_made_up_addresses(batch) & ~repeats, launch_numbers(batch), batch.accesses
    rows = rows.take([]) if is_told.all() else rows.where(~(is_told[rows["sequence"]] | rows["is_scratch"]))
    rows = rows.where(rows["base"] & SHARED_MEMORY == 0)
    rows = rows.with_columns(run=launch[rows["sequence"]], meets_hub=batch.is_hub[rows["node"]])
    seen = rows.distinct(*BUFFER, "root", "location", "magic", "meets_hub")
    is_internal = cache(lambda dump_index, slots: _is_internal(batch.dumps[dump_index], slots))
    roles = list(map(is_internal, seen["dump_index"].tolist(), possible_slots(batch, seen))) if len(seen) else []
    buffers = seen.with_columns(
        says_argument=np.array([role is False for role in roles], np.bool_) | _is_surely_made_up(batch, seen),
        says_internal=np.array([role is True for role in roles], np.bool_),
        starts_as_input=seen["location"] == INCAST,
    )
    bindings = bindings_of(batch, rows.where(repeats[rows["sequence"]]))
    return Signs(_by_buffer(buffers), set(launch[is_told].tolist()), bindings)


def in_launch_scope(operands: Operands, dumps: Sequence[Dump]) -> Operands:
    """With one address for each buffer, and nothing left unsettled that the launch tells. The rows need their `run`."""
    signs, is_unsettled = dumps[0].signs, operands["is_unsettled"]
    rows = at_first_addresses(operands.rows, dumps)
    if signs and is_unsettled.any():
        buffers = _by_buffer(at_first_addresses(Columns.concat([one.buffers for one in signs]), dumps))
        unsettled = rows.where(is_unsettled)
        own = buffers.take(unsettled.find_in(buffers, *BUFFER))
        is_beside_made_up = np.isin(unsettled["run"], [run for one in signs for run in one.made_up_launches])
        # A buffer is an argument if any tensor at its address is, and may be one if it comes in through a hub.
        may_be_argument = own["says_argument"] | own["meets_hub"] & own["starts_as_input"]
        is_argument, is_internal = rows["is_argument"].copy(), rows["is_internal"].copy()
        is_argument[is_unsettled] = own["says_argument"]
        is_internal[is_unsettled] = ~own["says_argument"] & is_beside_made_up | own["says_internal"] & ~may_be_argument
        rows = rows.with_columns(is_argument=is_argument, is_internal=is_internal)
    return Operands(rows, operands.vectors)


def at_first_addresses(rows: Columns, dumps: Sequence[Dump]) -> Columns:
    """Buffers that moved at a repeated sequence get the `base` that they had before. The rows need their `run`."""
    return with_first_addresses(rows, moves_of(one for signs in dumps[0].signs for one in signs.bindings))


def _by_buffer(signs: Columns) -> Columns:
    """One row for each buffer, from rows in the order of the launch."""
    buffers = signs.groups(*BUFFER)
    anywhere = {name: buffers.having(signs[name]) for name in ("says_argument", "says_internal", "meets_hub")}
    return signs.select(*BUFFER, "starts_as_input").take(buffers.firsts).with_columns(**anywhere).gathered()


def _is_internal(dump: Dump, slots: tuple[int, ...]) -> bool | None:
    roles = {dump.slots[slot].is_internal if slot in dump.slots else None for slot in slots}
    return roles.pop() if len(roles) == 1 else None

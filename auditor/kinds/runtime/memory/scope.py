"""Whether a buffer is a kernel argument or internal. Its address may tell, or else the slots of its tensors.

An internal slot can be a mere view of an argument, so the slots are judged over a whole launch. A piece leaves the
`signs` that it saw in its dump, and a rule puts what it collected through `in_launch_scope`.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from auditor.algorithms.arrays import Bools, distinct_below, marks
from auditor.algorithms.columns import Columns
from auditor.core.rule import Gap
from auditor.kinds.runtime.formats.tables import ARGUMENT_STEP, INCAST, SLOT_NAMES
from auditor.kinds.runtime.memory.launches import launch_numbers
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.tensors import passed_accesses, possible_slots
from auditor.kinds.runtime.model.batch import Batch, per_batch
from auditor.kinds.runtime.model.dump import Dump, Gaps

BUFFER = "run", "base"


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


def with_scope(batch: Batch, rows: Columns) -> tuple[Columns, Gaps]:
    """Add `is_argument` and `is_internal` to accesses, and whether the answer `is_by_slots`. Both can be false."""
    is_scratch, is_shared, sequence = rows.arrays("is_scratch", "is_shared", "sequence")
    is_made_up = _is_surely_made_up(batch, rows)
    is_argument = is_made_up | (rows["end"] == 0) & ~is_scratch
    is_internal = is_scratch.copy()
    gaps: Gaps = []
    if len(unsettled := np.flatnonzero(~(is_argument | is_scratch | is_shared))):
        is_internal[unsettled] = marks(len(batch.sequences), sequence[is_made_up])[sequence[unsettled]]
    if len(unsettled := unsettled[~is_internal[unsettled]]) or batch.is_piece:
        open_rows = rows.take(unsettled).with_columns(run=launch_numbers(batch)[sequence[unsettled]])
        signs = _signs(batch, marks(len(batch.dumps), open_rows["dump_index"]) | batch.is_piece)
        if batch.is_piece:
            batch.dumps[0].signs.append(signs)
            signs = signs.with_columns(starts_as_input=False)  # an earlier piece may have written it
        is_argument[unsettled], is_internal[unsettled] = _verdicts(signs, open_rows)
        gap = Gap(f"{SLOT_NAMES.file} is missing, so arguments cannot be told from internal tensors")
        owners = distinct_below(len(batch.dumps), open_rows["dump_index"])
        gaps = [(at, gap) for at in owners if not batch.dumps[at].has(SLOT_NAMES)]
    is_by_slots = marks(len(rows), unsettled)
    return rows.with_columns(is_argument=is_argument, is_internal=is_internal, is_by_slots=is_by_slots), gaps


def in_launch_scope(operands: Operands, dumps: Sequence[Dump]) -> Operands:
    """With `is_argument` and `is_internal` as all pieces together show them. The rows need their `run`."""
    if not (dumps[0].signs and (is_by_slots := operands["is_by_slots"]).any()):
        return operands
    is_argument, is_internal = operands["is_argument"].copy(), operands["is_internal"].copy()
    signs = _by_buffer(Columns.concat(dumps[0].signs))
    is_argument[is_by_slots], is_internal[is_by_slots] = _verdicts(signs, operands.rows.where(is_by_slots))
    return operands.with_columns(is_argument=is_argument, is_internal=is_internal)


def _signs(batch: Batch, is_chosen_dump: Bools) -> Columns:
    seen = passed_accesses(batch, is_chosen_dump)
    seen = seen.where(~_is_surely_made_up(batch, seen))
    seen = seen.with_columns(run=launch_numbers(batch)[seen["sequence"]], meets_hub=batch.is_hub[seen["node"]])
    seen = seen.distinct(*BUFFER, "root", "location", "magic", "meets_hub")
    is_internal = cache(lambda dump_index, slots: _is_internal(batch.dumps[dump_index], slots))
    roles = list(map(is_internal, seen["dump_index"].tolist(), possible_slots(batch, seen)))
    return _by_buffer(
        seen.with_columns(
            says_argument=np.array([role is False for role in roles], np.bool_),
            says_internal=np.array([role is True for role in roles], np.bool_),
            starts_as_input=seen["location"] == INCAST,
        )
    )


def _by_buffer(signs: Columns) -> Columns:
    """One row for each buffer, from rows in the order of the launch."""
    buffers = signs.groups(*BUFFER)
    anywhere = {name: buffers.having(signs[name]) for name in ("says_argument", "says_internal", "meets_hub")}
    return signs.select(*BUFFER, "starts_as_input").take(buffers.firsts).with_columns(**anywhere).gathered()


def _verdicts(signs: Columns, rows: Columns) -> tuple[Bools, Bools]:
    """A buffer is an argument if any tensor at its address is, and may be one if it comes in through a hub."""
    own = signs.take(rows.find_in(signs, *BUFFER))
    may_be_argument = own["says_argument"] | own["meets_hub"] & own["starts_as_input"]
    return own["says_argument"], own["says_internal"] & ~may_be_argument


def _is_internal(dump: Dump, slots: tuple[int, ...]) -> bool | None:
    roles = {dump.slots[slot].is_internal if slot in dump.slots else None for slot in slots}
    return roles.pop() if len(roles) == 1 else None

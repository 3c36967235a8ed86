"""Which slot an access belongs to, and whether its buffer is a kernel argument. The memory file says neither."""

from collections import defaultdict

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Bools, Ints, marks
from auditor.core.rule import Gap
from auditor.kinds.runtime.formats.tables import SLOT_NAMES
from auditor.kinds.runtime.model.batch import Batch, per_batch
from auditor.kinds.runtime.model.dump import Dump, Gaps

# Most kernels get the made-up address `(k + 1) << 32` for argument `k`. Host addresses lie far above.
ARGUMENT_STEP = 1 << 32
IS_MADE_UP = (
    (pl.col("base") % ARGUMENT_STEP == 0)
    & pl.col("base").is_between(ARGUMENT_STEP, 1024 * ARGUMENT_STEP)
    & (pl.col("location") != "LOCAL")
)
TENSOR = ("dump_index", "root", "location", "magic")


@per_batch
def has_workspace_at_zero(batch: Batch) -> Bools:
    """For each dump, whether its workspace may run over the made-up addresses.

    A workspace that the host could not allocate starts at 0.
    """
    rows = batch.accesses
    is_low = (rows["base"].to_numpy() < ARGUMENT_STEP) & (rows["end"].to_numpy() > 0)
    is_large = [dump.overview.get("workspacebytes", 0) > ARGUMENT_STEP for dump in batch.dumps]
    return marks(len(batch.dumps), rows["dump_index"].to_numpy()[is_low]) | is_large


@per_batch
def _worked_out(batch: Batch) -> dict[frozenset[int], pl.DataFrame]:
    return {}


def possible_slots(batch: Batch, dump_indexes: list[int]) -> pl.DataFrame:
    """The `slots` that each `TENSOR` of these dumps may be bound to."""
    known, key = _worked_out(batch), frozenset(dump_indexes)
    if key not in known:
        known[key] = _possible_slots(batch, dump_indexes)
    return known[key]


def _possible_slots(batch: Batch, dump_indexes: list[int]) -> pl.DataFrame:
    """An outcast's slot is among its root's, and the slot log has a write to it by every op that writes the tensor."""
    rows = _passed(batch, dump_indexes, "node", "write")
    log = batch.slot_accesses["dump_index", "slot", "node", "write"].filter(
        pl.col("dump_index").is_in(dump_indexes), "write"
    )
    declared = batch.tasks["declared"]
    writes = rows.filter("write", location="OUTCAST")
    writers = writes.select(*TENSOR, op=declared.gather(writes["node"])).unique()
    writers = writers.with_columns(ops=pl.len().over(TENSOR))
    logged = log.select("dump_index", "slot", op=declared.gather(log["node"])).unique()
    agreed = writers.join(logged, on=("dump_index", "op")).group_by(*TENSOR, "slot", "ops").len()
    agreed = agreed.filter(pl.col("len") == pl.col("ops")).group_by(TENSOR).agg(slots="slot")

    sides: dict[tuple[int, int, str], dict[int, set[int]]] = defaultdict(dict)
    for dump_index, root, location, magic, slots in (
        rows.select(TENSOR).unique().join(agreed, on=TENSOR, how="left").iter_rows()
    ):
        sides[dump_index, root, location][magic] = set(slots or ())
    result: list[tuple[object, ...]] = []
    for (dump_index, root, location), tensors in sides.items():
        known = batch.dumps[dump_index].roots.get(root)
        bound = (known.reads if location == "INCAST" else known.writes) if known else frozenset()
        result += ((dump_index, root, location, magic, slots) for magic, slots in _settle(tensors, bound))
    return pl.DataFrame(result, {**rows.select(TENSOR).schema, "slots": pl.List(pl.Int64)}, orient="row")


def _passed(batch: Batch, dump_indexes: list[int], *columns: str) -> pl.DataFrame:
    """These dumps' accesses to tensors that are passed between loop bodies."""
    return batch.accesses[[*TENSOR, *columns]].filter(
        pl.col("dump_index").is_in(dump_indexes), pl.col("location") != "LOCAL"
    )


def _settle(logged: dict[int, set[int]], bound: frozenset[int]) -> list[tuple[int, list[int]]]:
    """A slot holds one tensor of a root, and a whole-tensor write is not logged."""
    claims: dict[int, int] = defaultdict(int)
    for slots in logged.values():
        for slot in slots:
            claims[slot] += 1
    sure = [min(slots) for slots in logged.values() if len(slots) == 1]
    taken, unlogged = set(sure), bound.difference(claims)
    result = []
    for magic, slots in logged.items():
        if len(slots) == 1 and sure.count(min(slots)) == 1:
            own = slots
        elif len(slots) > 1 and slots - taken:
            own = slots - taken
        else:
            own = slots | unlogged
        result.append((magic, sorted(own or bound)))
    return result


def with_scope(batch: Batch, rows: pl.DataFrame) -> tuple[pl.DataFrame, Gaps]:
    """Add `is_argument` and `is_internal` to accesses. Where the dump does not tell, neither holds."""
    is_made_up, is_local = (
        column.to_numpy() for column in rows.select(IS_MADE_UP, local=pl.col("location") == "LOCAL")
    )
    sequence, is_made_up = (
        rows["sequence"].to_numpy(),
        is_made_up & ~has_workspace_at_zero(batch)[rows["dump_index"].to_numpy()],
    )
    has_made_up = marks(len(batch.sequences), sequence[is_made_up])[sequence]
    is_shared, is_argument = rows["is_shared"].to_numpy(), is_made_up | (rows["end"].to_numpy() == 0) & ~is_local
    is_internal = is_local | (has_made_up & ~is_argument & ~is_shared)
    unsettled = np.flatnonzero(~is_argument & ~is_internal & ~is_shared)
    gaps: Gaps = []
    if len(unsettled):
        is_argument[unsettled], is_internal[unsettled] = _scope_by_slots(batch, rows, unsettled)
        gap = Gap(f"{SLOT_NAMES.file} is missing, so arguments cannot be told from internal tensors")
        gaps = [
            (at, gap) for at in rows["dump_index"].gather(unsettled).unique() if not batch.dumps[at].has(SLOT_NAMES)
        ]
    return rows.with_columns(is_argument=is_argument, is_internal=is_internal), gaps


def _scope_by_slots(batch: Batch, rows: pl.DataFrame, unsettled: Ints) -> tuple[Bools, Bools]:
    """A buffer is an argument if any tensor at its address is. An internal slot can be a mere view of one."""
    launch = batch.sequences["launch"]
    wanted = rows.select("sequence", "base", *TENSOR)[unsettled]
    wanted = wanted.with_columns(launch=launch.gather(wanted["sequence"]))
    dump_indexes = wanted["dump_index"].unique().to_list()
    tensors = possible_slots(batch, dump_indexes)
    roles = [
        _is_internal(batch.dumps[dump_index], slots) for dump_index, slots in tensors["dump_index", "slots"].iter_rows()
    ]
    tensors = tensors.select(*TENSOR, internal=pl.Series(roles, dtype=pl.Boolean))

    buffer = "dump_index", "launch", "base"
    seen = _passed(batch, dump_indexes, "base", "sequence", "node")
    seen = seen.select(
        *TENSOR, "base", launch=launch.gather(seen["sequence"]), is_hub=batch.is_hub[seen["node"].to_numpy()]
    )
    seen = seen.unique(keep="first", maintain_order=True).join(tensors, on=TENSOR, how="left", maintain_order="left")
    says_argument = (~pl.col("internal")).any()
    comes_through_hub = (pl.col("is_hub") & (pl.col("location").first() == "INCAST")).any()
    scopes = seen.group_by(buffer).agg(
        argument=says_argument, internal=pl.col("internal").any() & ~says_argument & ~comes_through_hub
    )
    found = wanted.select(buffer).join(scopes, on=buffer, how="left", maintain_order="left")
    return found["argument"].to_numpy(), found["internal"].to_numpy()


def _is_internal(dump: Dump, slots: list[int]) -> bool | None:
    roles = {dump.slots[slot].is_internal if slot in dump.slots else None for slot in slots}
    return roles.pop() if len(roles) == 1 else None

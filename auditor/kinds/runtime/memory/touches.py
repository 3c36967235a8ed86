"""From the rows of the memory file to the memory that tasks really touch. All rules on bytes start here."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Bools, Ints, marks, offsets
from auditor.kinds.runtime.formats.program import Leaf
from auditor.kinds.runtime.memory.bounds import with_true_boxes
from auditor.kinds.runtime.memory.operands import ALIGNMENT, Operands, first_alike
from auditor.kinds.runtime.memory.reshapes import solved
from auditor.kinds.runtime.memory.tensors import IS_MADE_UP, TENSOR, has_workspace_at_zero, possible_slots, with_scope
from auditor.kinds.runtime.memory.uses import Box, Operand, Use, operands_of
from auditor.kinds.runtime.model.batch import Batch, per_batch
from auditor.kinds.runtime.model.dump import Dump, Gaps

# A base with this bit is a handle for the shared memory of a distributed kernel.
_SHARED = 1 << 58
_UNDESCRIBED = [Operand(Use.UNKNOWN), Operand(Use.UNREADABLE)]


@per_batch
def _meanings(batch: Batch) -> tuple[list[Operand], Ints]:
    """What the program says of each row, as an index into a table. Only leaves that have rows are decoded."""
    node = batch.accesses["node"].to_numpy()
    runs = marks(len(batch.tasks), node) & ~batch.is_hub
    model = first_alike(batch.tasks, "dump_index", "leaf_hash")
    models = np.flatnonzero(marks(len(runs), model[runs]))
    leaves = batch.tasks["dump_index", "root_hash", "leaf_hash"][models].rows()

    table, counts, described = list(_UNDESCRIBED), [0, 0], set()
    numbers: dict[Leaf | None, int] = {None: 0}
    own = []
    for dump_index, root_hash, leaf_hash in leaves:
        program = batch.dumps[dump_index].program
        leaf = program.leaf(leaf_hash) if program else None
        if leaf and leaf not in numbers:
            numbers[leaf] = len(numbers)
            for side in operands_of(leaf):
                table += side
                counts.append(len(side))
        own.append(numbers[leaf])
        if leaf or (program and program.has_any([root_hash])):
            described.add(dump_index)
    is_unreadable = np.array([dump.may_have_program and at not in described for at, dump in enumerate(batch.dumps)])

    number = np.zeros(len(runs), np.int64)
    number[models] = own
    at = 2 * number[model][node] + batch.accesses["write"].to_numpy()
    sizes, ordinal = np.array(counts), batch.accesses["ordinal"].to_numpy()
    undescribed = is_unreadable[batch.accesses["dump_index"].to_numpy()]
    return table, np.where(ordinal < sizes[at], offsets(sizes)[at] + ordinal + len(_UNDESCRIBED), undescribed)


@per_batch
def _listed(batch: Batch) -> tuple[Operands, Gaps]:
    (table, operand), rows, vectors = _meanings(batch), batch.accesses, batch.vectors
    node, base = rows["node"].to_numpy(), rows["base"].to_numpy()
    use, is_atomic, may_be_partners = (
        np.array([(one.use, one.is_atomic, one.may_be_partners) for one in table], np.int8)
        .T.copy()
        .take(operand, axis=1)
    )
    is_shared = base & _SHARED > 0
    use[is_shared | (may_be_partners.view(np.bool_) & (batch.tasks["wrap"].to_numpy() >= 0)[node])] = Use.NONE
    has_zero = vectors.having(vectors.values <= 0) | (vectors.lengths == 0)
    rows = rows.with_columns(
        operand=operand,
        use=use,
        is_atomic=is_atomic.view(np.bool_),
        is_shared=is_shared,
        has_zero=has_zero[rows["shape"].to_numpy()],
    )
    runs = ~batch.is_hub[node] & (rows["concrete"].to_numpy() == 1)
    rows, gaps = with_scope(batch, rows if runs.all() else rows.filter(runs))
    return Operands(rows, vectors), gaps


def listed_operands(batch: Batch) -> Operands:
    """The rows of all tasks but hubs, which never run, as they were logged.

    Each has its `use`, `is_atomic`, `is_shared`, `has_zero` (in its shape), `is_argument` and `is_internal`.
    """
    return _listed(batch)[0]


def has_boxes_to_solve(batch: Batch) -> bool:
    return any(one.box is Box.COPIES for one in _meanings(batch)[0])


def scope_gaps(batch: Batch) -> Gaps:
    """For the rules that need to know which operands are arguments."""
    return _listed(batch)[1]


@per_batch
def real_operands(batch: Batch) -> Operands:
    """Each box that a task touches or may touch, none of them empty, in the order of the tasks.

    Adds `overruns`, `nibbles`, the `group` and `tile` of a layout conversion, and `arena`: no two arenas alias.
    """
    listed, vectors = listed_operands(batch), batch.vectors
    use, extent = listed["use"], listed["extent"]
    is_access = (use != Use.NONE) & (listed["base"] != listed["end"]) & (vectors.lengths[extent] > 0)
    is_as_logged = ((use == Use.PLAIN) | (use >= Use.UNKNOWN)) & ~vectors.having(vectors.values <= 0)[extent]
    none = pl.lit(-1, pl.Int64)
    listed = listed.with_columns(row=np.arange(len(listed)), nibbles=none + 1, group=none, tile=none)
    operands = listed.where(is_access & is_as_logged & ~listed.rows["has_zero"].to_numpy())
    if (is_access & ~is_as_logged).any():
        parts = [operands, *_not_as_logged(batch, listed, is_access & ~is_as_logged)]
        operands = Operands.concat([replace(part, rows=part.rows.select(operands.rows.columns)) for part in parts])
        operands = replace(operands, rows=operands.rows.sort("row", maintain_order=True))

    arena, at_zero = none + 1, has_workspace_at_zero(batch)
    if at_zero.any():  # a temporary can then land on an argument, and only its size tells them apart
        stands_apart = IS_MADE_UP & pl.lit(pl.Series(at_zero)).gather(pl.col("dump_index"))
        arena = pl.when(stands_apart).then(((pl.col("end") - 1) // ALIGNMENT).cast(pl.Int64)).otherwise(arena)
    rows = operands.rows.drop("row", "operand", "has_zero", "is_shared", "concrete", "instance")
    return replace(operands, rows=rows.with_columns(arena=arena, overruns=operands.views.overruns()))


def on_empty_tensors(batch: Batch) -> Operands:
    """Plain copies of something into or out of a tensor that has no bytes. Those are not among the real operands."""
    listed, vectors = listed_operands(batch), batch.vectors
    rows = np.flatnonzero(listed["base"] == listed["end"])
    extent, use = listed["extent"][rows], listed["use"][rows]
    is_empty = vectors.having(vectors.values == 0)[extent] & ~vectors.having(vectors.values < 0)[extent]
    return listed.take(rows[is_empty & ((use == Use.PLAIN) | (use >= Use.UNKNOWN))]).where(~pl.col("has_zero"))


def _not_as_logged(batch: Batch, listed: Operands, is_chosen: Bools) -> Iterable[Operands]:
    table = _meanings(batch)[0]

    def with_calls(operands: Operands) -> Operands:
        return replace(operands, rows=operands.rows.hstack(batch.tasks["root_hash", "opmagic"][operands.rows["node"]]))

    has_copies = np.array([one.box is Box.COPIES for one in table])[listed["operand"]] & is_chosen
    parts = [with_calls(listed.where(is_chosen & ~has_copies)).compact()]
    if has_copies.any():
        root = listed["dump_index"] << 16 | listed["root"]
        is_near = np.isin(root, root[has_copies]) & (has_copies | (listed["use"] == Use.PLAIN))
        roots = with_calls(listed.where(is_near)).rows.partition_by("dump_index", "root_hash", as_dict=True)
        for (dump_index, root_hash), rows in roots.items():
            parts += solved(Operands(rows, listed.vectors), table, batch.dumps[dump_index], root_hash)
    return with_true_boxes(Operands.concat(parts), table, batch.dumps)


@per_batch
def live_operands(batch: Batch) -> Operands:
    """Real operands in the regions of their sequence, but for regions that are only read and filled from outside."""
    operands = real_operands(batch)
    arena = pl.col("arena").rank("dense").cast(pl.Int64) if operands.rows["arena"].max() else 0
    operands = operands.in_regions(pl.col("sequence") + arena * len(batch.sequences))
    return operands.where(
        operands.sharing("region", (operands.rows["write"] | operands.rows["is_internal"]).to_numpy())
    )


def with_tasks(batch: Batch, operands: Operands) -> Operands:
    """Add all that a finding says of a task and a tensor, so that the rows no longer need their batch."""
    rows = operands.rows
    tasks = batch.task_rows(rows["node"]).drop(rows.columns, strict=False)
    slots = possible_slots(batch, rows["dump_index"].unique().to_list())
    return replace(operands, rows=rows.hstack(tasks).join(slots, on=TENSOR, how="left", maintain_order="left"))


def with_sizes(operands: Operands, dumps: Sequence[Dump]) -> Operands:
    """Where a buffer is too small to show its element size, ask the program. The rows need their `root_hash`."""
    unsure = np.flatnonzero(np.bitwise_count(operands.views.widths) > 1)
    if not len(unsure):
        return operands
    tensors = operands.rows["dump_index", "root_hash", "magic"][unsure]
    distinct = tensors.unique()
    sizes = [dumps[at].nibbles(root_hash, magic) for at, root_hash, magic in distinct.iter_rows()]
    found = tensors.join(distinct.with_columns(size=pl.Series(sizes)), on=tensors.columns, maintain_order="left")
    nibbles = operands["nibbles"].copy()
    nibbles[unsure] = np.where(found["size"].to_numpy(), found["size"].to_numpy(), nibbles[unsure])
    return operands.with_columns(nibbles=nibbles)


def program_gaps(suspects: Operands, dumps: Sequence[Dump]) -> Gaps:
    """A gap for each dump whose program does not describe one of these rows."""
    undescribed = suspects["dump_index"][suspects["use"] >= Use.UNKNOWN]
    return [(at, dumps[at].program_gap()) for at in np.unique(undescribed).tolist()]

"""From the rows of the memory file to the memory that tasks really touch. All rules on bytes start here."""

from collections.abc import Iterable, Sequence

import numpy as np

from auditor.algorithms.arrays import Bools, Ints, marks, offsets
from auditor.algorithms.geometry import overruns
from auditor.algorithms.groups import grouped
from auditor.kinds.runtime.formats.program import Leaf
from auditor.kinds.runtime.formats.tables import MEMORY, SHARED_MEMORY
from auditor.kinds.runtime.memory.bounds import with_true_boxes
from auditor.kinds.runtime.memory.operands import ALIGNMENT, VECTORS, Operands
from auditor.kinds.runtime.memory.reshapes import solved
from auditor.kinds.runtime.memory.scope import has_workspace_at_zero, with_scope
from auditor.kinds.runtime.memory.tensors import possible_slots
from auditor.kinds.runtime.memory.uses import Box, Operand, Use, is_at_face_value, operands_of
from auditor.kinds.runtime.model.batch import Batch, per_batch
from auditor.kinds.runtime.model.dump import Dump, Gaps

_UNDESCRIBED = [Operand(Use.UNKNOWN), Operand(Use.UNREADABLE)]


@per_batch
def _meanings(batch: Batch) -> tuple[list[Operand], Ints]:
    """What the program says of each row, as an index into a table. Only leaves that have rows are decoded."""
    node = batch.accesses["node"]
    runs = marks(len(batch.tasks), node) & ~batch.is_hub
    runners = batch.tasks.where(runs)
    alike = runners.groups("dump_index", "leaf_hash")
    leaves = runners.take(alike.firsts).tuples("dump_index", "root_hash", "leaf_hash")

    table, counts, described = list(_UNDESCRIBED), [0, 0], set()
    numbers: dict[Leaf | None, int] = {None: 0}
    own = []
    for dump_index, root_hash, leaf_hash in leaves:
        program = batch.dumps[dump_index].program
        leaf = program.leaf(leaf_hash) if program else None
        if leaf and leaf not in numbers:
            numbers[leaf] = len(numbers)
            for operands in operands_of(leaf):
                table += operands
                counts.append(len(operands))
        own.append(numbers[leaf])
        if leaf or (program and program.has_any([root_hash])):
            described.add(dump_index)
    is_unreadable = np.array([dump.may_have_program and at not in described for at, dump in enumerate(batch.dumps)])

    first_side = np.zeros(len(runs), np.int64)
    first_side[runs] = 2 * np.array(own, np.int64)[alike.number]
    side, ordinal, sizes = first_side[node] + batch.accesses["write"], batch.accesses["ordinal"], np.array(counts)
    operand = (offsets(sizes) + len(_UNDESCRIBED))[side] + ordinal
    undescribed = np.flatnonzero(ordinal >= sizes[side])
    operand[undescribed] = is_unreadable[batch.accesses["dump_index"][undescribed]]
    return table, operand


@per_batch
def _listed(batch: Batch) -> tuple[Operands, Gaps]:
    (table, operand), rows, vectors = _meanings(batch), batch.accesses, batch.vectors
    node, base = rows["node"], rows["base"]
    use = np.fromiter((one.use for one in table), np.int8)[operand]
    is_atomic = np.array([one.is_atomic for one in table])[operand]
    is_shared = base & SHARED_MEMORY > 0
    use[is_shared] = Use.NONE
    if (is_member := batch.tasks["wrap"] >= 0).any():
        use[np.array([one.may_be_partners for one in table])[operand] & is_member[node]] = Use.NONE
    has_zero = vectors.measures.least <= 0
    rows = rows.with_columns(
        operand=operand,
        use=use,
        is_atomic=is_atomic,
        is_shared=is_shared,
        has_zero=has_zero[rows["shape"]],
    )
    rows, gaps = with_scope(batch, rows.where(~batch.is_hub[node] & rows["concrete"]))
    return Operands(rows, vectors), gaps


def listed_operands(batch: Batch) -> Operands:
    """The rows of all tasks but hubs, which never run, as they were logged.

    Each has its `use`, `is_atomic`, `is_shared`, `has_zero` (in its shape), and what `with_scope` adds.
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
    is_as_logged = is_at_face_value(use) & (vectors.measures.least > 0)[extent]
    listed = Operands(listed.rows.drop("is_shared", "concrete"), vectors).with_columns(nibbles=0, group=-1, tile=-1)
    if has_others := (is_access & ~is_as_logged).any():
        listed = listed.with_columns(row=np.arange(len(listed)))
    operands = listed.where(is_access & is_as_logged & ~listed["has_zero"])
    operands = Operands(operands.rows.drop("operand", "has_zero", "instance"), vectors)
    if has_others:
        operands = Operands.concat([operands, *_not_as_logged(batch, listed, is_access & ~is_as_logged)])
        operands = Operands(
            operands.rows.drop("row").take(np.argsort(operands["row"], kind="stable")), operands.vectors
        )

    arena, at_zero = np.zeros(len(operands), np.int64), has_workspace_at_zero(batch)
    if at_zero.any():  # a temporary can then land on an argument, and only its size tells them apart
        stands_apart = operands["is_made_up"] & at_zero[operands["dump_index"]]
        arena[stands_apart] = (operands["end"][stands_apart] - 1) // ALIGNMENT
    return operands.with_columns(
        arena=arena, overruns=overruns(operands.vectors.matrix, *operands.rows.arrays(*VECTORS))
    )


def on_empty_tensors(batch: Batch) -> Operands:
    """Plain copies of something into or out of a tensor that has no bytes. Those are not among the real operands."""
    listed, vectors = listed_operands(batch), batch.vectors
    listed = listed.where(listed["base"] == listed["end"])
    is_empty = ((vectors.measures.least == 0) & (vectors.lengths > 0))[listed["extent"]]
    return listed.where(is_empty & is_at_face_value(listed["use"]) & ~listed["has_zero"])


def _not_as_logged(batch: Batch, listed: Operands, is_chosen: Bools) -> Iterable[Operands]:
    table = _meanings(batch)[0]
    listed = listed.beside(batch.tasks.select("root_hash", "opmagic").take(listed["node"]))
    has_copies = np.array([one.box is Box.COPIES for one in table])[listed["operand"]] & is_chosen
    parts = [listed.where(is_chosen & ~has_copies).compact()]
    if has_copies.any():
        roots = listed.rows.groups("dump_index", "root")
        near = listed.where(roots.having(has_copies)[roots.number] & (has_copies | (listed["use"] == Use.PLAIN)))
        for own in map(near.take, near.rows.groups("dump_index", "root_hash").members()):
            parts += solved(own, table, batch.dumps[own["dump_index"][0]], int(own["root_hash"][0]))
    return with_true_boxes(Operands.concat(parts), table, batch.dumps)


@per_batch
def live_operands(batch: Batch) -> Operands:
    return in_live_regions(real_operands(batch))


def in_live_regions(operands: Operands) -> Operands:
    """Real operands in the regions of their sequence, but for regions that are only read and filled from outside."""
    space, arena = operands.rows.arrays("sequence", "arena")
    operands = operands.in_regions(grouped(space, arena).number if arena.any() else space)
    return operands.where(operands.sharing("region", operands["write"] | ~operands["is_argument"]))


def with_tasks(batch: Batch, operands: Operands) -> Operands:
    """Add all that a finding says of a task and a tensor, so that the rows no longer need their batch."""
    return operands.beside(batch.task_rows(operands["node"])).with_columns(slots=possible_slots(batch, operands.rows))


def with_sizes(operands: Operands, dumps: Sequence[Dump]) -> Operands:
    """Where a buffer is too small to show its element size, ask the program. The rows need their `root_hash`."""
    unsure = np.flatnonzero(np.bitwise_count(operands.views.widths) > 1)
    if not len(unsure):
        return operands
    rows = operands.rows.select("dump_index", "root_hash", "magic").take(unsure)
    tensors = rows.groups()
    sizes = np.array(
        [dumps[at].nibbles(root_hash, magic) for at, root_hash, magic in rows.take(tensors.firsts).tuples()]
    )
    nibbles, found = operands["nibbles"].copy(), sizes[tensors.number]
    nibbles[unsure] = np.where(found, found, nibbles[unsure])
    return operands.with_columns(nibbles=nibbles)


@per_batch
def program_gaps(batch: Batch) -> Gaps:
    """A gap for each dump with a memory file that its program does not describe in full."""
    rows = listed_operands(batch)
    is_undescribed = marks(len(batch.dumps), rows["dump_index"][rows["use"] >= Use.UNKNOWN])
    describes_none = marks(len(batch.dumps), rows["dump_index"][rows["use"] == Use.UNREADABLE])
    return [
        (at, dump.program_gap(describes_some=not describes_none[at]))
        for at, dump in enumerate(batch.dumps)
        if is_undescribed[at] or (dump.has(MEMORY) and not dump.program)
    ]

"""Files that stop early at the end of a line, and so look whole.

Such a file lacks rows at its end only. All instances of a root log the same number of rows, so earlier
ones show how many a later one should have. What was compiled is held against what ran, and against the program.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.algorithms.arrays import Bools, Ints, changes, find, marks
from auditor.algorithms.columns import Columns
from auditor.algorithms.groups import grouped
from auditor.kinds.runtime.formats.tables import (
    MEMORY,
    OP_BITS,
    SLOT_ACCESSES,
    SLOT_NAMES,
    STATIC,
    STITCHES,
    WORKSPACE,
    Table,
)
from auditor.kinds.runtime.model.batch import MIX_HUB, Batch, per_batch
from auditor.kinds.runtime.model.dump import Condition, Dump, read_programs

_SLOT_BITS = 33
# Columns that say how many rows a file has for each thing that ran. Those of a dump's pieces can be put end to end.
Tally = dict[str, NDArray[Any]]


def note_short_files(batch: Batch) -> None:
    """A piece only keeps its tallies, since the models of its instances may lie in other pieces."""
    _note(batch.dumps, SLOT_ACCESSES, _short_of_stitched_uses(batch))
    _note(batch.dumps, WORKSPACE, _short_of_instances(batch))
    tallies = {MEMORY: _tally_accesses(batch), SLOT_ACCESSES: _tally_slot_rows(batch), STITCHES: _tally_stitches(batch)}
    if batch.is_piece:
        batch.dumps[0].tallies = tallies | {table: _distinct(tallies[table]) for table in (MEMORY, SLOT_ACCESSES)}
    # Whether a loose edge is a fault depends on whether these files confirm the end of the run, so that cannot wait.
    if not batch.is_piece or (batch.sequences["is_last"].any() and (batch.edges["target"] < 0).any()):
        _judge(batch.dumps, tallies)


def note_short_across_pieces(pieces: Sequence[Dump]) -> None:
    """Notes it in the first piece."""
    tallies = {
        table: {name: np.concatenate([piece.tallies[table][name] for piece in pieces]) for name in tally}
        for table, tally in pieces[0].tallies.items()
    }
    _judge(pieces[:1], tallies)


def note_short_compiled_files(batch: Batch, with_other_kernels: Ints) -> None:
    """Ops are declared in order, so a file that lost its last lines lacks just those past its last one."""
    count, ops, unknown = len(batch.dumps), batch.ops, batch.tasks.where(batch.tasks["declared"] < 0)
    last = np.full(count, -1)
    np.maximum.at(last, ops["dump_index"], ops["root"] << OP_BITS | ops["op"])
    owner = unknown["dump_index"]
    is_past = (unknown["root"] << OP_BITS | unknown["op"]) > last[owner]
    is_cut = marks(count, owner[is_past]) & ~marks(count, with_other_kernels)
    read_programs(dump for dump in batch.dumps if dump.has(MEMORY))
    for dump, lacks_ops in zip(batch.dumps, is_cut.tolist(), strict=True):
        if not (dump.roots and dump.is_intact(STATIC)):
            continue
        program = dump.program if dump.has(MEMORY) else None
        if lacks_ops or (program and program.has_more_roots_than(root.hash for root in dump.roots.values())):
            dump.note_damage(STATIC.file, f"{STATIC.file} stops before the last op")
        if dump.is_intact(SLOT_NAMES) and not all(
            root.reads | root.writes <= dump.slots.keys() for root in dump.roots.values()
        ):
            dump.note_damage(SLOT_NAMES.file, f"{SLOT_NAMES.file} stops before the last slot")


def _judge(dumps: Sequence[Dump], tallies: dict[Table, Tally]) -> None:
    _note(dumps, MEMORY, _short_of_accesses(dumps, **tallies[MEMORY]))
    _note(dumps, SLOT_ACCESSES, _short_of_slot_rows(dumps, **tallies[SLOT_ACCESSES]))
    _note(dumps, STITCHES, _short_of_stitches(**tallies[STITCHES]))


def _note(dumps: Sequence[Dump], table: Table, short: Iterable[int]) -> None:
    for dump in (dumps[at] for at in short):
        if dump.condition(table) is Condition.WHOLE:
            dump.note_damage(table.file, f"{table.file} stops before the last task")
        elif dump.condition(table) is Condition.ABSENT and table is SLOT_ACCESSES:
            dump.note_damage(table.file, f"{table.file} is missing")


def _distinct(tally: Tally) -> Tally:
    firsts = grouped(*tally.values()).firsts
    return {name: column[firsts] for name, column in tally.items()}


def _at_the_end(counts: Ints, group: Ints) -> Bools:
    """Mark the last item of each group that has rows, and all after it."""
    last = np.zeros(group.max(initial=0) + 1, np.int64)
    last[group[counts > 0]] = np.flatnonzero(counts > 0)
    return np.asarray(np.arange(len(group)) >= last[group])


def _usual_counts(counts: Ints, twin: Ints, is_model: Bools) -> Ints:
    """For each item, the count on which the models among its twins agree, or -1."""
    low, high = np.full(twin.max(initial=0) + 2, np.iinfo(np.int64).max), np.full(twin.max(initial=0) + 2, -1)
    is_model = is_model & (twin >= 0)
    np.minimum.at(low, twin[is_model], counts[is_model])
    np.maximum.at(high, twin[is_model], counts[is_model])
    return np.where(low == high, high, -1)[twin]


def _tally_accesses(batch: Batch) -> Tally:
    """For each task that runs. It `is_late` if no later task of its sequence has rows."""
    tasks = batch.tasks
    counts = np.bincount(batch.accesses["node"], minlength=len(tasks))
    tally = {name: tasks[name] for name in ("dump_index", "declared", "leaf_hash")}
    tally |= {"counts": counts, "is_late": _at_the_end(counts, tasks["sequence"])}
    has_file = np.array([dump.is_intact(MEMORY) for dump in batch.dumps])
    is_real = tasks["is_whole"] & ~batch.is_hub & has_file[tally["dump_index"]]
    return {name: column[is_real] for name, column in tally.items()}


def _short_of_accesses(
    dumps: Sequence[Dump], dump_index: Ints, declared: Ints, leaf_hash: Ints, counts: Ints, is_late: Bools
) -> set[int]:
    usual = _usual_counts(counts, declared, ~is_late)
    short = set(dump_index[is_late & (counts < usual)].tolist())

    # The first run of an op has no model. Then the program decides, or whether other tasks go without rows.
    has_bare_tasks = marks(len(dumps), dump_index[~is_late & (counts == 0)])
    doubtful = (column[is_late & (usual < 0)].tolist() for column in (dump_index, leaf_hash, counts))
    for owner, own_hash, count in set(zip(*doubtful, strict=True)):
        program = dumps[owner].program
        leaf = program.leaf(own_hash) if program else None
        if count < sum(map(len, leaf.casts)) if leaf else not count and not has_bare_tasks[owner]:
            short.add(owner)
    return short


@per_batch
def _instances(batch: Batch) -> tuple[Ints, Tally, Bools]:
    """Each node's instance; the slot log's tally of each instance; and which instances can be judged by it.

    `counts` are of writes, and an instance `is_late` if no later one of its dump has any rows.
    """
    tasks, rows, sequences = batch.tasks, batch.slot_accesses, batch.sequences
    is_first = changes(tasks["sequence"], tasks["instance"])
    first, instance_of = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    owner, sequence = instance_of[rows["node"]], tasks["sequence"][first]
    tally = {name: tasks[name][first] for name in ("dump_index", "declared", "root")}
    tally["counts"] = np.bincount(owner[rows["write"]], minlength=len(first))
    tally["is_late"] = _at_the_end(np.bincount(owner, minlength=len(first)), tally["dump_index"])
    tally["is_late"] &= ~sequences["has_slot_rows_after"][sequence]
    return instance_of, tally, tasks["is_whole"][first] & ~sequences["shares_slot_rows"][sequence]


def _tally_slot_rows(batch: Batch) -> Tally:
    _, tally, is_whole = _instances(batch)
    return {name: column[is_whole] for name, column in tally.items()}


def _short_of_slot_rows(
    dumps: Sequence[Dump], dump_index: Ints, declared: Ints, root: Ints, counts: Ints, is_late: Bools
) -> set[int]:
    usual = np.maximum(*(_usual_counts(counts, declared, models) for models in (~is_late | (counts > 0), ~is_late)))
    short = set(dump_index[is_late & (counts < usual)].tolist())
    is_silent = is_late & (usual < 0) & (counts == 0)
    for index, key in set(zip(dump_index[is_silent].tolist(), root[is_silent].tolist(), strict=True)):
        dump = dumps[index]
        if key in dump.roots and any(dump.policies.get(slot) == "partial" for slot in dump.roots[key].writes):
            short.add(index)
    return short


def _short_of_stitched_uses(batch: Batch) -> set[int]:
    """A stitch of the default kind comes from a logged use of the slot by its consumer's instance."""
    (instance_of, tally, is_whole), stitches, rows = _instances(batch), batch.stitches, batch.slot_accesses
    if not len(stitches):
        return set()
    node, owner = stitches["node"], instance_of[rows["node"]]
    is_due = (
        np.array([kind == "default" for kind in batch.stitch_kinds])[stitches["kind"]]
        & (node >= 0)
        & ~batch.is_hub[node]
    )
    is_due &= (is_whole & tally["is_late"])[instance_of[node]]
    uses = (owner << _SLOT_BITS | rows["slot"] + 1)[tally["is_late"][owner]]
    due = (instance_of[node] << _SLOT_BITS | stitches["slot"] + 1)[is_due]
    short = stitches["dump_index"][is_due][find(np.sort(uses), due) < 0]
    return {index for index in short.tolist() if batch.dumps[index].has(SLOT_ACCESSES)}


def _short_of_instances(batch: Batch) -> set[int]:
    sequence, count = batch.tasks["sequence"], len(batch.sequences)
    listed = np.bincount(sequence[changes(sequence, batch.tasks["instance"])], minlength=count)
    logged = np.bincount(batch.workspace["sequence"], minlength=count)
    return set(batch.sequences["dump_index"][logged < listed].tolist())


def _tally_stitches(batch: Batch) -> Tally:
    """For each dump whose log has fewer rows than there are stitches. Some builds leave edges to wraps unlogged.

    Of the others it has how many are `due`, in all and for the last instance that has any, and how many are `logged`.
    """
    rows = []
    suspects = [at for at, index in enumerate(batch.indexes) if index.stitches_logged < index.stitches_listed]
    if suspects:
        consumers = batch.tasks.take(batch.edges["target"][~batch.edges["is_static"] & (batch.edges["target"] >= 0)])
        due = consumers.where((consumers["wrap"] < 0) & (consumers["core"] != MIX_HUB))
        due_places, logged_places = (_places_by_dump(side, len(batch.dumps)) for side in (due, batch.stitches))
        for at in suspects:
            own, log = due_places[at], logged_places[at]
            last = own.max(initial=-1)
            is_last_logged = (log >= last) & (log >> 32 == last >> 32)
            rows.append((at, len(own), len(log), np.count_nonzero(own == last), np.count_nonzero(is_last_logged)))
    columns = np.array(rows, np.int64).reshape(-1, 5).T
    return dict(zip(("dump_index", "due", "logged", "last_due", "last_logged"), columns, strict=True))


def _places_by_dump(rows: Columns, dumps: int) -> list[Ints]:
    return np.split(rows["sequence"] << 32 | rows["instance"], np.searchsorted(rows["dump_index"], range(1, dumps)))


def _short_of_stitches(dump_index: Ints, due: Ints, logged: Ints, last_due: Ints, last_logged: Ints) -> set[int]:
    lacking = np.bincount(dump_index, due - logged)
    lacks_last = dict(zip(dump_index[due > 0].tolist(), (last_logged < last_due)[due > 0].tolist(), strict=True))
    return {index for index, is_short in lacks_last.items() if is_short and lacking[index] > 0}

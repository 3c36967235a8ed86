"""Files that stop early at the end of a line, and so look whole.

Such a file lacks rows at its end only. All instances of a root log the same number of rows, so earlier
ones show how many a later one should have. What was compiled is held against what ran, and against the program.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Bools, Ints, changes, marks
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
from auditor.kinds.runtime.model.batch import MIX_HUB, Batch
from auditor.kinds.runtime.model.dump import Condition, Dump, read_programs


def note_short_files(batch: Batch) -> None:
    for table, dump_indexes in (
        (MEMORY, _short_of_accesses(batch)),
        (SLOT_ACCESSES, _short_of_slot_rows(batch)),
        (WORKSPACE, _short_of_instances(batch)),
        (STITCHES, _short_of_stitches(batch)),
    ):
        for dump_index in dump_indexes:
            _note(batch.dumps[dump_index], table)


def note_short_compiled_files(batch: Batch, with_other_kernels: Ints) -> None:
    """Ops are declared in order, so a file that lost its last lines lacks just those past its last one."""
    count, ops, unknown = len(batch.dumps), batch.ops, batch.tasks.filter(batch.tasks["declared"].to_numpy() < 0)
    last = np.full(count, -1)
    np.maximum.at(last, ops["dump_index"].to_numpy(), ops["root"].to_numpy() << OP_BITS | ops["op"].to_numpy())
    owner = unknown["dump_index"].to_numpy()
    is_past = (unknown["root"].to_numpy() << OP_BITS | unknown["op"].to_numpy()) > last[owner]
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


def note_short_across_pieces(pieces: Sequence[Dump]) -> None:
    """Note it in the first piece if the slot log stops where a later one begins."""
    logging: set[int] = set()
    for piece in pieces:
        if piece.silent_roots & logging:
            _note(pieces[0], SLOT_ACCESSES)
        logging |= piece.logging_roots


def _note(dump: Dump, table: Table) -> None:
    if dump.condition(table) is Condition.WHOLE:
        dump.note_damage(table.file, f"{table.file} stops before the last task")
    elif dump.condition(table) is Condition.ABSENT and table is SLOT_ACCESSES:
        dump.note_damage(table.file, f"{table.file} is missing")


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


def _short_of_accesses(batch: Batch) -> set[int]:
    tasks, node = batch.tasks, batch.accesses["node"].to_numpy()
    dump_index, counts = tasks["dump_index"].to_numpy(), np.bincount(node, minlength=len(tasks))
    has_file = np.array([dump.is_intact(MEMORY) for dump in batch.dumps])
    is_real = tasks["is_whole"].to_numpy() & ~batch.is_hub & has_file[dump_index]
    is_late = _at_the_end(counts, tasks["sequence"].to_numpy())
    usual = _usual_counts(counts, tasks["declared"].to_numpy(), is_real & ~is_late)
    short = set(dump_index[is_real & is_late & (counts < usual)].tolist())

    # The first run of an op has no model. Then the program decides, or whether other tasks go without rows.
    has_bare_tasks = marks(len(batch.dumps), dump_index[is_real & ~is_late & (counts == 0)])
    doubtful = tasks["dump_index", "leaf_hash"].with_columns(count=counts).filter(is_real & is_late & (usual < 0))
    for owner, leaf_hash, count in doubtful.unique().iter_rows():
        program = batch.dumps[owner].program
        leaf = program.leaf(leaf_hash) if program else None
        if count < sum(map(len, leaf.casts)) if leaf else not count and not has_bare_tasks[owner]:
            short.add(owner)
    return short


def _short_of_slot_rows(batch: Batch) -> set[int]:
    tasks, rows = batch.tasks, batch.slot_accesses
    is_first = changes(tasks["sequence"].to_numpy(), tasks["instance"].to_numpy())
    instances, instance_of = tasks.filter(is_first), np.cumsum(is_first) - 1
    owner = instance_of[rows["node"].to_numpy()]
    dump_index, is_whole = instances["dump_index"].to_numpy(), instances["is_whole"].to_numpy()
    is_whole = is_whole & ~batch.sequences["shares_slot_rows"].to_numpy()[instances["sequence"].to_numpy()]
    counts = np.bincount(owner[rows["write"].to_numpy()], minlength=len(instances))
    is_late = _at_the_end(np.bincount(owner, minlength=len(instances)), dump_index)
    usual = _usual_counts(counts, instances["declared"].to_numpy(), is_whole & (~is_late | (counts > 0)))
    usual = np.maximum(usual, _usual_counts(counts, instances["declared"].to_numpy(), is_whole & ~is_late))
    short = set(dump_index[is_whole & is_late & (counts < usual)].tolist())

    # A stitch of the default kind comes from a logged use of the slot by its consumer's instance.
    stitches = batch.stitches.filter(pl.col("kind") == "default", pl.col("node") >= 0)
    consumers = instance_of[stitches["node"].to_numpy()]
    is_due = (is_whole & is_late)[consumers] & ~batch.is_hub[stitches["node"].to_numpy()]
    uses = pl.DataFrame({"instance": owner, "slot": rows["slot"]}).filter(is_late[owner])
    due = (
        stitches.select("dump_index", "slot", instance=consumers).filter(is_due).join(uses, on=uses.columns, how="anti")
    )
    short.update(index for index in due["dump_index"].unique() if batch.dumps[index].has(SLOT_ACCESSES))

    silent = instances.filter(is_whole & is_late & (usual < 0) & (counts == 0))
    for index, key in silent["dump_index", "root"].unique().iter_rows():
        dump = batch.dumps[index]
        if key in dump.roots and any(dump.policies.get(slot) == "partial" for slot in dump.roots[key].writes):
            short.add(index)
    if batch.is_piece:
        batch.dumps[0].logging_roots = set(instances["root"].filter(counts > 0))
        batch.dumps[0].silent_roots = set(silent["root"])
    return short


def _short_of_instances(batch: Batch) -> set[int]:
    sequence, count = batch.tasks["sequence"].to_numpy(), len(batch.sequences)
    listed = np.bincount(sequence[changes(sequence, batch.tasks["instance"].to_numpy())], minlength=count)
    logged = np.bincount(batch.workspace["sequence"].to_numpy(), minlength=count)
    return set(batch.sequences["dump_index"].filter(logged < listed))


def _short_of_stitches(batch: Batch) -> set[int]:
    """Some builds leave edges to wraps unlogged, so a log is short only if it lacks the last of the others."""
    suspects = [
        dump_index for dump_index, survey in enumerate(batch.surveys) if survey.stitches_logged < survey.stitches_listed
    ]
    if not suspects:
        return set()
    consumers = batch.tasks[batch.edges.filter(~pl.col("is_static"), pl.col("target") >= 0)["target"]]
    consumers = consumers.filter(pl.col("dump_index").is_in(suspects), pl.col("wrap") < 0, pl.col("core") != MIX_HUB)
    is_last = pl.col("sequence") == pl.col("sequence").max()
    due = consumers.group_by("dump_index").agg(
        listed=pl.len(), sequence=pl.col("sequence").max(), instance=pl.col("instance").filter(is_last).max()
    )
    last_listed = (
        consumers.join(due, on=("dump_index", "sequence", "instance")).group_by("dump_index").len("last_listed")
    )
    short = set()
    logs = batch.stitches.filter(pl.col("dump_index").is_in(suspects)).partition_by("dump_index", as_dict=True)
    for dump_index, listed, sequence, instance, wanted in due.join(last_listed, on="dump_index").iter_rows():
        log = logs.get((dump_index,), batch.stitches.clear())
        last_logged = ((log["instance"] >= instance) & (log["sequence"] == sequence)).sum()
        if len(log) < listed and last_logged < wanted:
            short.add(dump_index)
    return short

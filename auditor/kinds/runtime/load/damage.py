"""Telling damage to a capture from faults of the kernel.

Each flaw found here is noted in its dump. Rows that the damage makes misleading are taken out of the
batch, so that no rule needs to know about damage and what is whole is still audited.

Stitches only lead to later instances, so the leading instances of a sequence are complete by
themselves. That is the part that `is_whole` marks.
"""

import numpy as np

from auditor.algorithms.arrays import Bools, Ints, changes, distinct_below, find, marks
from auditor.algorithms.columns import Columns
from auditor.kinds.program_file import PROGRAM
from auditor.kinds.runtime.formats.tables import (
    CELL_TABLE,
    COMPILE_TIME,
    MEMORY,
    OVERVIEW,
    RUN_TIME,
    SLOT_ACCESSES,
    STATIC,
    STITCHES,
    TOPO,
    WORKSPACE,
)
from auditor.kinds.runtime.formats.topo import task_key
from auditor.kinds.runtime.load import releases
from auditor.kinds.runtime.load.short_files import note_short_compiled_files, note_short_files
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Condition, Dump
from auditor.kinds.runtime.model.sequences import SequenceIndex

_ALL_INSTANCES = 1 << 32
_RELAUNCH_HINT = "it is cut short, or runtime_debug_mode is set on the kernel and not globally"


def set_damage_aside(batch: Batch) -> None:
    tasks = _Tasks(batch)
    has_stitches = marks(len(batch.dumps), tasks.dump_index[batch.edges["node"][~batch.edges["is_static"]]])
    for dump, index, needs_log in zip(batch.dumps, batch.indexes, has_stitches, strict=True):
        _note_file_conditions(dump, index, needs_log)
    note_short_compiled_files(batch, tasks.dump_index[tasks.of_other_roots])
    is_foreign = _foreign_sequences(batch, tasks)
    for dump, index in zip(batch.dumps, batch.indexes, strict=True):
        if index.surplus and index.tasks:
            _note_surplus(dump, f"launches or sequences of {' and '.join(table.file for table in index.surplus)}")
    is_mismatched = is_foreign | _sequences_logged_for_other_roots(batch, tasks)
    whole_until = np.where(is_mismatched, 0, _ALL_INSTANCES)
    _end_at_partial_instances(batch, tasks, whole_until)
    _end_at_unknown_tasks(batch, tasks, whole_until)

    is_whole = tasks.instance < whole_until[tasks.sequence]
    batch.tasks = batch.tasks.with_columns(is_foreign=is_foreign[tasks.sequence], is_whole=is_whole)
    batch.accesses = _of_whole_tasks(batch.accesses, is_whole)
    batch.slot_accesses = _of_whole_tasks(batch.slot_accesses, is_whole)
    note_short_files(batch)
    _end_at_possible_cut(batch, whole_until)
    batch.sequences = batch.sequences.with_columns(whole_until=whole_until)
    _drop_unplaced_slot_rows(batch)
    _drop_foreign_stitches(batch, is_mismatched)
    for dump_index in distinct_below(len(batch.dumps), batch.accesses["dump_index"][~batch.accesses["concrete"]]):
        batch.dumps[dump_index].note_damage(MEMORY.file, f"{MEMORY.file} has rows whose boxes were not evaluated")


class _Tasks:
    """The task table as arrays, with `first`: the first node of each instance."""

    def __init__(self, batch: Batch) -> None:
        self.dump_index, self.sequence, self.instance, self.root, self.declared = batch.tasks.arrays(
            "dump_index", "sequence", "instance", "root", "declared"
        )
        self.first = np.flatnonzero(changes(self.sequence, self.instance))
        self._keys = task_key(self.sequence[self.first], self.instance[self.first], 0)
        ops, known = batch.ops, np.flatnonzero(self.declared >= 0)
        differs = batch.tasks["root_hash"][known] != ops["root_hash"][self.declared[known]]
        self.of_other_roots = known[differs]
        roots = ops.groups("dump_index", "root")
        self._root_keys, self._op_counts = task_key(ops["dump_index"], ops["root"], 0)[roots.firsts], roots.sizes()

    def first_of(self, rows: Columns) -> Ints:
        """The first node of each row's instance, or -1."""
        index = find(self._keys, task_key(rows["sequence"], rows["instance"], 0))
        return np.append(self.first, -1)[index]

    def ops_declared(self) -> Ints:
        """For each instance, the number of ops that its root declares."""
        index = find(self._root_keys, task_key(self.dump_index[self.first], self.root[self.first], 0))
        return np.append(self._op_counts, 0)[index]


def _note_file_conditions(dump: Dump, index: SequenceIndex, has_stitches: bool) -> None:
    if dump.trace.cut:
        dump.note_damage("", dump.trace.cut)
    if set(dump.trace.files or dump.trace.extras) in ({TOPO.file}, {PROGRAM}) and not dump.trace.may_lack_files:
        for table in (*RUN_TIME, *COMPILE_TIME):
            if table is not TOPO or not dump.has(TOPO):
                dump.note_damage(table.file, releases.without_debug_folder(dump))
    if dump.predates_memory_files and not dump.damage:
        dump.note_damage(MEMORY.file, releases.WITHOUT_MEMORY_FILES)
    if dump.has(STATIC) and not (dump.trace.may_lack_files or any(map(dump.has, RUN_TIME))):
        for table in RUN_TIME:
            dump.note_damage(table.file, f"{TOPO.file} is missing, so the launch aborted or had no task to run")
    explained = {flaw.file for flaw in dump.damage}
    required = {TOPO, STATIC, CELL_TABLE, MEMORY, *([STITCHES] if has_stitches else [])}
    for table in (*RUN_TIME, *COMPILE_TIME):
        condition = dump.condition(table)
        is_flawed = condition is not Condition.WHOLE and (condition is not Condition.ABSENT or table in required)
        if is_flawed and table.file not in explained:
            dump.note_damage(table.file, f"{table.file} {condition.value}")
    if dump.has_cut_overview:
        dump.note_damage(OVERVIEW, f"{OVERVIEW} is cut short")
    if not index.tasks:
        if dump.condition(TOPO) is Condition.WHOLE:
            dump.note_damage(TOPO.file, f"{TOPO.file} has no tasks")
        return
    if not dump.roots and dump.condition(STATIC) is Condition.WHOLE:
        dump.note_damage(STATIC.file, f"{STATIC.file} declares no ops")


def _note_surplus(dump: Dump, what: str) -> None:
    """Rows of other kernels explain it, where those are known of."""
    if not any(releases.SHARED_FOLDER in flaw.reason for flaw in dump.damage):
        why = f"{_RELAUNCH_HINT}, or {releases.SHARED_FOLDER}" if dump.predates_memory_files else _RELAUNCH_HINT
        dump.note_damage(TOPO.file, f"{TOPO.file} lacks {what}: {why}")


def _note(batch: Batch, sequences: Ints, file: str, reason: str) -> None:
    """Note the first of these sequences in each dump. `reason` has a `{}` for its name."""
    if len(sequences):
        rows = batch.sequences.take(np.sort(sequences)).distinct("dump_index")
        for dump_index, launch, seq in rows.tuples("dump_index", "launch", "seq"):
            batch.dumps[dump_index].note_damage(file, reason.format(f"launch {launch}, sequence {seq}"))


def _foreign_sequences(batch: Batch, tasks: _Tasks) -> Bools:
    """Sequences of a kernel other than the one that `static_topo.csv` describes."""
    count = len(batch.sequences)
    has_known_root = marks(count, tasks.sequence[tasks.first][tasks.ops_declared() > 0])
    is_described = np.array([bool(dump.roots) and dump.is_intact(STATIC) for dump in batch.dumps])
    is_foreign: Bools = marks(count, tasks.sequence[tasks.of_other_roots])
    is_foreign |= ~has_known_root & is_described[batch.sequences["dump_index"]]
    if is_foreign.any():
        is_old = np.array([dump.predates_memory_files for dump in batch.dumps])[batch.sequences["dump_index"]]
        for chosen, why in ((is_old, releases.SHARED_FOLDER), (~is_old, "it was launched after a later compilation")):
            reason = f"{{}} belongs to another kernel than {STATIC.file}: {why}"
            _note(batch, np.flatnonzero(is_foreign & chosen), TOPO.file, reason)
    return is_foreign


def _sequences_logged_for_other_roots(batch: Batch, tasks: _Tasks) -> Bools:
    result = np.zeros(len(batch.sequences), np.bool_)
    sides = (
        (MEMORY, batch.accesses, batch.accesses["node"]),
        (WORKSPACE, batch.workspace, tasks.first_of(batch.workspace)),
    )
    for table, rows, node in sides:
        differs = (node >= 0) & (np.append(tasks.root, 0)[node] != rows["root"])
        sequences = rows["sequence"][differs]
        _note(batch, sequences, TOPO.file, f"{table.file} and {TOPO.file} hold different launches at {{}}")
        result[sequences] = True
    return result


def _end_at_partial_instances(batch: Batch, tasks: _Tasks, whole_until: Ints) -> None:
    sizes, declared = np.diff(np.append(tasks.first, len(tasks.dump_index))), tasks.ops_declared()
    sequence, instance = tasks.sequence[tasks.first], tasks.instance[tasks.first]
    is_partial = (sizes < declared) & (whole_until[sequence] > 0)
    _note(batch, sequence[is_partial], TOPO.file, f"{TOPO.file} lacks tasks of {{}}")
    # Without the compiled graph, a last instance that was cut looks like a whole one.
    is_last = np.append(changes(tasks.dump_index[tasks.first])[1:], True)[: len(sizes)]
    is_unsure = np.array([not dump.is_intact(TOPO) and not dump.is_intact(STATIC) for dump in batch.dumps])
    is_partial |= is_last & is_unsure[tasks.dump_index[tasks.first]]
    np.minimum.at(whole_until, sequence[is_partial], instance[is_partial])


def _end_at_unknown_tasks(batch: Batch, tasks: _Tasks, whole_until: Ints) -> None:
    for table, rows, node in (
        (MEMORY, batch.accesses, batch.accesses["node"]),
        (SLOT_ACCESSES, batch.slot_accesses, batch.slot_accesses["node"]),
        (WORKSPACE, batch.workspace, tasks.first_of(batch.workspace)),
    ):
        sequence, instance = (rows[name][node < 0] for name in ("sequence", "instance"))
        is_news = whole_until[sequence] == _ALL_INSTANCES
        _note(batch, sequence[is_news], TOPO.file, f"{TOPO.file} lacks tasks of {{}} that {table.file} has")
        np.minimum.at(whole_until, sequence, instance)


def _end_at_possible_cut(batch: Batch, whole_until: Ints) -> None:
    """A successor past the file's last task shows a cut, unless the other files confirm where the run ended."""
    loose = batch.edges.where(batch.edges["target"] < 0)
    if not len(loose):
        return
    owners = batch.tasks.take(loose["node"]).beside(loose)
    last_nodes = np.searchsorted(batch.tasks["sequence"], owners["sequence"], side="right") - 1
    past = owners.where(owners["successor"] > batch.tasks["task"][last_nodes])
    logged_past_end = set(batch.stitches["sequence"][batch.stitches["node"] < 0].tolist())
    sequences = past.groups("sequence")
    ends = past.take(sequences.firsts).with_columns(instance=sequences.least(past["successor"] >> past["shift"]))
    for dump_index, sequence, instance in ends.tuples("dump_index", "sequence", "instance"):
        dump = batch.dumps[dump_index]
        others = [dump.is_intact(table) for table in (MEMORY, WORKSPACE, STITCHES) if dump.has(table)]
        is_confirmed = bool(others) and all(others) and sequence not in logged_past_end
        if batch.sequences["is_last"][sequence] and not (is_confirmed and dump.is_intact(TOPO)):
            if dump.is_intact(TOPO):
                dump.note_damage(TOPO.file, f"{TOPO.file} ends before successors that it lists, so it may be cut short")
            whole_until[sequence] = min(whole_until[sequence], instance)


def _of_whole_tasks(rows: Columns, is_whole: Bools) -> Columns:
    return rows.where(np.append(is_whole, False)[rows["node"]])


def _drop_unplaced_slot_rows(batch: Batch) -> None:
    shared = np.flatnonzero(batch.sequences["shares_slot_rows"])
    if len(shared):
        batch.slot_accesses = batch.slot_accesses.where(
            ~batch.sequences["shares_slot_rows"][batch.slot_accesses["sequence"]]
        )
        needs_cells = np.array(
            [not batch.dumps[dump_index].has(MEMORY) for dump_index in batch.sequences["dump_index"][shared]]
        )
        _note(batch, shared[needs_cells], SLOT_ACCESSES.file, f"{SLOT_ACCESSES.file} does not show where {{}} ends")


def _drop_foreign_stitches(batch: Batch, is_mismatched: Bools) -> None:
    """Rows beyond those that the tasks account for are judged, unless they seem to be of another launch."""
    stitches = batch.stitches
    for dump_index, (dump, index) in enumerate(zip(batch.dumps, batch.indexes, strict=True)):
        if index.stitches_logged > index.stitches_listed:
            strays = stitches.where((stitches["dump_index"] == dump_index) & (stitches["node"] < 0))
            is_declared = batch.declares(strays["dump_index"], strays["consumer_root"], strays["op"])
            if is_declared.any() and dump.is_intact(TOPO) and dump.is_intact(STITCHES):
                _note_surplus(dump, f"tasks that {STITCHES.file} has")
            if not dump.is_intact(TOPO):
                stitches = stitches.where(
                    (stitches["dump_index"] != dump_index) | (stitches["row"] < index.stitches_listed)
                )
    batch.stitches = stitches.where(~is_mismatched[stitches["sequence"]])

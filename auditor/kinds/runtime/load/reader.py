"""From the files of many dumps to one `Batch`. Each table is parsed in a single call for all."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from auditor import limits
from auditor.algorithms.arrays import Ints, find, index_in_stretch, marks, unroll
from auditor.algorithms.columns import Columns
from auditor.kinds.runtime.formats.headers import Excerpt, whole_lines_end
from auditor.kinds.runtime.formats.parser import read_rows
from auditor.kinds.runtime.formats.rows import Rows
from auditor.kinds.runtime.formats.tables import (
    ARGUMENT_STEP,
    CELL_TABLE,
    LOCAL,
    MEMORY,
    RUN_TIME,
    SHARED_MEMORY,
    SLOT_ACCESSES,
    SLOT_NAMES,
    STATIC,
    STITCHES,
    TOPO,
    WORKSPACE,
    Table,
)
from auditor.kinds.runtime.formats.topo import OLD_SHIFT, SHIFT, decode_tasks, id_shifts, task_key
from auditor.kinds.runtime.load import releases
from auditor.kinds.runtime.load.compiled import op_keys, read_compiled
from auditor.kinds.runtime.load.pieces import Piece, rows_of
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Condition, Dump, open_rows
from auditor.kinds.runtime.model.sequences import SequenceIndex, index_sequences
from auditor.kinds.runtime.model.stretches import SEQUENCED, Stretch, StretchFinder

_SEQUENCE_NUMBERS = "launch", "seq", "epoch"
_SEQUENCE_FLAGS = "is_last", "shares_slot_rows", "has_slot_rows_after"
_MOST_ARGUMENTS = 1024
_CORE_SHIFT, _MOST_IDS = 29, 1 << 26
_PLACE = "dump_index", "sequence", "node"


def read_batch(pieces: Sequence[Piece]) -> Batch:
    """Either whole dumps, or one piece of a dump."""
    dumps, own_index = [piece.dump for piece in pieces], pieces[0].index
    files = {table: pieces[0].read(table) if own_index else _read_whole(table, dumps) for table in RUN_TIME}
    files[TOPO] = decode_tasks(files[TOPO], pieces[0].shifts if own_index else id_shifts(files[TOPO]))
    indexes = [own_index] if own_index else _index_all(len(dumps), files)
    ops = read_compiled(dumps, *(_read_whole(table, dumps) for table in (STATIC, CELL_TABLE, SLOT_NAMES)))
    for table, rows in files.items():
        skipped = rows_of(own_index.sequences, table).start if own_index else 0
        if table is STITCHES:
            rows = rows.with_columns(row=skipped + index_in_stretch(rows["dump_index"]))
        files[table] = _with_sequence(rows, indexes, skipped)

    tasks = files[TOPO]
    assert ops.tails
    keys = task_key(tasks["sequence"], tasks["instance"], tasks["op"])
    stitches, slot_accesses, accesses = (_with_node(files[table], keys) for table in (STITCHES, SLOT_ACCESSES, MEMORY))
    kinds, kind = stitches.texts("kind")
    sequences, edges = _sequences(indexes), _edges(tasks, keys)
    core, is_newer = releases.core_types(tasks["core"], tasks["leaf_hash"])
    is_newer[edges["node"][edges["is_encoded"]]] = True
    is_named_so = np.array([releases.has_name_of_9_3(dump) for dump in dumps])[sequences["dump_index"]]
    return Batch(
        dumps=dumps,
        indexes=indexes,
        is_piece=own_index is not None,
        sequences=sequences.with_columns(is_from_9_3=is_named_so | marks(len(sequences), tasks["sequence"][is_newer])),
        tasks=tasks.select(
            *(name for name in tasks.columns if name not in ("line", "seq", "stitch_count", "core")),
            core=core,
            declared=find(op_keys(ops), op_keys(tasks)),
        ),
        edges=edges.drop("is_encoded"),
        ops=ops.select("dump_index", "root", "op", "root_hash"),
        compiled_successors=ops.tails,
        stitches=stitches.select(*stitches.columns, kind=kind),
        stitch_kinds=kinds,
        slot_accesses=slot_accesses.select(
            *_PLACE, "instance", "slot", "cells", "concrete", write=slot_accesses["access"] == 1
        ),
        cell_lists=slot_accesses.pool,
        accesses=_accesses(accesses),
        vectors=accesses.pool,
        workspace=files[WORKSPACE].select("sequence", "instance", "root"),
    )


def _sequences(indexes: list[SequenceIndex]) -> Columns:
    names = *_SEQUENCE_NUMBERS, *_SEQUENCE_FLAGS
    fields = attrgetter(*names)
    rows = np.array([fields(one) for plan in indexes for one in plan.sequences], np.int64).reshape(-1, len(names))
    columns = {
        name: values.astype(np.bool_ if name in _SEQUENCE_FLAGS else np.int64)
        for name, values in zip(names, rows.T, strict=True)
    }
    return Columns({"dump_index": unroll(np.array([len(plan.sequences) for plan in indexes]))[0], **columns})


def _read_whole(table: Table, dumps: Sequence[Dump]) -> Rows:
    excerpts = []
    for dump_index, dump in enumerate(dumps):
        file = dump.trace.files.get(table.file)
        if file is None:
            continue
        limits.STATIC_BYTES.check(file.size, table.file)
        data = file.read()
        if opened := open_rows(dump, table, data):
            header, start, line = opened
            end, is_torn = whole_lines_end(data)
            if is_torn:
                dump.conditions[table.file] = Condition.TORN
            excerpts.append(Excerpt(dump_index, header, memoryview(data)[start:end], line))
    rows, last_lines = read_rows(table, excerpts)
    for index in np.flatnonzero(last_lines > limits.BLANK_LINES.most):
        own_rows = np.count_nonzero(rows["dump_index"] == excerpts[index].dump_index)
        limits.BLANK_LINES.check(last_lines[index] - own_rows, table.file)
    return rows


def _index_all(count: int, files: dict[Table, Rows]) -> list[SequenceIndex]:
    stretches: list[dict[Table, list[Stretch]]] = [{} for _ in range(count)]
    for table in SEQUENCED:
        finder = StretchFinder(table)
        finder.add(files[table])
        for stretch in finder.stretches():
            stretches[stretch.dump_index].setdefault(table, []).append(stretch)
    logged = np.bincount(files[STITCHES]["dump_index"], minlength=count).tolist()
    return list(map(index_sequences, stretches, logged))


def _with_sequence(rows: Rows, indexes: list[SequenceIndex], skipped: int) -> Rows:
    """Add `sequence`, and drop the rows that have none. The first `skipped` rows of the file are not here."""
    entries = ((dump_index, entry) for dump_index, plan in enumerate(indexes) for entry in plan.sequences)
    ranges = [
        (index, dump_index, *entry.rows[rows.table])
        for index, (dump_index, entry) in enumerate(entries)
        if rows.table in entry.rows
    ]
    index, dump_index, start, stop = np.array(ranges, np.int64).reshape(-1, 4).T
    counts = stop - start
    if counts.sum() < len(rows):
        owner, offset = unroll(counts)
        rows = rows.take((np.searchsorted(rows["dump_index"], dump_index) + start - skipped)[owner] + offset)
    return rows.with_columns(sequence=np.repeat(index, counts))


def _with_node(rows: Rows, keys: Ints) -> Rows:
    instance, op = rows["instance"], rows["op"]
    if (is_wrong := rows["task"] != instance << SHIFT | op).any():
        is_wrong &= rows["task"] != instance << OLD_SHIFT | op
        rows.refuse(is_wrong, "task id {task} is not that of instance {instance}, op {op}")
    return rows.with_columns(node=find(keys, task_key(rows["sequence"], instance, op)))


def _edges(tasks: Rows, keys: Ints) -> Columns:
    assert tasks.tails
    node, index = unroll(tasks.tails.lengths)
    successor, shift = tasks.tails.values, tasks["shift"][node]
    sequence, is_static = tasks["sequence"][node], index < tasks["static_count"][node]
    target = find(keys, task_key(sequence, successor >> shift, successor & (1 << shift) - 1))
    # Since 9.3 a stitch can have its successor's core type above the id. It then names no task as it stands.
    is_encoded = target < 0
    if is_encoded.any():
        core, bare = successor >> _CORE_SHIFT, successor & (1 << _CORE_SHIFT) - 1
        meant = find(keys, task_key(sequence, bare >> SHIFT, bare & (1 << SHIFT) - 1))
        is_encoded &= ~is_static & (shift == SHIFT) & (core > 0) & (bare < _MOST_IDS)
        is_encoded &= (meant < 0) | (tasks["core"][meant] == core)
        successor, target = np.where(is_encoded, bare, successor), np.where(is_encoded, meant, target)
    return Columns(
        {"node": node, "successor": successor, "target": target, "is_static": is_static, "is_encoded": is_encoded}
    )


def _accesses(rows: Rows) -> Columns:
    _check_boxes(rows)
    group = rows["node"] * 2 + rows["access"]
    if (group[1:] < group[:-1]).any():
        rows, group = rows.take(np.argsort(group, kind="stable")), np.sort(group)
    base, is_scratch = rows["base"], rows["location"] == LOCAL
    is_made_up = (base & ARGUMENT_STEP - 1 == 0) & (base > 0) & (base <= _MOST_ARGUMENTS * ARGUMENT_STEP) & ~is_scratch
    kept = *_PLACE, "instance", "root", "base", "end", "offset", "shape", "extent", "location", "magic"
    flags = {"write": rows["access"] == 1, "concrete": rows["concrete"] == 1}
    return rows.select(*kept, **flags, is_scratch=is_scratch, is_made_up=is_made_up, ordinal=index_in_stretch(group))


def _check_boxes(rows: Rows) -> None:
    vectors, offset, shape, extent = rows.pool, rows["offset"], rows["shape"], rows["extent"]
    base, end, most = rows["base"].view(np.uint64), rows["end"].view(np.uint64), limits.TENSOR_SIZE.most
    ranks = np.minimum(vectors.lengths, limits.TENSOR_RANK.most + 1).astype(np.int8)
    rank = ranks.take(shape)
    rows.refuse(
        (ranks.take(offset) != rank) | (ranks.take(extent) != rank), "offset, shape and rawShape differ in length"
    )
    rows.refuse(rank > limits.TENSOR_RANK.most, str(limits.TENSOR_RANK))
    rows.refuse(end < base, "end lies before base")

    least, greatest, volume = vectors.measures
    is_vast, is_far, is_huge = volume > most, (least < -most) | (greatest > most), end - base > most
    if is_vast.any() or is_far.any() or is_huge.any():
        # A tile wholly past the end of its tensor touches nothing, and its offset can be anything.
        is_used = (least[shape] > 0) & (base != end) & (rows["concrete"] == 1) & (base & SHARED_MEMORY == 0)
        rows.refuse(is_used & (is_huge | is_vast[extent] | is_far[offset]), str(limits.TENSOR_SIZE))

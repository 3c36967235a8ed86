"""From the files of many dumps to one `Batch`. Each kind of file is parsed in a single call for all."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from auditor import limits
from auditor.algorithms.arrays import Ints, changes, find, index_in_stretch, marks, unroll
from auditor.kinds.runtime.formats.headers import Excerpt, count_lines, whole_lines_end
from auditor.kinds.runtime.formats.lists import SLOT_LIST, Lists, encode_lists, slots_in
from auditor.kinds.runtime.formats.rows import read_rows, refuse
from auditor.kinds.runtime.formats.tables import (
    CELL_TABLE,
    COMPILE_TIME,
    MEMORY,
    RUN_TIME,
    SLOT_ACCESSES,
    SLOT_NAMES,
    STATIC,
    STITCHES,
    TOPO,
    WORKSPACE,
    Table,
)
from auditor.kinds.runtime.formats.topo import decode_tasks, task_key
from auditor.kinds.runtime.load.pieces import Piece
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Condition, Dump, Root, open_rows
from auditor.kinds.runtime.model.survey import SEQUENCED, Stretch, Survey, find_stretches, survey

_ROW_BITS = 40
_SHARED_MEMORY = 1 << 58
_SEQUENCE_COLUMNS = {
    **dict.fromkeys(("dump_index", "launch", "seq", "epoch"), pl.Int64()),
    **dict.fromkeys(("is_last", "shares_slot_rows"), pl.Boolean()),
}


def read_batch(pieces: Sequence[Piece]) -> Batch:
    """Either whole dumps, or one piece of a dump."""
    dumps = [piece.dump for piece in pieces]
    files = {table: _read_file(table, pieces) for table in (*RUN_TIME, *COMPILE_TIME)}
    files[TOPO] = decode_tasks(files[TOPO])
    ops = _read_compiled(dumps, files[STATIC], files[CELL_TABLE], files[SLOT_NAMES])
    surveys = [pieces[0].survey] if pieces[0].survey else _survey_all(len(pieces), files)
    sequences = [
        (dump_index, entry.launch, entry.seq, entry.epoch, entry.is_last, entry.shares_slot_rows)
        for dump_index, plan in enumerate(surveys)
        for entry in plan.sequences
    ]
    for table in RUN_TIME:
        files[table] = _with_sequence(table, files[table], surveys)

    tasks = files.pop(TOPO).rechunk()
    keys = _keys(tasks)
    edges = _edges(tasks, keys)
    declared = find(_op_keys(ops), _op_keys(tasks))
    for table in (STITCHES, SLOT_ACCESSES, MEMORY):
        rows = files[table]
        is_wrong = pl.all_horizontal(
            pl.col("task") != pl.col("instance") * (1 << shift) + pl.col("op") for shift in (16, 20)
        )
        refuse(table, rows, is_wrong, "task id {task} is not that of instance {instance}, op {op}")
        files[table] = rows.with_columns(node=find(keys, _keys(rows)))
    slot_accesses, cell_lists = encode_lists(SLOT_ACCESSES, files.pop(SLOT_ACCESSES), ("cellIdxList",))
    accesses, vectors = _read_accesses(files.pop(MEMORY))
    return Batch(
        dumps=dumps,
        surveys=surveys,
        is_piece=pieces[0].survey is not None,
        sequences=pl.DataFrame(sequences, _SEQUENCE_COLUMNS, orient="row"),
        tasks=tasks.drop("line", "row", "seq", "tail", "stitch_count").with_columns(declared=declared),
        edges=edges,
        ops=ops,
        stitches=files[STITCHES],
        slot_accesses=slot_accesses.select(
            "dump_index", "sequence", "node", "instance", "slot", "cells", "concrete", write=pl.col("access") == "W"
        ),
        cell_lists=cell_lists,
        accesses=accesses,
        vectors=vectors,
        workspace=files[WORKSPACE].select("sequence", "instance", "root"),
    )


def _read_file(table: Table, pieces: Sequence[Piece]) -> pl.DataFrame:
    excerpts = []
    for dump_index, piece in enumerate(pieces):
        file = piece.dump.trace.files.get(table.file)
        if file is None:
            continue
        if piece.survey and table in RUN_TIME:
            if span := piece.spans.get(table):
                data = file.read(span.start, span.stop)
                excerpts.append(Excerpt(dump_index, span.header, data, span.count, span.line, span.row))
            continue
        limits.STATIC_BYTES.check(file.size, table.file)
        data = file.read()
        if opened := open_rows(piece.dump, table, data):
            header, start, line = opened
            end, is_torn = whole_lines_end(data)
            if is_torn:
                piece.dump.conditions[table.file] = Condition.TORN
            excerpts.append(
                Excerpt(dump_index, header, memoryview(data)[start:end], count_lines(data, start, end), line)
            )
    return read_rows(table, excerpts)


def _read_compiled(dumps: list[Dump], static: pl.DataFrame, cells: pl.DataFrame, slots: pl.DataFrame) -> pl.DataFrame:
    """Tell each dump its roots and slots, and return the ops of all, ordered by `_op_keys`."""
    static = static.sort("dump_index", "root", "op", maintain_order=True)
    refuse(STATIC, static, ~changes(_op_keys(static)), "op {op} of root {root} is declared twice")
    roots = static.unique(("dump_index", "root", "name", "incasts", "outcasts"), keep="first", maintain_order=True)
    for title, name in (("incastSlots", "incasts"), ("outcastSlots", "outcasts")):
        is_bad = ~pl.col(name).str.contains(SLOT_LIST)
        refuse(STATIC, roots, is_bad, f"{title} is {{{name}!r:.60}}, not a list such as [1;2/3]")
    for dump_index, dump in enumerate(dumps):
        dump.index, dump.slot_rows = dump_index, slots
    for dump_index, key, name, incasts, outcasts, root_hash in roots[
        "dump_index", "root", "name", "incasts", "outcasts", "root_hash"
    ].iter_rows():
        root = Root(name, slots_in(incasts), slots_in(outcasts), root_hash)
        if known := dumps[dump_index].roots.get(key):
            root = Root(known.name, known.reads | root.reads, known.writes | root.writes, known.hash)
        dumps[dump_index].roots[key] = root
    policies = cells.select("dump_index", "slot", pl.col("policy").str.strip_chars().str.to_lowercase()).unique()
    for dump_index, slot, policy in policies.sort("policy").iter_rows():  # so that `partial` wins
        dumps[dump_index].policies[slot] = policy
    return static.select("dump_index", "root", "op", "root_hash", "tail")


def _survey_all(count: int, files: dict[Table, pl.DataFrame]) -> list[Survey]:
    stretches: list[dict[Table, list[Stretch]]] = [{} for _ in range(count)]
    for table in SEQUENCED:
        for dump_index, stretch in find_stretches(table, files[table]):
            stretches[dump_index].setdefault(table, []).append(stretch)
    logged = np.bincount(files[STITCHES]["dump_index"].to_numpy(), minlength=count).tolist()
    return list(map(survey, stretches, logged))


def _with_sequence(table: Table, rows: pl.DataFrame, surveys: list[Survey]) -> pl.DataFrame:
    """Add `sequence`, and drop the rows that have none."""
    entries = ((dump_index, entry) for dump_index, plan in enumerate(surveys) for entry in plan.sequences)
    ranges = [
        (index, dump_index, *entry.rows[table])
        for index, (dump_index, entry) in enumerate(entries)
        if table in entry.rows
    ]
    index, dump_index, start, stop = np.array(ranges, np.int64).reshape(-1, 4).T
    first = np.searchsorted(
        rows["dump_index"].to_numpy() << _ROW_BITS | rows["row"].to_numpy(), dump_index << _ROW_BITS | start
    )
    counts = stop - start
    if counts.sum() < len(rows):
        is_unbroken = len(first) and first[-1] + counts[-1] - first[0] == counts.sum()
        owner, offset = unroll(counts)
        rows = rows.slice(first[0], len(owner)) if is_unbroken else rows[first[owner] + offset]
    return rows.with_columns(sequence=np.repeat(index, counts))


def _keys(rows: pl.DataFrame) -> Ints:
    return task_key(*(rows[name].to_numpy() for name in ("sequence", "instance", "op")))


def _op_keys(rows: pl.DataFrame) -> Ints:
    return task_key(*(rows[name].to_numpy() for name in ("dump_index", "root", "op")))


def _edges(tasks: pl.DataFrame, keys: Ints) -> pl.DataFrame:
    counts = tasks["tail"].list.len().cast(pl.Int64).to_numpy()
    node, index = unroll(counts)
    successor = tasks["tail"].explode().drop_nulls().to_numpy()
    is_outside = (successor < 0) | (successor >= 1 << 32)
    refuse(TOPO, tasks, marks(len(tasks), node[is_outside]), "a successor is a number out of range")
    shift = tasks["shift"].to_numpy()[node]
    wanted = task_key(tasks["sequence"].to_numpy()[node], successor >> shift, successor & (1 << shift) - 1)
    is_static = index < tasks["static_count"].to_numpy()[node]
    return pl.DataFrame({"node": node, "successor": successor, "target": find(keys, wanted), "is_static": is_static})


def _read_accesses(rows: pl.DataFrame) -> tuple[pl.DataFrame, Lists]:
    rows, vectors = encode_lists(MEMORY, rows, ("offset", "shape", "rawShape"))
    offset, shape, extent = (rows[name].to_numpy() for name in ("offset", "shape", "extent"))
    rank = vectors.lengths
    refuse(
        MEMORY,
        rows,
        (rank[offset] != rank[shape]) | (rank[shape] != rank[extent]),
        "offset, shape and rawShape differ in length",
    )
    refuse(MEMORY, rows, rank[shape] > limits.TENSOR_RANK.most, str(limits.TENSOR_RANK))
    refuse(MEMORY, rows, pl.col("end") < pl.col("base"), "end lies before base")

    # A tile wholly past the end of its tensor touches nothing, and its offset can be anything.
    is_empty = (
        vectors.having(vectors.values <= 0)[shape] | (rank[shape] == 0) | (rows["base"] == rows["end"]).to_numpy()
    )
    is_used = ~is_empty & (rows["concrete"] == 1).to_numpy() & (rows["base"].to_numpy() & _SHARED_MEMORY == 0)
    matrix = vectors.matrix(min(int(rank.max(initial=1)), limits.TENSOR_RANK.most)).astype(np.float64)
    volume, farthest = np.maximum(matrix, 1).prod(axis=1), np.abs(matrix).max(axis=1, initial=0)
    size = np.maximum(volume[extent], (rows["end"] - rows["base"]).to_numpy())
    is_huge = np.maximum(size, farthest[offset]) > limits.TENSOR_SIZE.most
    refuse(MEMORY, rows, is_used & is_huge, str(limits.TENSOR_SIZE))

    kept = "dump_index", "sequence", "node", "instance", "root", "base", "end", "offset", "shape", "extent"
    rows = rows.select(*kept, "location", "magic", "concrete", write=pl.col("access") == "W", is_empty=is_empty)
    group = rows["node"].to_numpy() * 2 + rows["write"].to_numpy()
    if (np.diff(group) < 0).any():
        rows, group = rows[np.argsort(group, kind="stable")], np.sort(group)
    return rows.with_columns(ordinal=index_in_stretch(group)).rechunk(), vectors

"""What the compile-time tables say: each dump's roots and slots, and the ops of all."""

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Ints, changes, unroll
from auditor.kinds.runtime.formats.rows import Rows
from auditor.kinds.runtime.formats.topo import task_key
from auditor.kinds.runtime.model.dump import Dump, Root


def read_compiled(dumps: list[Dump], static: Rows, cells: Rows, slots: Rows) -> tuple[pl.DataFrame, Ints]:
    """Tell each dump its roots and slots. Returns the ops of all, and their ascending `op_keys`."""
    static = static.take(np.argsort(op_keys(static), kind="stable"))
    keys = op_keys(static)
    static.refuse(~changes(keys), "op {op} of root {root} is declared twice")
    slot_rows = slots.frame("dump_index", "frontend_slot", "slot", "role", "tensor", "function")
    for dump_index, dump in enumerate(dumps):
        dump.index, dump.slot_rows = dump_index, slot_rows
    _note_roots(dumps, static)
    _note_policies(dumps, cells)
    return static.frame("dump_index", "root", "op", "root_hash", tail=_successors(static)), keys


def op_keys(rows: Rows) -> Ints:
    return task_key(rows["dump_index"], rows["root"], rows["op"])


def _note_roots(dumps: list[Dump], static: Rows) -> None:
    names, name_of = static.texts("name")
    columns = [static["dump_index"], static["root"], name_of, static["incasts"], static["outcasts"]]
    first = np.flatnonzero(changes(*columns))
    columns.append(static["root_hash"].view(np.uint64))
    slots = {code: frozenset(static.pool[code]) for side in columns[3:5] for code in set(side[first].tolist())}
    for dump_index, key, name, incasts, outcasts, root_hash in zip(
        *(one[first].tolist() for one in columns), strict=True
    ):
        root = Root(names[name], slots[incasts], slots[outcasts], root_hash)
        if known := dumps[dump_index].roots.get(key):
            root = Root(known.name, known.reads | root.reads, known.writes | root.writes, known.hash)
        dumps[dump_index].roots[key] = root


def _note_policies(dumps: list[Dump], cells: Rows) -> None:
    texts, text_of = cells.texts("policy")
    for dump_index, slot, text in zip(
        cells["dump_index"].tolist(), cells["slot"].tolist(), text_of.tolist(), strict=True
    ):
        policies = dumps[dump_index].policies
        policies[slot] = max(policies.get(slot, ""), texts[text].lower())  # so that `partial` wins


def _successors(static: Rows) -> pl.Series:
    assert static.tails
    lengths = static.tails.lengths
    op, index = unroll(lengths + 1)  # one more than each list has, so that an empty one is a group too
    items = pl.Series(np.insert(static.tails.values, static.tails.starts[1:], 0))
    listed = pl.DataFrame({"op": op, "item": items, "is_item": index < lengths[op]})
    return listed.group_by("op", maintain_order=True).agg(pl.col("item").filter("is_item"))["item"]

"""What the compile-time tables say: each dump's roots and slots, and the ops of all."""

from functools import cache

import numpy as np

from auditor.algorithms.arrays import Ints, changes
from auditor.kinds.runtime.formats.rows import Rows
from auditor.kinds.runtime.formats.topo import task_key
from auditor.kinds.runtime.model.dump import Dump, Root, Slot


def read_compiled(dumps: list[Dump], static: Rows, cells: Rows, slots: Rows) -> Rows:
    """Tell each dump its roots and slots. Returns the ops of all, ordered by `op_keys`."""
    static = static.take(np.argsort(op_keys(static), kind="stable"))
    static.refuse(~changes(op_keys(static)), "op {op} of root {root} is declared twice")
    _note_slots(dumps, slots)
    _note_roots(dumps, static)
    _note_policies(dumps, cells)
    return static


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


def _note_slots(dumps: list[Dump], slots: Rows) -> None:
    text = cache(slots.pool.text)

    @cache
    def described(role: int, frontend_slot: int, tensor: int, function: int) -> Slot:
        return Slot(text(role).upper() == "INTERNAL", frontend_slot, text(tensor) or None, text(function) or None)

    columns = (slots[name].tolist() for name in ("dump_index", "slot", "role", "frontend_slot", "tensor", "function"))
    for dump_index, slot, *facts in zip(*columns, strict=True):
        dumps[dump_index].slots[slot] = described(*facts)


def _note_policies(dumps: list[Dump], cells: Rows) -> None:
    texts, text_of = cells.texts("policy")
    for dump_index, slot, text in zip(
        cells["dump_index"].tolist(), cells["slot"].tolist(), text_of.tolist(), strict=True
    ):
        policies = dumps[dump_index].policies
        policies[slot] = max(policies.get(slot, ""), texts[text].lower())  # so that `partial` wins

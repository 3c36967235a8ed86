"""All addresses change at a repeated sequence. A slot's last buffer before it is taken for its first one after."""

from collections.abc import Iterable

import numpy as np

from auditor.algorithms.columns import Columns
from auditor.kinds.runtime.memory.launches import BUFFER
from auditor.kinds.runtime.memory.operands import ALIGNMENT
from auditor.kinds.runtime.memory.tensors import bound_slots, possible_slots
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Binding

# From a launch and a later address to the first.
Moves = dict[tuple[int, int], int]


def bindings_of(batch: Batch, rows: Columns) -> list[Binding]:
    """Of accesses with their `run`, the first and the last to each tensor on either side of a repeat."""
    if not len(rows):
        return []
    rows = rows.with_columns(epoch=batch.sequences["epoch"][rows["sequence"]])
    tensors = rows.groups("run", "epoch", "root", "magic")
    rows = rows.take(np.union1d(tensors.firsts, tensors.greatest(np.arange(len(rows)))))
    rows = rows.with_columns(root_hash=batch.tasks["root_hash"][rows["node"]], slots=possible_slots(batch, rows))
    return [
        Binding(row["run"], row["epoch"], slot, row["base"], -((row["base"] - row["end"]) // ALIGNMENT))
        for row in rows.records()
        for slot in bound_slots(batch.dumps[row["dump_index"]], row["root_hash"], row["magic"]) or row["slots"]
    ]


def moves_of(bindings: Iterable[Binding]) -> Moves:
    """The bindings are in the order of their launches. The size helps where a tensor's slot is one of several."""
    moves: Moves = {}
    last: dict[tuple[int, int, int], Binding] = {}
    for binding in bindings:
        run, epoch, slot, base, blocks = binding
        if (before := last.get((run, slot, blocks))) and before.epoch < epoch:
            moves.setdefault((run, base), moves.get((run, before.base), before.base))
        last[run, slot, blocks] = binding
    return moves


def with_first_addresses(rows: Columns, moves: Moves) -> Columns:
    if not moves:
        return rows
    buffers = rows.groups(*BUFFER)
    firsts = [moves.get(buffer, buffer[1]) for buffer in rows.take(buffers.firsts).tuples(*BUFFER)]
    base = np.array(firsts, rows["base"].dtype)[buffers.number]
    moved = rows.with_columns(base=base)
    return moved.with_columns(end=base + (rows["end"] - rows["base"])) if "end" in rows.names else moved

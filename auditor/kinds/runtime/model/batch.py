"""Many dumps, or pieces of one, as a single set of tables. This is all that the rules see.

A `dump_index` is an index into `dumps`, a `sequence` a row of `sequences`, and a `node` a row of `tasks`.
Sequences share no edge, so one graph serves them all.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np

from auditor.algorithms.arrays import Bools, Ints, find
from auditor.algorithms.columns import Columns, Record
from auditor.algorithms.dag import Graph
from auditor.kinds.runtime.formats.lists import Lists
from auditor.kinds.runtime.formats.topo import task_key
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.model.sequences import SequenceIndex

Derived = TypeVar("Derived")

MIXED, HUB, MIX_HUB = 2, 4, 6


@dataclass(eq=False)
class Batch:
    dumps: list[Dump]
    indexes: list[SequenceIndex]
    is_piece: bool
    # dump_index, launch, seq, epoch, is_last, shares_slot_rows, has_slot_rows_after, is_from_9_3,
    # and from the damage check `whole_until`
    sequences: Columns
    # dump_index, sequence, task, shift, instance, op, root, root_hash, opmagic, leaf_hash, core, wrap, static_count,
    # `declared` (its row in `ops`, or -1), and from the damage check `is_foreign` and `is_whole`
    tasks: Columns
    # node, successor (the dump's id), target (a node, or -1), is_static; in the order of the file
    edges: Columns
    # dump_index, root, op, root_hash
    ops: Columns
    compiled_successors: Lists  # of each op
    # dump_index, sequence, node (the consumer's, or -1), and the columns of the stitch log
    stitches: Columns
    stitch_kinds: list[str]  # which a stitch's `kind` indexes
    # dump_index, sequence, node, instance, slot, write, cells (a code into `cell_lists`), concrete
    slot_accesses: Columns
    cell_lists: Lists
    # dump_index, sequence, node, write, ordinal (among the task's reads or writes), base, end, location, magic,
    # concrete, is_scratch, is_made_up (its address), and offset, shape and extent as codes into `vectors`
    accesses: Columns
    vectors: Lists
    # sequence, instance, root
    workspace: Columns
    # The batch with all of its `accesses`, if this one has only some.
    whole: "Batch | None" = None
    _derived: dict[object, Any] = field(default_factory=dict)

    def with_accesses(self, is_kept: Bools) -> "Batch":
        batch = replace(self, accesses=self.accesses.where(is_kept), whole=self.whole or self, _derived={})
        batch.graph, batch.leaders, batch.is_hub = self.graph, self.leaders, self.is_hub
        return batch

    @cached_property
    def graph(self) -> Graph:
        return Graph(len(self.tasks), *self.edges.where(self.edges["target"] >= 0).arrays("node", "target"))

    @cached_property
    def is_hub(self) -> Bools:
        return (self.tasks["core"] == HUB) | (self.tasks["core"] == MIX_HUB)

    @cached_property
    def leaders(self) -> Ints:
        """For each node, the first member of its wrap, or itself. A wrap's members order themselves by flags."""
        leaders, members = np.arange(len(self.tasks)), np.flatnonzero(self.tasks["wrap"] >= 0)
        wraps = self.tasks.take(members).groups("sequence", "wrap")
        leaders[members] = members[wraps.firsts][wraps.number]
        return leaders

    def declares(self, dump_index: Ints, root: Ints, op: Ints) -> Bools:
        """Whether each of these ops was compiled."""
        return find(task_key(*self.ops.arrays("dump_index", "root", "op")), task_key(dump_index, root, op)) >= 0

    def sites(self, nodes: Ints | Sequence[int]) -> list[tuple[Record, int]]:
        """Of the given tasks, the first of each op in each sequence, with its `node` and the number alike."""
        if not len(nodes):
            return []
        tasks = self.task_rows(np.sort(nodes))
        sites = tasks.groups("sequence", "root", "op")
        return list(zip(tasks.take(sites.firsts).records(), sites.sizes().tolist(), strict=True))

    def task_rows(self, nodes: Ints | Sequence[int]) -> Columns:
        """The tasks at these nodes, each with its `node`, `launch`, `seq` and `is_from_9_3`."""
        tasks = self.tasks.take(nodes).with_columns(node=np.asarray(nodes, np.int64))
        return tasks.beside(self.sequences.select("launch", "seq", "is_from_9_3").take(tasks["sequence"]))


def per_batch(derive: Callable[[Batch], Derived]) -> Callable[[Batch], Derived]:
    """Work that several rules share is done once for a batch, and only if one of them asks."""

    @wraps(derive)
    def cached(batch: Batch) -> Derived:
        if derive not in batch._derived:
            batch._derived[derive] = derive(batch)
        result: Derived = batch._derived[derive]
        return result

    return cached

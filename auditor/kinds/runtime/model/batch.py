"""Many dumps, or pieces of one, as a single set of tables. This is all that the rules see.

A `dump_index` is an index into `dumps`, a `sequence` a row of `sequences`, and a `node` a row of `tasks`.
Sequences share no edge, so one graph serves them all.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Bools, Ints
from auditor.algorithms.dag import Graph
from auditor.kinds.runtime.formats.lists import Lists
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.model.survey import Survey

Derived = TypeVar("Derived")

HUB, MIX_HUB = 4, 6
HUB_CORES = (HUB, MIX_HUB)


@dataclass(eq=False)
class Batch:
    dumps: list[Dump]
    surveys: list[Survey]
    is_piece: bool
    # dump_index, launch, seq, epoch, is_last, shares_slot_rows, has_slot_rows_after,
    # and from the damage check `whole_until`
    sequences: pl.DataFrame
    # dump_index, sequence, task, shift, instance, op, root, root_hash, opmagic, leaf_hash, core, wrap, static_count,
    # `declared` (its row in `ops`, or -1), and from the damage check `is_foreign` and `is_whole`
    tasks: pl.DataFrame
    # node, successor (the dump's id), target (a node, or -1), is_static; in the order of the file
    edges: pl.DataFrame
    # dump_index, root, op, root_hash
    ops: pl.DataFrame
    compiled_successors: Lists  # of each op
    # dump_index, sequence, node (the consumer's, or -1), and the columns of the stitch log
    stitches: pl.DataFrame
    # dump_index, sequence, node, instance, slot, write, cells (a code into `cell_lists`), concrete
    slot_accesses: pl.DataFrame
    cell_lists: Lists
    # dump_index, sequence, node, write, ordinal (among the task's reads or writes), base, end, location, magic,
    # concrete, and offset, shape and extent as codes into `vectors`
    accesses: pl.DataFrame
    vectors: Lists
    # sequence, instance, root
    workspace: pl.DataFrame
    # The batch with all of its `accesses`, if this one has only some.
    whole: "Batch | None" = None
    _derived: dict[object, Any] = field(default_factory=dict)

    def with_accesses(self, is_kept: Bools) -> "Batch":
        batch = replace(self, accesses=self.accesses[np.flatnonzero(is_kept)], whole=self.whole or self, _derived={})
        batch.graph, batch.leaders, batch.is_hub = self.graph, self.leaders, self.is_hub
        return batch

    @cached_property
    def graph(self) -> Graph:
        edges = self.edges.select("node", "target").filter(pl.col("target") >= 0)
        return Graph(len(self.tasks), edges["node"].to_numpy(), edges["target"].to_numpy())

    @cached_property
    def is_hub(self) -> Bools:
        return self.tasks["core"].is_in(HUB_CORES).to_numpy()

    @cached_property
    def leaders(self) -> Ints:
        """For each node, the first member of its wrap, or itself. A wrap's members order themselves by flags."""
        leaders = np.arange(len(self.tasks))
        members = self.tasks.select("sequence", "wrap", node=leaders).filter(pl.col("wrap") >= 0)
        leaders[members["node"].to_numpy()] = members.select(pl.col("node").min().over("sequence", "wrap"))["node"]
        return leaders

    def sites(self, nodes: Ints | pl.Series | list[int]) -> Iterator[tuple[dict[str, Any], int]]:
        """Of the given tasks, the first of each op in each sequence, with its `node` and the number alike."""
        if len(nodes):
            site = "sequence", "root", "op"
            tasks = self.task_rows(nodes).with_columns(node=pl.Series(nodes), alike=pl.len().over(site))
            for task in tasks.sort("node").unique(site, keep="first", maintain_order=True).iter_rows(named=True):
                yield task, task["alike"]

    def task_rows(self, nodes: Ints | pl.Series | list[int]) -> pl.DataFrame:
        """The tasks at these nodes, each with its `launch`, `seq` and `epoch`."""
        tasks = self.tasks[pl.Series(nodes, dtype=pl.Int64)]
        return tasks.hstack(self.sequences.select("launch", "seq", "epoch")[tasks["sequence"]])


def per_batch(derive: Callable[[Batch], Derived]) -> Callable[[Batch], Derived]:
    """Work that several rules share is done once for a batch, and only if one of them asks."""

    @wraps(derive)
    def cached(batch: Batch) -> Derived:
        if derive not in batch._derived:
            batch._derived[derive] = derive(batch)
        result: Derived = batch._derived[derive]
        return result

    return cached

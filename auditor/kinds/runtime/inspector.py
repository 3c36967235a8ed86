"""Tasks and slices of a runtime dump, which is read a piece at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Bools, offsets
from auditor.algorithms.geometry import shared_nibbles
from auditor.core.inspector import Inspector
from auditor.core.order import GraphOrder, Order, Record
from auditor.core.outline import Outline
from auditor.core.slices import Slice, in_order
from auditor.core.wording import few
from auditor.errors import AuditorError
from auditor.kinds.runtime.evidence.outline import Outliner
from auditor.kinds.runtime.evidence.witness import access_evidence, sites_of, task_evidence
from auditor.kinds.runtime.formats.lists import Lists
from auditor.kinds.runtime.formats.tables import MEMORY, STATIC
from auditor.kinds.runtime.kind import KIND
from auditor.kinds.runtime.load.damage import set_damage_aside
from auditor.kinds.runtime.load.pieces import split
from auditor.kinds.runtime.load.reader import read_batch
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.tensors import IS_MADE_UP
from auditor.kinds.runtime.memory.touches import program_gaps, real_operands, with_sizes, with_tasks
from auditor.kinds.runtime.model.batch import Batch

_BUFFER = "launch", "epoch", "lifetime", "base", "end"
_NAMES_SHOWN = 20


class RuntimeInspector(Inspector):
    def order(self, tasks: Sequence[int]) -> Order | None:
        for batch, sequences in self._batches():
            held = batch.tasks.filter(pl.col("sequence").is_in(sequences), pl.col("task").is_in(tasks))
            counts = held.group_by("sequence").agg(pl.col("task").n_unique()).filter(task=len(set(tasks)))
            if len(counts):
                return _order_of(batch, min(counts["sequence"]))
        return None

    def accesses(self, wanted: Slice) -> Iterator[Record]:
        if MEMORY.file not in self.trace.files:
            raise AuditorError(f"{self.trace.url}: has no {MEMORY.file}, so it does not tell who touches what")
        known: set[str] = set()
        is_found = False
        for batch, sequences in self._batches():
            operands = real_operands(batch).where(pl.col("sequence").is_in(sequences))
            if not len(operands):
                continue
            operands = with_tasks(batch, operands)
            site_of, sites = sites_of(operands, batch.dumps)
            known.update(site.tensor or f"slot {site.slot}" for site in sites if site.tensor or site.slot is not None)
            fits = [
                site.tensor == wanted.tensor or (site.slot is not None and site.slot == wanted.number) for site in sites
            ]
            if not any(fits):
                continue
            is_found = True
            operands = operands.with_columns(site=site_of.to_numpy(), is_named=np.array(fits)[site_of.to_numpy()])
            operands = with_sizes(_on_named_buffers(operands), batch.dumps)
            self._note_gaps(gap.reason for _, gap in program_gaps(operands, batch.dumps))
            if len(operands) and len(operands := operands.where(_touch(operands, wanted))):
                records = [
                    {"launch": row["launch"], **access_evidence(batch.dumps[0], operands, row, sites[row["site"]])}
                    for row in operands.rows.iter_rows(named=True)
                ]
                buffers = operands.rows.select(pl.struct("sequence", "base").rank("dense")).to_series().to_numpy()
                yield from in_order(batch.graph, operands["node"], buffers, records)
        if not is_found:
            names = few(sorted(known), _NAMES_SHOWN)
            raise AuditorError(
                f"{self.trace.url}: no task there touches {wanted.tensor!r}; they touch {names or 'none'}"
            )

    def outline(self, most: int | None) -> Outline:
        rules = [rule.name for rule in KIND.rules]
        partials = [KIND.examine(piece, rules) for piece in KIND.split(self.trace)]
        outcome, dump = KIND.conclude(partials, rules), partials[0].dumps[0]
        if not dump.roots:
            raise AuditorError(f"{self.trace.url}: names no loops, since {STATIC.file} is missing or empty")
        self._note_gaps(outcome.gaps)
        chosen = (one for one in outcome.findings if self.seq in (None, one.seq) and self.launch in (None, one.launch))
        return Outliner(dump).whole((one.evidence.figure for one in chosen), most)

    def _batches(self) -> Iterator[tuple[Batch, list[int]]]:
        """Only the pieces with a chosen sequence are read. Each comes with those sequences."""
        for piece in split(self.trace):
            assert piece.survey
            chosen = [
                index
                for index, one in enumerate(piece.survey.sequences)
                if self.seq in (None, one.seq) and self.launch in (None, one.launch)
            ]
            if chosen:
                batch = read_batch([replace(piece, dump=piece.dump.afresh())])
                set_damage_aside(batch)
                self._note_gaps(damage.reason for damage in batch.dumps[0].damage)
                yield batch, chosen

    def _note_gaps(self, reasons: Iterable[str]) -> None:
        self.gaps[:] = dict.fromkeys([*self.gaps, *reasons])


def _order_of(batch: Batch, sequence: int) -> GraphOrder:
    first, end = batch.tasks["sequence"].to_numpy().searchsorted([sequence, sequence + 1]).tolist()
    edges = batch.edges.filter(pl.col("target").is_between(first, end - 1)).sort("is_static", maintain_order=True)
    labels = {
        (node - first, target - first): "static" if is_static else "stitch"
        for node, target, is_static in edges["node", "target", "is_static"].iter_rows()
    }

    def records(nodes: list[int]) -> list[Record]:
        rows = batch.task_rows([first + node for node in nodes])
        return [
            dict(task_evidence(batch.dumps[0], row)) | ({"wrap": row["wrap"]} if row["wrap"] >= 0 else {})
            for row in rows.iter_rows(named=True)
        ]

    place = batch.sequences["launch", "seq"].row(sequence, named=True)
    return GraphOrder(place, batch.tasks["task"][first:end].to_list(), labels, records)


def _on_named_buffers(operands: Operands) -> Operands:
    """All accesses to the buffers that the name leads to, each with the layout that a slice refers to.

    Another root may know a buffer by another name or shape. The workspace is recycled between sequences.
    """
    rows = operands.rows.with_columns(lifetime=pl.when(IS_MADE_UP).then(-1).otherwise("sequence"))
    layouts = rows.filter("is_named").group_by(_BUFFER).agg(layout=pl.col("extent").first())
    return replace(operands, rows=rows.join(layouts, on=_BUFFER, maintain_order="left"))


def _touch(operands: Operands, wanted: Slice) -> Bools:
    """Compared by bytes, so that a reshaped view counts too."""
    layouts, number = np.unique(operands["layout"], return_inverse=True)
    extents = [operands.vectors[code] for code in layouts]
    vectors = [vector for extent in extents for vector in (*wanted.box(extent), extent)]
    lists = Lists(offsets(np.array(list(map(len, vectors)))), np.concatenate(vectors).astype(np.int64))
    codes = {
        name: pl.Series(3 * number + at, dtype=operands.rows.schema[name])
        for at, name in enumerate(("offset", "shape", "extent"))
    }
    views = Operands.concat([operands, Operands(operands.rows.with_columns(**codes), lists)]).views
    inside = np.flatnonzero(np.array([all(shape) for shape in vectors[1::3]])[number])
    touches = np.zeros(len(operands), np.bool_)
    if len(inside):
        touches[inside] = shared_nibbles(views.take(inside), views.take(inside + len(operands)))[1] > 0
    return touches

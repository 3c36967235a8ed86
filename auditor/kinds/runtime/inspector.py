"""Tasks and slices of a runtime dump, which is read a piece at a time."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from auditor.core.inspector import Inspector
from auditor.core.order import GraphOrder, Order, Record
from auditor.core.outline import Outline
from auditor.core.slices import Slice, Touches
from auditor.core.wording import few
from auditor.errors import AuditorError
from auditor.kinds.runtime.evidence.outline import Outliner
from auditor.kinds.runtime.evidence.witness import task_evidence
from auditor.kinds.runtime.formats.tables import MEMORY, STATIC
from auditor.kinds.runtime.kind import KIND
from auditor.kinds.runtime.load.damage import set_damage_aside
from auditor.kinds.runtime.load.pieces import split
from auditor.kinds.runtime.load.reader import read_batch
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.slices import SliceSearch

_NAMES_SHOWN = 20


class RuntimeInspector(Inspector):
    def order(self, tasks: Sequence[int]) -> Order | None:
        for batch, sequences in self._batches():
            held = batch.tasks.where(np.isin(batch.tasks["task"], tasks))
            counts = np.bincount(held["sequence"], minlength=len(batch.sequences))
            if whole := [sequence for sequence in sequences if counts[sequence] == len(set(tasks))]:
                return _order_of(batch, whole[0])
        return None

    def touches(self, wanted: Slice) -> Iterator[Touches]:
        if MEMORY.file not in self.trace.files:
            raise AuditorError(f"{self.trace.url}: has no {MEMORY.file}, so it does not tell who touches what")
        search = SliceSearch(wanted, self._note_gaps)
        for batch, sequences in self._batches():
            yield search.within(batch, sequences)
        if search.is_listed and not search.is_found:
            raise AuditorError(
                f"{self.trace.url}: under the name {wanted.tensor!r} there are only hubs, empty boxes, shared memory "
                f"or other sequences; try another of {few(sorted(search.names - {wanted.tensor}), _NAMES_SHOWN)}"
            )
        if not search.is_found:
            names = few(sorted(search.names), _NAMES_SHOWN)
            raise AuditorError(
                f"{self.trace.url}: no task there touches {wanted.tensor!r}; they touch {names or 'none'}"
            )
        yield search.between_sequences(batch.dumps[0])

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
            assert piece.index
            chosen = [
                index
                for index, one in enumerate(piece.index.sequences)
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
    first, end = batch.tasks["sequence"].searchsorted([sequence, sequence + 1]).tolist()
    edges = batch.edges.where((first <= batch.edges["target"]) & (batch.edges["target"] < end))
    edges = edges.take(np.argsort(edges["is_static"], kind="stable"))
    labels = {
        (node - first, target - first): "static" if is_static else "stitch"
        for node, target, is_static in edges.tuples("node", "target", "is_static")
    }

    def records(nodes: list[int]) -> list[Record]:
        rows = batch.task_rows([first + node for node in nodes])
        return [
            dict(task_evidence(batch.dumps[0], row)) | ({"wrap": row["wrap"]} if row["wrap"] >= 0 else {})
            for row in rows.records()
        ]

    place = batch.sequences.select("launch", "seq").record(sequence)
    return GraphOrder(place, batch.tasks["task"][first:end].tolist(), labels, records)

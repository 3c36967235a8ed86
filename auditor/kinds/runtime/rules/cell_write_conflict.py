"""Tasks that write one cell of a partial slot are unordered.

**Proves:** the stitcher logged two writers of a cell in one sequence, and no path orders them. It covers
slots that one loop body writes and another reads, and cells that one of the writers also reads, with any
number of writers.

Sharing a cell is not sharing bytes, so the pair must also be a `write-write-race`. A release that writes no
`mem_*` files leaves only the cells to compare. A conflict is then a warning and the trace `incomplete`; two
atomic leaves are exempt if `program.json` is there.

**Can miss:** untracked slots and scratch, for which no cells are logged. The race rules cover those.

**Remedy:** make the two stores disjoint. Reports show it under the `write-write-race` on the same tasks.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Bools, distinct_below, marks
from auditor.algorithms.columns import Columns
from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.core.findings import Detection
from auditor.core.rule import Gap
from auditor.core.tasks import Task, accessed_text
from auditor.kinds.runtime.evidence.ancestry import with_ancestry
from auditor.kinds.runtime.evidence.causes import Side
from auditor.kinds.runtime.evidence.races import paired_accesses, race_site
from auditor.kinds.runtime.evidence.tensors import slot_label, slot_name, slot_term, slot_text
from auditor.kinds.runtime.evidence.witness import Row, code_term, sites_of, task_evidence, task_source, tensor_term
from auditor.kinds.runtime.formats.tables import CELL_TABLE, MEMORY, SLOT_ACCESSES, STATIC
from auditor.kinds.runtime.memory.races import races_within_sequences
from auditor.kinds.runtime.memory.touches import program_gaps
from auditor.kinds.runtime.memory.uses import Use, operands_of
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.rule import Detections, RuntimeRule, detection_about

_CELL = ("sequence", "slot", "cell")
_BY_CELLS = f"cells that unordered tasks write could not be compared by bytes without a whole {MEMORY.file}"
# The doubt and the remedy.
_BY_BYTES_NOTES = (
    "their race is a warning",
    "make the two stores disjoint; if they are, report it to PyPTO with `auditor extract`",
)
_BY_CELLS_NOTES = (
    "only cells were compared, and sharing one is not sharing bytes",
    "make the two stores disjoint; if they are, a dump with the mem_* files will show it",
)


def check(batch: Batch) -> Detections:
    conflicts = []
    if any(dump.has(MEMORY) for dump in batch.dumps):
        conflicts.append(_confirmed_by_bytes(batch))
        yield from program_gaps(batch)
    by_cells = np.array([not dump.is_intact(MEMORY) for dump in batch.dumps])
    if by_cells.any() and (pairs := _by_cells_alone(batch, by_cells[batch.sequences["dump_index"]])) is not None:
        owners = batch.tasks["dump_index"][pairs["a"].to_numpy()]
        yield from ((at, Gap(_BY_CELLS)) for at in distinct_below(len(batch.dumps), owners))
        # Where the bytes were lost and not merely never written, a warning would be caused by damage.
        may_warn = np.array([dump.predates_memory_files for dump in batch.dumps])
        conflicts.append(pairs.filter(may_warn[owners]))
    for pairs in conflicts:
        yield from with_ancestry(batch, _detections(batch, pairs)) if pairs is not None and len(pairs) else ()


def _covered_uses(batch: Batch, is_chosen_sequence: Bools) -> Columns:
    """The rows of the slot log that bear on the rule, each with whether its slot `is_shared`."""
    rows = batch.slot_accesses.where(is_chosen_sequence[batch.slot_accesses["sequence"]])
    slots = rows.groups("dump_index", "slot")
    models = [(batch.dumps[at], slot) for at, slot in rows.take(slots.firsts).tuples("dump_index", "slot")]
    is_partial = np.array([dump.policies.get(slot) == "partial" for dump, slot in models], np.bool_)[slots.number]
    is_shared = np.array([_is_shared(dump, slot) for dump, slot in models], np.bool_)[slots.number]
    # A slot that is not shared is covered only where it is read.
    is_covered = np.where(is_shared, rows["write"], slots.having(~rows["write"])[slots.number])
    return rows.with_columns(is_shared=is_shared).where(is_partial & is_covered)


def _writers(batch: Batch, rows: Columns) -> pl.DataFrame:
    """The distinct writing `node`s of each `_CELL` that the rule covers."""
    owner, cell = batch.cell_lists.explode(rows["cells"])
    uses = rows.take(owner).with_columns(cell=cell).frame(*_CELL, "node", "write", "concrete", "is_shared")
    writers = (
        uses.group_by(*_CELL, "node", "is_shared")
        .agg(
            writes=pl.col("write").any(),
            reads=~pl.col("write").all(),
            is_vague=(pl.col("write") & (pl.col("concrete") == 0)).any(),
        )
        .filter("writes")
    )
    is_covered = (pl.col("is_shared") | pl.col("reads").any().over(_CELL)) & ~pl.col("is_vague").any().over(_CELL)
    return writers.filter(is_covered).select(*_CELL, "node")


def _is_shared(dump: Dump, slot: int) -> bool:
    readers, writers = dump.readers_of(slot), dump.writers_of(slot)
    return bool(readers and writers) and len(readers | writers) > 1


def _confirmed_by_bytes(batch: Batch) -> pl.DataFrame | None:
    races = races_within_sequences(batch)
    rows, pairs = races.operands.rows, races.pairs
    if not len(pairs) or not len(pairs := pairs.where(rows["write"][pairs["a"]] & rows["write"][pairs["b"]])):
        return None
    if not len(uses := _covered_uses(batch, marks(len(batch.sequences), rows["sequence"][pairs["a"]]))):
        return None
    # One partner for each access shows its cells, and all of them would multiply the cell lists.
    pairs = pairs.where(marks(len(pairs), np.concatenate([pairs.groups(end, "is_certain").firsts for end in "ab"])))
    first, second = (rows.take(pairs[end]) for end in "ab")
    slots = pl.Series(first["slots"].tolist(), dtype=pl.List(pl.Int64))
    ends = pl.DataFrame({"a": first["node"], "b": second["node"], "slot": slots, "certain": pairs["is_certain"]})
    ends = ends.with_columns(row_a=pairs["a"], row_b=pairs["b"])
    return _in_common_cells(ends.explode("slot").drop_nulls().unique(), _writers(batch, uses))


def _in_common_cells(pairs: pl.DataFrame, writers: pl.DataFrame) -> pl.DataFrame:
    pairs = pairs.join(writers.rename({"node": "a"}), on=("a", "slot"))
    return pairs.join(writers.rename({"node": "b"}), on=(*_CELL, "b"), how="semi")


def _by_cells_alone(batch: Batch, is_chosen_sequence: Bools) -> pl.DataFrame | None:
    writers = _writers(batch, _covered_uses(batch, is_chosen_sequence))
    writers = writers.with_columns(position=batch.graph.position[writers["node"].to_numpy()]).sort(
        *_CELL, "position", "node"
    )
    suspects = _unordered(batch, writers, pl.lit(False))
    if suspects.is_empty():
        return None
    writers = writers.join(suspects, on=_CELL, how="semi", maintain_order="left")
    tasks = batch.tasks.select("dump_index", "leaf_hash").take(writers["node"].to_numpy())
    leaves = tasks.groups()
    is_atomic = np.array([_is_atomic(batch.dumps[at], leaf) for at, leaf in tasks.take(leaves.firsts).tuples()])
    writers = writers.with_columns(is_atomic=is_atomic[leaves.number])
    return _unordered(batch, writers, pl.col("is_atomic")).with_columns(certain=False)


def _is_atomic(dump: Dump, leaf_hash: int) -> bool:
    leaf = dump.program.leaf(leaf_hash) if dump.program else None
    return {one.is_atomic for one in (operands_of(leaf)[True] if leaf else ()) if one.use is not Use.NONE} == {True}


def _unordered(batch: Batch, writers: pl.DataFrame, is_exempt: pl.Expr) -> pl.DataFrame:
    """With a cell's writers in topological order, all is well if each is ordered with its plain neighbours."""
    number = pl.struct(_CELL).rle_id()
    plain = pl.when(~is_exempt).then(pl.int_range(pl.len()))
    writers = writers.with_columns(
        number=number, before=plain.shift(1).forward_fill(), after=pl.when(is_exempt).then(plain.backward_fill())
    )
    sides = []
    for neighbour, first, second in (("before", "other", "node"), ("after", "node", "other")):
        near = writers.with_columns(
            other=pl.col("node").gather(neighbour), other_number=pl.col("number").gather(neighbour)
        )
        sides.append(near.filter(pl.col("number") == pl.col("other_number")).select(*_CELL, a=first, b=second))
    pairs = pl.concat(sides)
    pairs = pairs.filter(~batch.graph.reaches(pairs["a"].to_numpy(), pairs["b"].to_numpy()))
    return pairs.with_columns(a=pl.min_horizontal("a", "b"), b=pl.max_horizontal("a", "b"))


def _detections(batch: Batch, pairs: pl.DataFrame) -> Detections:
    """Pairs that bytes confirm have the rows of their race, as `row_a` and `row_b`."""
    has_lines = np.array([bool(dump.trace.extras) for dump in batch.dumps])[batch.tasks["dump_index"]]
    code = batch.tasks["root"] << 32 | np.where(has_lines, batch.tasks["opmagic"] + 1, 0)
    pairs = pairs.sort("a", "b", "cell", "^row_.$")
    pairs = pairs.with_columns(code_a=code[pairs["a"].to_numpy()], code_b=code[pairs["b"].to_numpy()])
    conflicts = pairs.group_by("sequence", "slot", "certain", "code_a", "code_b", maintain_order=True).agg(
        pl.col("^(row_)?[ab]$", "cell").first(),
        cells=pl.col("cell").unique().sort(),
        count=pl.struct("a", "b").n_unique(),
    )
    witnesses = _races(batch, conflicts) if "row_a" in conflicts else _cell_writers(batch, conflicts)
    return map(_detection, conflicts.iter_rows(named=True), witnesses)


class _Witness(NamedTuple):
    """Two tasks in conflict. `first` is a row of the earlier, and `codes` are their terms in a fingerprint."""

    dump: Dump
    first: Row
    tasks: list[Task]
    codes: list[str]
    race: tuple[str, ...] | None = None


def _races(batch: Batch, conflicts: pl.DataFrame) -> Iterator[_Witness]:
    both = races_within_sequences(batch).operands.take(conflicts["row_a", "row_b"].to_numpy().ravel())
    site_of, sites = sites_of(both, batch.dumps)
    sides = list(map(Side, both.rows.records(), map(sites.__getitem__, site_of)))
    for pair in zip(sides[::2], sides[1::2], strict=True):
        dump, codes = batch.dumps[pair[0].row["dump_index"]], [side.site.code.removesuffix(" W") for side in pair]
        yield _Witness(dump, pair[0].row, paired_accesses(dump, both, *pair), codes, race_site(*pair))


def _cell_writers(batch: Batch, conflicts: pl.DataFrame) -> Iterator[_Witness]:
    ends = (batch.task_rows(conflicts[end].to_numpy()).records() for end in "ab")
    for (slot, cell), *pair in zip(conflicts["slot", "cell"].iter_rows(), *ends, strict=True):
        dump = batch.dumps[pair[0]["dump_index"]]
        name, label, does = (
            slot_name(dump, slot),
            slot_label(dump, slot),
            f"writes cell {cell} of {slot_text(dump, slot)}",
        )
        tasks: list[Task] = [
            {**task_evidence(dump, task), "does": does, "tensor": name, "label": label, "slot": slot} for task in pair
        ]
        yield _Witness(dump, pair[0], tasks, [code_term(dump, task, task_source(dump, task)) for task in pair])


def _detection(conflict: Row, witness: _Witness) -> tuple[int, Detection]:
    dump, slot, is_certain = witness.dump, conflict["slot"], conflict["certain"]
    doubt, remedy = _BY_BYTES_NOTES if witness.race else _BY_CELLS_NOTES
    evidence = Evidence(
        problem=f"Two writes of {accessed_text(witness.tasks[0])} are not ordered, "
        f"and share {'bytes of ' * is_certain}cell {conflict['cell']}.",
        doubt=None if is_certain else doubt,
        remedy=remedy,
        figure=Tasks(tasks=witness.tasks),
    )
    subject = tensor_term(slot_term(dump, slot), all(task["source"] for task in witness.tasks), f"slot {slot}")
    return detection_about(
        witness.first,
        (*sorted(witness.codes), subject),
        evidence,
        is_doubtful=not is_certain,
        follows=("write-write-race", witness.race) if witness.race else None,
        occurrences=conflict["count"],
        slot=slot,
        cells=conflict["cells"],
        tensor=witness.tasks[0]["tensor"],
    )


RULE = RuntimeRule(
    name="cell-write-conflict",
    severity="error",
    text=__doc__,
    category="ConcurrentWriteOverlap",
    argues_from_absence=False,
    reads=(STATIC, CELL_TABLE, SLOT_ACCESSES),
    judges_scratch=False,
    check=check,
)

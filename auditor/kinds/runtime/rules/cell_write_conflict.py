"""Tasks that write one cell of a partial slot are unordered.

**Proves:** the stitcher logged two writers of a cell in one sequence, and no path orders them. It covers
slots that one loop body writes and another reads, and cells that one of the writers also reads, with any
number of writers.

Sharing a cell is not sharing bytes. So where the memory file exists, the pair must also be a
`write-write-race`. Where it does not, only cells are compared and the message says so; two atomic
leaves are then exempt if `program.json` is there, and it is a warning if they have plain outputs too.

**Can miss:** untracked and dynamic slots, scratch memory, and reads. The race rules cover those.

**Remedy:** order the two writers, or give them separate cells.
"""

import numpy as np
import polars as pl

from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.core.findings import Fault
from auditor.core.tasks import tensor_text
from auditor.kinds.runtime.evidence.ancestry import with_ancestry
from auditor.kinds.runtime.evidence.witness import Row, code_label, slot_name, task_evidence, task_source, tensor_label
from auditor.kinds.runtime.formats.program import Use
from auditor.kinds.runtime.formats.tables import CELL_TABLE, MEMORY, SLOT_ACCESSES, STATIC
from auditor.kinds.runtime.memory.races import races_within_sequences
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Dump, Gaps
from auditor.kinds.runtime.rule import Faults, RuntimeRule, fault_about

_CELL = ("sequence", "slot", "cell")
_NOT_ATOMIC, _PARTLY_ATOMIC, _ATOMIC = range(3)


def check(batch: Batch) -> Faults:
    by_bytes = np.array([dump.has(MEMORY) or dump.trace.may_lack_files for dump in batch.dumps])
    conflicts = []
    gaps: Gaps = []
    if by_bytes.any():
        conflicts.append(_confirmed_by_bytes(batch))
        gaps += races_within_sequences(batch).gaps
    if not by_bytes.all():
        rows = batch.slot_accesses.filter(~by_bytes[batch.slot_accesses["dump_index"].to_numpy()])
        conflicts.append(_by_cells_alone(batch, rows, gaps))
    yield from gaps
    for pairs in conflicts:
        yield from with_ancestry(batch, _faults(batch, pairs)) if pairs is not None and len(pairs) else ()


def _writers(batch: Batch, rows: pl.DataFrame) -> pl.DataFrame:
    """The distinct writing `node`s of each `_CELL` that the rule covers."""
    slots = rows["dump_index", "slot"].unique()
    partial = [
        (dump_index, slot, _is_shared(batch.dumps[dump_index], slot))
        for dump_index, slot in slots.iter_rows()
        if batch.dumps[dump_index].policies.get(slot) == "partial"
    ]
    rows = rows.join(pl.DataFrame(partial, {**slots.schema, "is_shared": pl.Boolean}, orient="row"), on=slots.columns)
    rows = rows.filter(pl.col("write") | ~pl.col("is_shared"))
    owner, cell = batch.cell_lists.explode(rows["cells"].to_numpy())
    uses = rows.select("sequence", "slot", "node", "write", "concrete", "is_shared")[owner].with_columns(cell=cell)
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
    pairs = pairs.filter(rows["write"].gather(pairs["a"]) & rows["write"].gather(pairs["b"]))
    if pairs.is_empty():
        return None
    # One partner for each access shows its cells, and all of them would multiply the cell lists.
    pairs = pairs.filter(
        pl.any_horizontal(pl.struct(end, pl.col("doubt").is_null()).is_first_distinct() for end in "ab")
    )
    first = rows[pairs["a"]]
    pairs = pl.DataFrame(
        {
            "a": first["node"],
            "b": rows["node"].gather(pairs["b"]),
            "slots": first["slots"],
            "certain": pairs["doubt"].is_null(),
        }
    )
    pairs = pairs.drop_nulls("slots").explode("slots").rename({"slots": "slot"}).unique()
    writers = _writers(
        batch, batch.slot_accesses.filter(pl.col("sequence").is_in(first["sequence"].unique().implode()))
    )
    pairs = pairs.join(writers.rename({"node": "a"}), on=("a", "slot"))
    return pairs.join(writers.rename({"node": "b"}), on=(*_CELL, "b"), how="semi")


def _by_cells_alone(batch: Batch, rows: pl.DataFrame, gaps: Gaps) -> pl.DataFrame | None:
    """Adds to `gaps` where a program is damaged."""
    writers = _writers(batch, rows)
    writers = writers.with_columns(position=batch.graph.position[writers["node"].to_numpy()]).sort(
        *_CELL, "position", "node"
    )
    suspects = _unordered(batch, writers, pl.lit(False))
    if suspects.is_empty():
        return None
    writers = writers.join(suspects, on=_CELL, how="semi", maintain_order="left")
    tasks = batch.tasks["dump_index", "root_hash", "leaf_hash"][writers["node"]]
    leaves = tasks.unique()
    levels = []
    for dump_index, root, leaf in leaves.iter_rows():
        gap = batch.dumps[dump_index].program_gap({root, leaf})
        gaps += [(dump_index, gap)] if gap else []
        levels.append(None if gap else _atomicity(batch.dumps[dump_index], leaf))
    leaves = leaves.with_columns(atomicity=pl.Series(levels, dtype=pl.Int64))
    writers = writers.with_columns(tasks.join(leaves, on=tasks.columns, how="left", maintain_order="left")["atomicity"])
    writers = writers.drop_nulls("atomicity")
    certain = _unordered(batch, writers, pl.col("atomicity") > _NOT_ATOMIC)
    possible = _unordered(batch, writers, pl.col("atomicity") == _ATOMIC).join(certain, on=_CELL, how="anti")
    return pl.concat([certain.with_columns(certain=True), possible.with_columns(certain=False)])


def _atomicity(dump: Dump, leaf_hash: int) -> int:
    uses = set(dump.program.uses(leaf_hash, writes=True) if dump.program else ()) - {Use.NONE}
    return _NOT_ATOMIC if Use.ATOMIC not in uses else _ATOMIC if len(uses) == 1 else _PARTLY_ATOMIC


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


def _faults(batch: Batch, pairs: pl.DataFrame) -> Faults:
    code = batch.tasks["root", "opmagic"]
    has_lines = np.array([bool(dump.trace.extras) for dump in batch.dumps])[batch.tasks["dump_index"].to_numpy()]
    code = code["root"].to_numpy() << 32 | np.where(has_lines, code["opmagic"].to_numpy() + 1, 0)
    pairs = pairs.sort("a", "b", "cell")
    pairs = pairs.with_columns(code_a=code[pairs["a"].to_numpy()], code_b=code[pairs["b"].to_numpy()])
    sites = pairs.group_by("sequence", "slot", "certain", "code_a", "code_b", maintain_order=True).agg(
        pl.col("a", "b", "cell").first(), cells=pl.col("cell").unique().sort(), count=pl.struct("a", "b").n_unique()
    )
    ends = (batch.task_rows(sites[end]).iter_rows(named=True) for end in "ab")
    for site, first, second in zip(sites.iter_rows(named=True), *ends, strict=True):
        yield _fault_of(batch.dumps[first["dump_index"]], site, first, second)


def _fault_of(dump: Dump, site: Row, first: Row, second: Row) -> tuple[int, Fault]:
    slot, tensor = site["slot"], slot_name(dump, site["slot"])
    does = f"writes cell {site['cell']} of {tensor_text(tensor, slot)}"
    doubts = [] if dump.has(MEMORY) else [f"only cells were compared, as there is no {MEMORY.file}"]
    if not dump.program:
        doubts.append("there is no program.json, so atomic adds could not be ruled out")
    if not site["certain"]:
        doubts.append(
            "their race is a warning" if dump.has(MEMORY) else "both have atomic outputs, of which this may be one"
        )
    evidence = Evidence(
        problem="They write common bytes, and no path orders them." if dump.has(MEMORY) else "No path orders them.",
        doubt="; ".join(doubts) or None,
        remedy=f"add the missing edge {first['task']} -> {second['task']}, or give them separate cells",
        figure=Tasks(tasks=[{**task_evidence(dump, task), "does": does} for task in (first, second)]),
    )
    sources = [task_source(dump, task) for task in (first, second)]
    codes = sorted(code_label(dump, task, source) for task, source in zip((first, second), sources, strict=True))
    identity = *codes, tensor_label(tensor, all(sources), f"slot {slot}")
    return fault_about(
        first,
        identity,
        evidence,
        is_doubtful=not site["certain"],
        occurrences=site["count"],
        slot=slot,
        cells=site["cells"],
        tensor=tensor,
    )


RULE = RuntimeRule(
    name="cell-write-conflict",
    severity="error",
    text=__doc__,
    category="ConcurrentWriteOverlap",
    argues_from_absence=False,
    reads=(STATIC, CELL_TABLE, SLOT_ACCESSES, MEMORY),
    check=check,
)

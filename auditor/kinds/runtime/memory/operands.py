"""The memory that tasks really touch. Each row of the memory file that is no real access is understood here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Bools, Ints, marks, offsets
from auditor.algorithms.geometry import WIDTHS, Placement, Views, place, regions
from auditor.kinds.runtime.formats.lists import Lists
from auditor.kinds.runtime.formats.program import Use
from auditor.kinds.runtime.memory.tensors import (
    ARGUMENT_STEP,
    IS_MADE_UP,
    TENSOR,
    has_workspace_at_zero,
    possible_slots,
    with_scope,
)
from auditor.kinds.runtime.model.batch import Batch, per_batch
from auditor.kinds.runtime.model.dump import Dump, Gaps

_VECTORS = ("offset", "shape", "extent")
_ALIGNMENT = 512


@dataclass(frozen=True)
class Operands:
    """Rows of `Batch.accesses`, with further columns as the functions below add them."""

    rows: pl.DataFrame
    vectors: Lists

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> Ints:
        return self.rows[column].to_numpy()

    def where(self, condition: pl.Expr | Bools) -> "Operands":
        return Operands(self.rows.filter(condition), self.vectors)

    def with_columns(self, **columns: pl.Expr | np.ndarray) -> "Operands":
        return Operands(self.rows.with_columns(**columns), self.vectors)

    def compact(self) -> "Operands":
        """The same rows without the vectors of others, to be kept after their batch."""
        used, codes = np.unique(self.rows.select(_VECTORS).to_numpy(), return_inverse=True)
        return Operands(self.rows.with_columns(**dict(zip(_VECTORS, codes.T, strict=True))), self.vectors.take(used))

    @staticmethod
    def concat(several: Sequence["Operands"]) -> "Operands":
        firsts = offsets(np.array([len(one.vectors.lengths) for one in several]))
        rows = pl.concat(
            one.rows.with_columns(pl.col(_VECTORS) + first) for one, first in zip(several, firsts, strict=False)
        )
        lengths = np.concatenate([one.vectors.lengths for one in several])
        vectors = Lists(offsets(lengths), np.concatenate([one.vectors.values for one in several]))
        # Equal vectors must get one code again, since layouts are told apart by it.
        table = pl.from_numpy(np.column_stack([lengths, vectors.matrix(lengths.max())]), orient="row")
        first = table.with_row_index().select(pl.first("index").over(table.columns).cast(pl.Int64)).to_series()
        return Operands(rows.with_columns(pl.lit(first).gather(pl.col(name)).alias(name) for name in _VECTORS), vectors)

    @cached_property
    def views(self) -> Views:
        rank = self.vectors.lengths[self["shape"]].max(initial=1)
        table, size = self.vectors.matrix(rank), (self["end"] - self["base"]).astype(np.int64)
        widths = _possible_widths(size, np.maximum(table, 1).prod(axis=1)[self["extent"]])
        if "nibbles" in self.rows.columns:
            widths = np.where(widths & self["nibbles"], self["nibbles"], widths)
        return Views(table, self["base"].astype(np.int64), widths, np.stack([self[name] for name in _VECTORS], axis=1))

    @cached_property
    def by_layout(self) -> Placement:
        """Exact among the operands of one layout, and blind to the others."""
        return place(self.views, self["layout"])

    def in_regions(self, space: pl.Expr) -> "Operands":
        """Add `region` and `layout`: only operands of one region can share a byte, and never across `space`."""
        # Made-up addresses leave each argument 4 GiB, even one that is larger.
        end = pl.when(IS_MADE_UP).then(pl.min_horizontal("end", pl.col("base") + ARGUMENT_STEP)).otherwise("end")
        return replace(
            self,
            rows=self.rows.with_columns(
                regions(self.rows.select(space.alias("space"), "base", end.alias("end"), "extent"))
            ),
        )

    def in_launch_regions(self) -> "Operands":
        """The same across the sequences of a launch, for rows that went through `with_tasks`."""
        return self.in_regions(pl.struct("dump_index", "launch", "epoch", "arena").rank("dense"))

    def sharing(self, group: str, is_chosen: Bools) -> Bools:
        """Mark all the operands that share their `region` or `layout` with a chosen one."""
        numbers = self[group]
        return marks(numbers.max(initial=0) + 1, numbers[is_chosen])[numbers]

    def has_other_layouts(self) -> Bools:
        """Mark the operands of regions with more than one layout."""
        region, layout = self["region"], self["layout"]
        model = np.zeros(region.max(initial=0) + 1, np.int64)
        model[region] = layout
        return self.sharing("region", layout != model[region])


def _possible_widths(size: Ints, elements: Ints) -> Ints:
    """A buffer's size is exact for a dynamic shape and rounded up for a static one."""
    fitting, small_enough = np.zeros_like(size), np.zeros_like(size)
    is_aligned = size & _ALIGNMENT - 1 == 0
    for width in WIDTHS:
        spare = size - (elements * width + 1 >> 1)
        fitting += width * ((spare == 0) | (is_aligned & (spare > 0) & (spare < _ALIGNMENT)))
        small_enough += width * (spare >= 0)
    return np.where(fitting, fitting, np.where(small_enough, small_enough, WIDTHS.sum()))


@per_batch
def real_operands(batch: Batch) -> Operands:
    """Without hubs, which never run, and empty boxes. Buffers of different `arena` never alias."""
    rows = batch.accesses
    rows = rows.filter(~rows["is_empty"] & (rows["concrete"] == 1) & pl.Series(~batch.is_hub[rows["node"].to_numpy()]))
    arena, at_zero = pl.lit(0, pl.Int64), has_workspace_at_zero(batch)
    if at_zero.any():  # a temporary can then land on an argument, and only its size tells them apart
        stands_apart = IS_MADE_UP & pl.lit(pl.Series(at_zero)).gather(pl.col("dump_index"))
        arena = pl.when(stands_apart).then(((pl.col("end") - 1) // _ALIGNMENT).cast(pl.Int64)).otherwise(arena)
    rows = rows.drop("is_empty", "concrete", "instance").with_columns(arena=arena)
    return Operands(rows, batch.vectors)


def scoped_operands(batch: Batch) -> Operands:
    """Real operands in the regions of their sequence, with `is_argument` and `is_internal`."""
    return _scoped(batch)[0]


def scope_gaps(batch: Batch) -> Gaps:
    """For the rules that need to know which operands are arguments."""
    return _scoped(batch)[1]


@per_batch
def _scoped(batch: Batch) -> tuple[Operands, Gaps]:
    rows, gaps = with_scope(batch, real_operands(batch).rows)
    operands = Operands(rows, batch.vectors)
    arena = pl.col("arena").rank("dense").cast(pl.Int64) if operands.rows["arena"].max() else 0
    return operands.in_regions(pl.col("sequence") + arena * len(batch.sequences)), gaps


@per_batch
def live_operands(batch: Batch) -> Operands:
    """Scoped operands, but for the regions that are only read and may have been filled from outside."""
    operands = scoped_operands(batch)
    return operands.where(
        operands.sharing("region", (operands.rows["write"] | operands.rows["is_internal"]).to_numpy())
    )


def with_tasks(batch: Batch, operands: Operands) -> Operands:
    """Add all that a finding says of a task and a tensor, so that the rows no longer need their batch."""
    rows = operands.rows
    tasks = batch.task_rows(rows["node"]).drop("dump_index", "sequence", "root")
    slots = possible_slots(batch, rows["dump_index"].unique().to_list())
    return replace(operands, rows=rows.hstack(tasks).join(slots, on=TENSOR, how="left", maintain_order="left"))


def with_uses(operands: Operands, dumps: Sequence[Dump]) -> tuple[Operands, Gaps]:
    """Ask `program.json` about rows that went through `with_tasks`: add their `use` and `nibbles`.

    Drops what a leaf lists without touching it, and the rows of dumps whose program is damaged. Those get a gap.
    """
    rows = operands.rows
    hashes = rows.group_by("dump_index").agg(pl.col("root_hash").append(pl.col("leaf_hash")).unique())
    gaps = [(at, gap) for at, own in hashes.iter_rows() if (gap := dumps[at].program_gap(set(own)))]
    rows = rows.filter(~pl.col("dump_index").is_in([at for at, _ in gaps]))

    def use(dump_index: int, leaf_hash: int, writes: bool, ordinal: int) -> int:
        program = dumps[dump_index].program
        return int(program.use(leaf_hash, writes, ordinal) if program else Use.UNKNOWN)

    def nibbles(dump_index: int, root_hash: int, magic: int) -> int:
        program = dumps[dump_index].program
        tensor = program.raw_tensor(root_hash, magic) if program else None
        return (tensor.nibbles if tensor else None) or 0

    for function, key in (
        (use, ("dump_index", "leaf_hash", "write", "ordinal")),
        (nibbles, ("dump_index", "root_hash", "magic")),
    ):
        distinct = rows.select(key).unique()
        answers = pl.Series(function.__name__, [function(*row) for row in distinct.iter_rows()], pl.Int64)
        rows = rows.join(distinct.hstack([answers]), on=key, how="left", maintain_order="left")
    return replace(operands, rows=rows.filter(pl.col("use") != int(Use.NONE))), gaps

"""The memory that tasks really touch. Each row of the memory file that is no real access is understood here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from auditor.arrays import Bools, Ints, marks, offsets
from auditor.geometry import WIDTHS, Placement, Views, place, regions
from auditor.runtime.batch import Batch, per_batch
from auditor.runtime.dump import Dump
from auditor.runtime.layouts import MEMORY
from auditor.runtime.lists import Lists
from auditor.runtime.program import Use
from auditor.runtime.tensors import ARGUMENT_STEP, IS_MADE_UP, TENSOR, possible_slots, with_scope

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
    def concat(parts: Sequence["Operands"]) -> "Operands":
        firsts = offsets(np.array([len(part.vectors.lengths) for part in parts]))
        rows = pl.concat(
            part.rows.with_columns(pl.col(_VECTORS) + first) for part, first in zip(parts, firsts, strict=False)
        )
        lengths = np.concatenate([part.vectors.lengths for part in parts])
        return Operands(rows, Lists(offsets(lengths), np.concatenate([part.vectors.values for part in parts])))

    @cached_property
    def views(self) -> Views:
        rank = self.vectors.lengths[self["shape"]].max(initial=1)
        table, size = self.vectors.matrix(rank), (self["end"] - self["base"]).astype(np.int64)
        widths = _possible_widths(size, np.maximum(table, 1).prod(axis=1)[self["extent"]])
        if "nibbles" in self.rows.columns:
            widths = np.where(widths & self["nibbles"], self["nibbles"], widths)
        return Views(table, self["base"].astype(np.int64), widths, np.stack([self[name] for name in _VECTORS], axis=1))

    @cached_property
    def placement(self) -> Placement:
        return place(self.views, self["region"])

    def in_regions(self, space: pl.Expr) -> "Operands":
        """Add `region`: only operands of one region can share a byte. Those of different `space` never do."""
        ranges = self.rows.select("base", "end", space=space)
        return self.with_columns(region=regions(ranges["space"], ranges["base"], ranges["end"]))

    def in_launch_regions(self) -> "Operands":
        """The same across the sequences of a launch, for rows that went through `with_tasks`."""
        return self.in_regions(pl.struct("part", "launch", "epoch", "arena").rank("dense"))

    def regions_with(self, is_chosen: Bools) -> Bools:
        """Mark all the operands that share a region with a chosen one."""
        region = self["region"]
        return marks(region.max(initial=0) + 1, region[is_chosen])[region]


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
    # A workspace that the host could not allocate starts at 0 and runs over the made-up addresses.
    at_zero = marks(len(batch.dumps), rows["part"].to_numpy()[rows["base"].to_numpy() < ARGUMENT_STEP])
    at_zero |= [dump.overview.get("workspacebytes", 0) > ARGUMENT_STEP for dump in batch.dumps]
    arena = pl.lit(0, pl.Int64)
    if at_zero.any():
        stands_apart = IS_MADE_UP & pl.lit(pl.Series(at_zero)).gather(pl.col("part"))
        arena = pl.when(stands_apart).then(pl.col("end").cast(pl.Int64)).otherwise(arena)
    rows = rows.drop("is_empty", "concrete", "instance").with_columns(arena=arena)
    return Operands(rows, batch.vectors)


@per_batch
def scoped_operands(batch: Batch) -> Operands:
    """Real operands in the regions of their sequence, with `is_argument` and `is_internal`."""
    operands = real_operands(batch)
    operands = replace(operands, rows=with_scope(batch, operands.rows))
    return operands.in_regions(pl.col("sequence") + pl.col("arena").rank("dense").cast(pl.Int64) * len(batch.sequences))


@per_batch
def live_operands(batch: Batch) -> Operands:
    """Scoped operands, but for the regions that are only read and may have been filled from outside."""
    operands = scoped_operands(batch)
    return operands.where(operands.regions_with((operands.rows["write"] | operands.rows["is_internal"]).to_numpy()))


def with_tasks(batch: Batch, operands: Operands) -> Operands:
    """Add all that a finding says of a task and a tensor, so that the rows no longer need their batch."""
    rows = operands.rows
    tasks = batch.task_rows(rows["node"]).drop("part", "sequence", "root")
    slots = possible_slots(batch, rows["part"].unique().to_list())
    return replace(operands, rows=rows.hstack(tasks).join(slots, on=TENSOR, how="left", maintain_order="left"))


def with_uses(operands: Operands, dumps: Sequence[Dump]) -> Operands:
    """Ask `program.json` about rows that went through `with_tasks`: add their `use` and `nibbles`.

    Drops what a leaf lists without touching it, and the rows of dumps whose program is damaged.
    """
    rows = operands.rows
    hashes = rows.group_by("part").agg(pl.col("root_hash").append(pl.col("leaf_hash")).unique())
    sound = [part for part, own in hashes.iter_rows() if dumps[part].can_judge_operands(set(own), MEMORY.file)]
    rows = rows.filter(pl.col("part").is_in(sound))

    def use(part: int, leaf_hash: int, writes: bool, ordinal: int) -> int:
        program = dumps[part].program
        return int(program.use(leaf_hash, writes, ordinal) if program else Use.UNKNOWN)

    def nibbles(part: int, root_hash: int, magic: int) -> int:
        program = dumps[part].program
        tensor = program.raw_tensor(root_hash, magic) if program else None
        return (tensor.nibbles if tensor else None) or 0

    for function, key in ((use, ("part", "leaf_hash", "write", "ordinal")), (nibbles, ("part", "root_hash", "magic"))):
        distinct = rows.select(key).unique()
        answers = pl.Series(function.__name__, [function(*row) for row in distinct.iter_rows()], pl.Int64)
        rows = rows.join(distinct.hstack([answers]), on=key, how="left", maintain_order="left")
    return replace(operands, rows=rows.filter(pl.col("use") != int(Use.NONE)))

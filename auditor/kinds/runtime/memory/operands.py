"""Accesses as a table of boxes in buffers, and the regions within which they can meet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Bools, Ints, marks, offsets
from auditor.algorithms.geometry import WIDTHS, Placement, Views, place, regions
from auditor.kinds.runtime.formats.lists import Lists
from auditor.kinds.runtime.memory.tensors import ARGUMENT_STEP, IS_MADE_UP

VECTORS = ("offset", "shape", "extent")
ALIGNMENT = 512


@dataclass(frozen=True)
class Operands:
    """Rows of `Batch.accesses`, with further columns as `touches.py` adds them."""

    rows: pl.DataFrame
    vectors: Lists

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> Ints:
        return self.rows[column].to_numpy()

    def where(self, condition: pl.Expr | Bools) -> "Operands":
        if isinstance(condition, np.ndarray) and condition.all():
            return self
        return Operands(self.rows.filter(condition), self.vectors)

    def take(self, rows: Ints) -> "Operands":
        return Operands(self.rows[rows], self.vectors)

    def with_columns(self, **columns: pl.Expr | np.ndarray) -> "Operands":
        return Operands(self.rows.with_columns(**columns), self.vectors)

    def matrix(self, column: str, rank: int) -> Ints:
        """The vectors of a column, which all have this rank."""
        return self.vectors.values[self.vectors.starts[self[column]][:, None] + np.arange(rank)]

    def with_boxes(self, offset: Ints, shape: Ints, extent: Ints) -> "Operands":
        """The same rows with other vectors, given as matrices. `concat` makes their codes comparable again."""
        count, rank = offset.shape
        codes = {
            name: pl.Series(np.arange(count) + at * count, dtype=self.rows.schema[name])
            for at, name in enumerate(VECTORS)
        }
        vectors = Lists(np.arange(3 * count + 1) * rank, np.concatenate([offset, shape, extent]).ravel())
        return Operands(self.rows.with_columns(**codes), vectors)

    def compact(self) -> "Operands":
        """The same rows without the vectors of others, to be kept after their batch."""
        used, codes = np.unique(self.rows.select(VECTORS).to_numpy(), return_inverse=True)
        return Operands(self.rows.with_columns(**dict(zip(VECTORS, codes.T, strict=True))), self.vectors.take(used))

    @staticmethod
    def concat(several: Sequence["Operands"]) -> "Operands":
        firsts = offsets(np.array([len(one.vectors.lengths) for one in several]))
        rows = pl.concat(
            one.rows.with_columns(pl.col(VECTORS) + first) for one, first in zip(several, firsts, strict=False)
        )
        # Equal vectors must get one code again, since layouts are told apart by it.
        codes, vectors = Lists.concat([one.vectors for one in several]).pooled()
        return Operands(rows.with_columns(**{name: codes[rows[name].to_numpy()] for name in VECTORS}), vectors)

    @cached_property
    def views(self) -> Views:
        rank = self.vectors.lengths[self["shape"]].max(initial=1)
        table, size = self.vectors.matrix(rank), (self["end"] - self["base"]).astype(np.int64)
        widths = _possible_widths(size, np.maximum(table, 1).prod(axis=1)[self["extent"]])
        nibbles = self["nibbles"]  # 0 leaves it to the buffer's size, and -1 says that this does not tell either
        widths = np.where(nibbles < 0, WIDTHS.sum(), np.where(widths & nibbles, nibbles, widths))
        return Views(table, self["base"].astype(np.int64), widths, np.stack([self[name] for name in VECTORS], axis=1))

    @cached_property
    def by_layout(self) -> Placement:
        """Exact among the operands of one layout, and blind to the others."""
        return place(self.views, self["layout"])

    def in_regions(self, space: pl.Expr) -> "Operands":
        """Add `region` and `layout`: only operands of one region can share a byte, and never across `space`."""
        # Made-up addresses leave each argument 4 GiB, even one that is larger.
        end = pl.when(IS_MADE_UP).then(pl.min_horizontal("end", pl.col("base") + ARGUMENT_STEP)).otherwise("end")
        ranges = self.rows.select(space=space, low=pl.col("base"), high=end, base="base", extent="extent")
        # What lies beside an argument is unknown, but an overrun in the workspace reaches the next buffer.
        strays = np.flatnonzero(self["overruns"] & ~self["is_argument"].astype(np.bool_))
        if len(strays):
            low, high = (ranges[side].to_numpy().astype(np.int64) for side in ("low", "high"))
            first, last = self.take(strays).views.reach()
            low[strays], high[strays] = np.minimum(low[strays], first), np.maximum(high[strays], last)
            ranges = ranges.with_columns(low=low, high=high)
        return replace(self, rows=self.rows.with_columns(regions(ranges)))

    def in_launch_regions(self) -> "Operands":
        """The same across the sequences of a launch, for rows that went through `with_tasks`."""
        return self.in_regions(pl.struct("dump_index", "launch", "epoch", "arena").rank("dense"))

    def filling_buffers(self, is_chosen: Bools) -> "Operands":
        """With the chosen boxes grown to their buffer."""
        if not is_chosen.any():
            return self
        ranks = np.arange(self.vectors.lengths.max() + 1)
        lengths = np.append(self.vectors.lengths, ranks)
        vectors = Lists(offsets(lengths), np.append(self.vectors.values, np.zeros(ranks.sum(), np.int64)))
        origin = len(self.vectors.lengths) + lengths[self["extent"]]
        offset, shape = np.where(is_chosen, origin, self["offset"]), np.where(is_chosen, self["extent"], self["shape"])
        return Operands(self.rows.with_columns(offset=offset, shape=shape), vectors)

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


def first_alike(rows: pl.DataFrame, *columns: str) -> Ints:
    """For each row, the first that has the same values in these columns."""
    numbered = rows[columns].with_columns(first=np.arange(len(rows)))
    return numbered.select(pl.first("first").over(columns)).to_series().to_numpy()


def _possible_widths(size: Ints, elements: Ints) -> Ints:
    """A buffer's size is exact for a dynamic shape and rounded up for a static one."""
    fitting, small_enough = np.zeros_like(size), np.zeros_like(size)
    is_aligned = size & ALIGNMENT - 1 == 0
    for width in WIDTHS:
        spare = size - (elements * width + 1 >> 1)
        fitting += width * ((spare == 0) | (is_aligned & (spare > 0) & (spare < ALIGNMENT)))
        small_enough += width * (spare >= 0)
    return np.where(fitting, fitting, np.where(small_enough, small_enough, WIDTHS.sum()))

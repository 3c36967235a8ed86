"""Accesses as a table of boxes in buffers, and the regions within which they can meet."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from auditor.algorithms.arrays import Bools, Ints, marks, offsets
from auditor.algorithms.columns import Array, Columns
from auditor.algorithms.geometry import WIDTHS, Views, regions
from auditor.algorithms.groups import grouped
from auditor.kinds.runtime.formats.lists import Lists
from auditor.kinds.runtime.formats.tables import ARGUMENT_STEP

VECTORS = ("offset", "shape", "extent")
ALIGNMENT = 512


@dataclass(frozen=True)
class Operands:
    """Rows of `Batch.accesses`, with further columns as `touches.py` adds them."""

    rows: Columns
    vectors: Lists

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> Array:
        return self.rows[column]

    def where(self, is_kept: Bools) -> "Operands":
        return self if is_kept.all() else self.take(is_kept.nonzero()[0])

    def take(self, rows: Ints) -> "Operands":
        return Operands(self.rows.take(rows), self.vectors)

    def select(self, *names: str) -> "Operands":
        return Operands(self.rows.select(*names), self.vectors)

    def with_columns(self, **columns: Array | int) -> "Operands":
        return Operands(self.rows.with_columns(**columns), self.vectors)

    def beside(self, others: Columns) -> "Operands":
        return Operands(self.rows.beside(others), self.vectors)

    def matrix(self, column: str, rank: int) -> Ints:
        """The vectors of a column, which all have this rank."""
        return self.vectors.values[self.vectors.starts[self[column]][:, None] + np.arange(rank)]

    def with_boxes(self, offset: Ints, shape: Ints, extent: Ints) -> "Operands":
        """The same rows with other vectors, given as matrices. `concat` makes their codes comparable again."""
        count, rank = offset.shape
        codes = {name: np.arange(count) + at * count for at, name in enumerate(VECTORS)}
        vectors = Lists(np.arange(3 * count + 1) * rank, np.concatenate([offset, shape, extent]).ravel())
        return Operands(self.rows.with_columns(**codes), vectors)

    def compact(self) -> "Operands":
        """The same rows without the columns and vectors of others, to be kept after their batch."""
        codes = np.concatenate(self.rows.arrays(*VECTORS))
        used = grouped(codes)
        rows = self.rows.with_columns(**dict(zip(VECTORS, used.number.reshape(len(VECTORS), -1), strict=True)))
        return Operands(rows.gathered(), self.vectors.take(codes[used.firsts]))

    @staticmethod
    def concat(several: Sequence["Operands"]) -> "Operands":
        """With the columns of the first. Equal vectors get one code again, since layouts are told apart by it."""
        codes, vectors = Lists.concat([one.vectors for one in several]).pooled()
        firsts = offsets(np.array([len(one.vectors.lengths) for one in several]))
        parts = [
            one.rows.with_columns(**{name: codes[first:][one[name]] for name in VECTORS})
            for one, first in zip(several, firsts, strict=False)
        ]
        return Operands(Columns.concat(parts), vectors)

    @cached_property
    def views(self) -> Views:
        size = (self["end"] - self["base"]).view(np.int64)
        buffers = grouped(size, self["extent"])
        elements = np.minimum(self.vectors.measures.volume[self["extent"][buffers.firsts]], 2.0**58).astype(np.int64)
        widths = _possible_widths(size[buffers.firsts], elements)[buffers.number]
        nibbles = self["nibbles"]  # 0 leaves it to the buffer's size, and -1 says that this does not tell either
        if nibbles.any():
            widths = np.where(nibbles < 0, WIDTHS.sum(), np.where(widths & nibbles, nibbles, widths))
        vectors = np.stack(self.rows.arrays(*VECTORS), axis=1)
        return Views(self.vectors.matrix, self["base"].view(np.int64), widths, vectors)

    def in_regions(self, space: Ints) -> "Operands":
        """Add `region` and `layout`: only operands of one region can share a byte, and never across `space`."""
        layouts = grouped(space, *self.rows.arrays("base", "end", "extent"))
        models = self.take(layouts.firsts)
        low = models["base"].copy()
        # Made-up addresses leave each argument 4 GiB, even one that is larger.
        high = np.where(models["is_made_up"], np.minimum(models["end"], low + ARGUMENT_STEP), models["end"])
        # What lies beside an argument is unknown, but an overrun in the workspace reaches the next buffer.
        if self["overruns"].any():
            strays = np.flatnonzero(self["overruns"] & ~self["is_argument"])
            first, last = self.take(strays).views.reach()
            np.minimum.at(low, layouts.number[strays], first)
            np.maximum.at(high, layouts.number[strays], last)
        region = regions(space[layouts.firsts], low, high)
        rank = np.argsort(np.argsort(region, kind="stable"))
        return self.with_columns(region=region[layouts.number], layout=rank[layouts.number])

    def in_launch_regions(self) -> "Operands":
        """The same across the sequences of a launch, for rows that went through `in_launch_scope`."""
        return self.in_regions(self.rows.groups("run", "arena").number)

    def filling_buffers(self, is_chosen: Bools) -> "Operands":
        """With the chosen boxes grown to their buffer."""
        if not is_chosen.any():
            return self
        ranks = np.arange(self.vectors.matrix.shape[1] + 1)
        lengths = np.append(self.vectors.lengths, ranks)
        vectors = Lists(offsets(lengths), np.append(self.vectors.values, np.zeros(ranks.sum(), np.int64)))
        origin = len(self.vectors.lengths) + lengths[self["extent"]]
        offset, shape = np.where(is_chosen, origin, self["offset"]), np.where(is_chosen, self["extent"], self["shape"])
        return Operands(self.rows.with_columns(offset=offset, shape=shape), vectors)

    def sharing(self, group: str, is_chosen: Bools) -> Bools:
        """Mark all the operands that share their `region` or `layout` with a chosen one."""
        if not is_chosen.any():
            return is_chosen.copy()
        numbers = self[group]
        return marks(numbers.max() + 1, numbers[is_chosen])[numbers]

    def has_other_layouts(self) -> Bools:
        """Mark the operands of regions with more than one layout."""
        region, layout = self["region"], self["layout"]
        model = np.zeros(region.max(initial=0) + 1, np.int64)
        model[region] = layout
        return self.sharing("region", layout != model[region])


def _possible_widths(size: Ints, elements: Ints) -> Ints:
    """A buffer's size is exact for a dynamic shape and rounded up for a static one."""
    fitting, small_enough = np.zeros_like(size), np.zeros_like(size)
    is_aligned = size & ALIGNMENT - 1 == 0
    for width in WIDTHS:
        spare = size - (elements * width + 1 >> 1)
        fitting += width * ((spare == 0) | (is_aligned & (spare > 0) & (spare < ALIGNMENT)))
        small_enough += width * (spare >= 0)
    return np.where(fitting, fitting, np.where(small_enough, small_enough, WIDTHS.sum()))

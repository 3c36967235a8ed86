"""The bracketed lists of a dump. They repeat heavily, so each distinct one is parsed once."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Bools, Ints, offsets, unroll
from auditor.kinds.runtime.formats.rows import refuse
from auditor.kinds.runtime.formats.tables import Table

_LIST = r"^\s*\[\s*(?:-?\d{1,20}\s*(?:;\s*-?\d{1,20}\s*)*)?\]\s*$"
SLOT_LIST = r"^\s*\[\s*(?:-?\d{1,9}\s*(?:[;/]\s*-?\d{1,9}\s*)*)?\]\s*$"


@dataclass(frozen=True)
class Lists:
    """List number `code` is `values[starts[code]:starts[code + 1]]`."""

    starts: Ints
    values: Ints

    @property
    def lengths(self) -> Ints:
        return np.diff(self.starts)

    def __getitem__(self, code: int) -> list[int]:
        return list(self.values[self.starts[code] : self.starts[code + 1]].tolist())

    def explode(self, codes: Ints) -> tuple[Ints, Ints]:
        """The items of the given lists, each with its list's index in `codes`."""
        owner, index = unroll(self.starts[codes + 1] - self.starts[codes])
        return owner, self.values[self.starts[codes][owner] + index]

    def take(self, codes: Ints) -> "Lists":
        return Lists(offsets(self.lengths[codes]), self.explode(codes)[1])

    def having(self, is_item: Bools) -> Bools:
        """For each list, whether it has one of the marked items."""
        return np.diff(offsets(is_item.astype(np.int64))[self.starts]) > 0

    def matrix(self, width: int) -> Ints:
        """A row per list, cut to `width` or filled up with zeros."""
        index = self.starts[:-1, None] + np.arange(width)
        return np.where(index < self.starts[1:, None], np.append(self.values, 0).take(index, mode="clip"), 0)


def encode_lists(table: Table, rows: pl.DataFrame, titles: tuple[str, ...]) -> tuple[pl.DataFrame, Lists]:
    """Replace the text of the given columns by codes into one `Lists`."""
    names = [table.columns[title].name for title in titles]
    coded = rows.select(pl.col(names).cast(pl.Categorical(pl.Categories.random())))
    coded = coded.select(pl.all().to_physical().cast(pl.Int64)).rechunk()
    codes = np.concatenate([column.to_numpy() for column in coded])
    example = np.zeros(codes.max(initial=-1) + 1, np.int64)
    example[codes] = np.arange(len(codes))
    texts = pl.concat([rows[name] for name in names]).gather(example)

    def refuse_lists(is_bad: Bools, cause: str) -> None:
        for title, name in zip(titles, names, strict=True) if is_bad.any() else ():
            refuse(table, rows, is_bad[coded[name].to_numpy()], f"{title} is {{{name}!r:.60}}, {cause}")

    refuse_lists(~texts.str.contains(_LIST).to_numpy(), "not a list such as [1;2]")
    items = texts.str.strip_chars("[] \t").str.split(";")
    flat = items.explode()
    is_item = (flat != "").to_numpy()
    starts = offsets(is_item.astype(np.int64))[offsets(items.list.len().cast(pl.Int64).to_numpy())]
    numbers = flat.filter(is_item).str.strip_chars().cast(pl.Int128, strict=False)
    # The writer prints a negative number as an unsigned one of 64 bits, or of 63 if it is a constant.
    is_outside = ~numbers.is_between(-(1 << 63), (1 << 64) - 1).fill_null(False).to_numpy()
    values = numbers.cast(pl.Int64, wrap_numerical=True).fill_null(0).to_numpy()
    lists = Lists(starts, np.where(values >= 1 << 62, values | -(1 << 63), values))
    refuse_lists(lists.having(is_outside), "with a number out of range")
    return rows.with_columns(coded), lists


@lru_cache(maxsize=4096)
def slots_in(text: str) -> frozenset[int]:
    """The slots of a list such as `[2/3;5]`, in which one entry can be bound to several."""
    return frozenset(int(slot) for slot in text.strip("[] \t").replace("/", ";").split(";") if slot.strip())

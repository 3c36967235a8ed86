"""A table of NumPy arrays, as routines need them.

The rules choose rows again and again from tables with dozens of columns, and then read a few. So a column is gathered
only when it is read. Where a query is better put to polars, `frame` hands it the columns.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from auditor.algorithms.arrays import Bools, Ints
from auditor.algorithms.groups import Groups, grouped, matches

Array = NDArray[Any]
Record = dict[str, Any]


class _Column:
    """Some `rows` of the `values`, or without them all."""

    __slots__ = "rows", "values"

    def __init__(self, values: Array, rows: Ints | None = None) -> None:
        self.values, self.rows = values, rows

    def read(self) -> Array:
        if self.rows is not None:
            self.values, self.rows = self.values.take(self.rows), None
        return self.values

    def __reduce__(self) -> tuple[Any, ...]:
        return _Column, (self.read(),)


class Columns:
    """It is never changed, and neither are its arrays, since tables share them."""

    __slots__ = "_columns", "_length"

    def __init__(self, columns: Mapping[str, Array]) -> None:
        self._columns = {name: _Column(values) for name, values in columns.items()}
        self._length = len(next(iter(columns.values()), ()))

    @staticmethod
    def _of(columns: dict[str, _Column], length: int) -> "Columns":
        table = Columns.__new__(Columns)
        table._columns, table._length = columns, length
        return table

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, name: str) -> Array:
        return self._columns[name].read()

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def arrays(self, *names: str) -> list[Array]:
        return [self[name] for name in names or self._columns]

    def select(self, *names: str) -> "Columns":
        return self._of({name: self._columns[name] for name in names}, self._length)

    def drop(self, *names: str) -> "Columns":
        return self.select(*(name for name in self._columns if name not in names))

    def with_columns(self, **columns: Array | int) -> "Columns":
        """A single value stands for a column of it."""
        added = {
            name: _Column(values if isinstance(values, np.ndarray) else np.full(self._length, values))
            for name, values in columns.items()
        }
        return self._of(self._columns | added, self._length)

    def beside(self, other: "Columns") -> "Columns":
        """With those columns of a table of the same length that this one lacks."""
        return self._of(other._columns | self._columns, self._length)

    def take(self, rows: Ints | Sequence[int]) -> "Columns":
        rows = np.asarray(rows, np.int64)
        chosen, columns = {id(None): rows}, {}
        for name, column in self._columns.items():
            if id(column.rows) not in chosen and column.rows is not None:
                chosen[id(column.rows)] = column.rows.take(rows)
            columns[name] = _Column(column.values, chosen[id(column.rows)])
        return self._of(columns, len(rows))

    def where(self, is_kept: Bools) -> "Columns":
        return self if is_kept.all() else self.take(is_kept.nonzero()[0])

    def gathered(self) -> "Columns":
        """The same table, which now keeps no larger one alive."""
        self.arrays()
        return self

    def groups(self, *names: str) -> Groups:
        return grouped(*self.arrays(*names))

    def distinct(self, *names: str) -> "Columns":
        """The first row with each value of these columns, or of all."""
        return self.take(self.groups(*names).firsts)

    def find_in(self, other: "Columns", *names: str) -> Ints:
        """For each row, the first of the other table that has its values in these columns, or -1."""
        return matches(self.arrays(*names), other.arrays(*names))

    def tuples(self, *names: str) -> list[tuple[Any, ...]]:
        return list(zip(*(values.tolist() for values in self.arrays(*names)), strict=True))

    def records(self) -> list[Record]:
        return [dict(zip(self._columns, row, strict=True)) for row in self.tuples()] if self._length else []

    def record(self, row: int) -> Record:
        return {name: self[name].item(row) for name in self._columns}

    def frame(self, *names: str) -> pl.DataFrame:
        return pl.DataFrame({name: self[name] for name in names or self._columns})

    @staticmethod
    def concat(several: Sequence["Columns"]) -> "Columns":
        """With the columns of the first."""
        return Columns({name: np.concatenate([one[name] for one in several]) for name in several[0].names})


def objects(values: Sequence[object]) -> Array:
    """A column of anything, even of tuples."""
    return np.fromiter(values, object, len(values))

"""The rows of one table as typed columns, from the lines of any number of files."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from auditor.algorithms.arrays import Bools, Ints, marks, offsets
from auditor.algorithms.columns import Array, Columns
from auditor.errors import UnreadableError
from auditor.kinds.runtime.formats.lists import Lists
from auditor.kinds.runtime.formats.tables import Table

_POOLED = "list", "slot list", "text"


class Rows(msgspec.Struct, frozen=True):
    """`columns` has `dump_index` and `line`, which order the rows, and the table's own under our names.

    All hold integers. A list or a text is its code in `pool`, a word its index, and an unsigned number its bits.
    `tails` has a list for each row, in a table with a tail.
    """

    table: Table
    columns: dict[str, Ints]
    pool: Lists
    tails: Lists | None

    def __len__(self) -> int:
        return len(self.columns["line"])

    def __getitem__(self, name: str) -> Ints:
        return self.columns[name]

    def with_columns(self, **columns: Ints) -> "Rows":
        return Rows(self.table, self.columns | columns, self.pool, self.tails)

    def take(self, chosen: slice | Ints) -> "Rows":
        tails = self.tails
        if tails:
            tails = tails.between(chosen.start, chosen.stop) if isinstance(chosen, slice) else tails.take(chosen)
        return Rows(self.table, {name: column[chosen] for name, column in self.columns.items()}, self.pool, tails)

    def refuse(self, is_bad: Bools, cause: str) -> None:
        """Raise for the first bad row, if any. `cause` is formatted with that row's columns."""
        if is_bad.any():
            row = {name: column[is_bad.argmax()] for name, column in self.columns.items()}
            raise UnreadableError(f"{self.table.file} line {row['line']}: {cause.format(**row)}")

    def texts(self, name: str) -> tuple[list[str], Ints]:
        """The distinct texts of a column, and each row's index among them."""
        codes, is_used = self[name], marks(len(self.pool.starts), self[name])
        return [self.pool.text(code) for code in np.flatnonzero(is_used).tolist()], (np.cumsum(is_used) - 1)[codes]

    def select(self, *names: str, **further: Array) -> Columns:
        """Some columns, with unsigned numbers as such."""
        unsigned = {column.name for column in self.table.columns.values() if column.form == "unsigned"}
        return Columns({name: self[name].view(np.uint64 if name in unsigned else np.int64) for name in names} | further)

    def packed(self) -> "Rows":
        """A copy in the narrowest integers, to be kept for `concat`."""
        tails = self.tails and Lists(_narrow(self.tails.starts), _narrow(self.tails.values))
        return replace(self, columns={name: _narrow(column) for name, column in self.columns.items()}, tails=tails)

    @property
    def bytes(self) -> int:
        lists = (array for one in (self.pool, self.tails) if one for array in (one.starts, one.values))
        return sum(array.nbytes for array in (*self.columns.values(), *lists))

    @staticmethod
    def concat(several: Sequence["Rows"]) -> "Rows":
        """Equal lists get one code again."""
        table, pools = several[0].table, [rows.pool for rows in several]
        codes, pool = Lists.concat(pools).pooled()
        recoded = np.split(codes, offsets(np.array([len(one.starts) - 1 for one in pools]))[1:-1])
        coded = {column.name for column in table.columns.values() if column.form in _POOLED}
        columns = {
            name: np.concatenate(
                [
                    own.take(rows[name]) if name in coded else rows[name]
                    for rows, own in zip(several, recoded, strict=True)
                ],
                dtype=np.int64,
            )
            for name in several[0].columns
        }
        tails = [rows.tails for rows in several if rows.tails]
        return Rows(table, columns, pool, Lists.concat(tails) if tails else None)


def _narrow(values: Ints) -> Any:
    most = int(np.bitwise_or.reduce(values))
    if most < 0:
        most = max(int(values.max()), ~int(values.min()))
    return values.astype(np.min_scalar_type(~most))

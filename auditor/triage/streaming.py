"""Keeping polars' streaming engine within bounds on tables with long names."""

from collections.abc import Callable

import polars as pl

# A row that a filter keeps would otherwise hold on to the text of its whole row group.
COPIED_TEXT = pl.col(pl.String) + ""
_LEAST_ROWS, _MOST_PORTIONS = 100_000, 16


def in_portions(rows: int, portion: Callable[[int, int], pl.LazyFrame]) -> pl.LazyFrame:
    """`portion` gets an offset and a length. In one piece, the engine reads hundreds of megabytes ahead of a writer."""
    length = max(_LEAST_ROWS, -(-rows // _MOST_PORTIONS))
    return pl.concat(portion(offset, length) for offset in range(0, max(rows, 1), length))

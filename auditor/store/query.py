"""SQL over a store. The engine is given frames and no paths, so a statement has nothing to write to."""

import re
from collections.abc import Callable

import polars as pl

from auditor.errors import AuditorError
from auditor.store.schema import PUBLIC_TABLES

TABLES = (*PUBLIC_TABLES, "runs")
_READS = re.compile(r"(?:[\s(]|--[^\n]*+|/\*.*?\*/)*+(?:select|with|from|explain)\b", re.IGNORECASE | re.DOTALL)
_HINT = f"The tables are {', '.join(TABLES[:-1])} and {TABLES[-1]}"


def run_query(sql: str, scan: Callable[[str], pl.LazyFrame], top: int | None = None) -> tuple[pl.DataFrame, int]:
    """The first `top` rows of the answer, and the number of all. The others are counted and never held."""
    if not _READS.match(sql):
        raise AuditorError(f"a query only reads: start it with SELECT or WITH. {_HINT}")
    # A remote table is fetched when it is opened, so one that the query does not name stays closed.
    frames = {table: scan(table) for table in TABLES if re.search(rf"\b{table}\b", sql, re.IGNORECASE)}
    try:
        answer = pl.SQLContext(frames).execute(sql)
        rows = answer.slice(0, top).collect(engine="streaming")
        return rows, answer.select(pl.len()).collect(engine="streaming").item() if len(rows) == top else len(rows)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = " ".join(str(error).partition("\n\nResolved plan")[0].split())
        raise AuditorError(f"the query failed: {cause}. {_HINT}") from error

"""SQL over a store. The engine is given frames and no paths, so a statement has nothing to write to."""

import re
from collections.abc import Callable

import polars as pl

from auditor.errors import AuditorError

TABLES = ("traces", "violations")
_READS = re.compile(r"(?:[\s(]|--[^\n]*+|/\*.*?\*/)*+(?:select|with|from|explain)\b", re.IGNORECASE | re.DOTALL)


def run_query(sql: str, scan: Callable[[str], pl.LazyFrame]) -> pl.DataFrame:
    if not _READS.match(sql):
        raise AuditorError(f"a query only reads: start it with SELECT or WITH. The tables are {' and '.join(TABLES)}")
    # A remote table is fetched when it is opened, so one that the query does not name stays closed.
    frames = {table: scan(table) for table in TABLES if table in sql.lower()}
    try:
        return pl.SQLContext(frames).execute(sql, eager=True)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = " ".join(str(error).partition("\n\nResolved plan")[0].split())
        raise AuditorError(f"the query failed: {cause}. The tables are {' and '.join(TABLES)}") from error

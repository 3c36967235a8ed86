"""The ledger of results that have none. Its code is loaded only then, since a check seldom needs it."""

from collections.abc import Callable, Sequence
from functools import cache

import polars as pl

from auditor.store.schema import LEDGER
from auditor.triage.results import Results


def with_ledger(
    results: Results, earlier: Sequence[str] = (), open_run: Callable[[str], Results] | None = None
) -> Results:
    """For a check, and for a run of format 1. It is made from the `earlier` runs when one of its tables is read."""

    @cache
    def tables() -> dict[str, pl.LazyFrame]:
        from auditor.triage.ledger.build import advance

        ledger = advance(results, earlier, open_run)
        completed.manifest["ledger"] = ledger.record
        return {name: rows.collect().lazy() for name, rows in ledger.tables.items()}

    completed = Results(
        lambda table: tables()[table] if table in LEDGER else results.scan(table), dict(results.manifest)
    )
    return completed

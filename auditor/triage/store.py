"""A store as its users see it: the results of its finished runs."""

import contextlib
from collections.abc import Sequence
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

import polars as pl

from auditor.errors import AuditorError, StorageError
from auditor.store.folder import Folder
from auditor.store.query import run_query
from auditor.store.reader import finished_runs, left_out_by, read_manifest, remembered_runs, required_runs, scan_table
from auditor.triage.on_demand import with_ledger
from auditor.triage.results import Results

if TYPE_CHECKING:
    from auditor.triage.diff import Diff

_SUMMARY_TABLES = ("traces", "violations", "faults", "dumps", "cases", "examples")


def stored_results(folder: Folder, run: str) -> Results:
    scan = cache(partial(scan_table, folder, run))  # a remote table is fetched whole
    return Results(scan, read_manifest(folder, run) | {"run": run})


def held_results(folder: Folder, run: str) -> Results:
    """With what its summary needs at hand, so that a prune can take the run away meanwhile."""
    stored = stored_results(folder, run)
    held = {table: scan_table(folder, run, table, hold=True) for table in _SUMMARY_TABLES}
    return Results(lambda table: held[table] if table in held else stored.scan(table), stored.manifest)


def is_store(where: str) -> bool:
    with contextlib.suppress(StorageError):  # as below a file; a real failure recurs when it is read as a source
        return bool(finished_runs(Folder.at(where)))
    return False


class Store:
    """`runs` has the ids of the finished runs, oldest first. The frames cover them all, with a `run` column."""

    def __init__(self, url: str) -> None:
        self.folder = Folder.at(url)
        self.runs = required_runs(self.folder)
        self._results: dict[str, Results] = {}
        self.run()

    def run(self, run: str | None = None) -> Results:
        """One run, by its id, the start of that, or a date. By default the last."""
        run = self.run_id(run)
        if run not in self._results:
            results = stored_results(self.folder, run)
            if "ledger" not in results.manifest:
                earlier = [one for one in self._remembered if one < run]
                results = with_ledger(results, earlier, self._remembered_run)
            self._results[run] = results
        return self._results[run]

    @cached_property
    def _remembered(self) -> dict[str, Folder]:
        return remembered_runs(self.folder)

    def _remembered_run(self, run: str) -> Results:
        return self.run(run) if run in self.runs else stored_results(self._remembered[run], run)

    def run_id(self, given: str | None) -> str:
        """The last run whose id starts so. The separators of a date or a time do not count."""
        if not given or given in self.runs:
            return given or self.runs[-1]
        start = given if "Z-" in given else given.translate(str.maketrans({"-": "", ":": "", " ": "T"}))
        if not (found := [run for run in self.runs if run.startswith(start)]):
            raise AuditorError(f"{self.folder.url()}: has no finished run {given}; its last is {self.runs[-1]}")
        return found[-1]

    def standing(self, run: str | None = None) -> Results:
        """That run, or else the last with a ledger that also has the scans which were still running when it ended."""
        results = self.run(run)
        if run or "ledger" not in results.manifest or not left_out_by(results.manifest, self.runs[:-1]):
            return results
        own = stored_results(self.folder, self.runs[-1])
        return with_ledger(own, self.runs, self.run)

    def story(self, run: str | None = None) -> "Diff":
        """The state of each fault and case."""
        from auditor.triage.diff import Diff

        return Diff(self.standing(run))

    def scan(self, table: str, runs: Sequence[str] | None = None) -> pl.LazyFrame:
        """A table as a lazy frame, so that a query reads only what it needs."""
        if table == "runs":
            from auditor.triage.run_table import run_table

            return run_table(map(self.run, self.runs))
        chosen = [self.run_id(run) for run in runs or self.runs]
        results = (self.standing() if run == self.runs[-1] else self.run(run) for run in chosen)
        return pl.concat(one.scan(table).with_columns(run=pl.lit(one.run)) for one in results)

    def query(self, sql: str, runs: Sequence[str] | None = None) -> pl.DataFrame:
        """polars SQL over the tables, by default of all runs."""
        return self.first_rows(sql, runs, None)[0]

    def first_rows(self, sql: str, runs: Sequence[str] | None, top: int | None) -> tuple[pl.DataFrame, int]:
        """The start of an answer, and how many rows all of it has."""
        return run_query(sql, lambda table: self.scan(table, runs), top)

    @cached_property
    def traces(self) -> pl.DataFrame:
        return self.scan("traces").collect()

    @cached_property
    def violations(self) -> pl.DataFrame:
        return self.scan("violations").collect()

"""A store as its users see it: the results of its finished runs."""

from collections.abc import Sequence
from functools import cache, cached_property, partial

import polars as pl

from auditor.errors import AuditorError
from auditor.store.folder import Folder
from auditor.store.query import run_query
from auditor.store.reader import read_manifest, required_runs, scan_table
from auditor.triage.results import Results


def stored_results(folder: Folder, run: str) -> Results:
    scan = cache(partial(scan_table, folder, run))  # a remote table is fetched whole
    return Results(scan, read_manifest(folder, run) | {"run": run})


class Store:
    """`runs` has the ids of the finished runs, oldest first. The frames cover them all, with a `run` column."""

    def __init__(self, url: str) -> None:
        self.folder = Folder.at(url)
        self.runs = required_runs(self.folder)
        self._results: dict[str, Results] = {}
        self.run()

    def run(self, run: str | None = None) -> Results:
        """One run, by default the last."""
        run = run or self.runs[-1]
        if run not in self._results:
            if run not in self.runs:
                raise AuditorError(f"{self.folder.url()}: has no finished run {run}; its last is {self.runs[-1]}")
            self._results[run] = stored_results(self.folder, run)
        return self._results[run]

    def scan(self, table: str, runs: Sequence[str] | None = None) -> pl.LazyFrame:
        """`traces` or `violations` as a lazy frame, so that a query reads only what it needs."""
        return pl.concat(self.run(run).scan(table).with_columns(run=pl.lit(run)) for run in runs or self.runs)

    def before(self, run: str | None = None) -> Results | None:
        """The run before this one, which by default is the last."""
        index = self.runs.index(self.run(run).manifest["run"])
        return self.run(self.runs[index - 1]) if index else None

    def query(self, sql: str, runs: Sequence[str] | None = None) -> pl.DataFrame:
        """polars SQL over `traces` and `violations`, by default of all runs."""
        return run_query(sql, lambda table: self.scan(table, runs))

    @cached_property
    def traces(self) -> pl.DataFrame:
        return self.scan("traces").collect()

    @cached_property
    def violations(self) -> pl.DataFrame:
        return self.scan("violations").collect()

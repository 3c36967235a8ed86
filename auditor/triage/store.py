"""A store as its users see it: the results of its finished runs."""

import contextlib
from collections.abc import Sequence
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

import polars as pl

from auditor.errors import AuditorError, StorageError
from auditor.store import migration
from auditor.store.folder import Folder
from auditor.store.manifest import left_out_by
from auditor.store.query import run_query
from auditor.store.reader import finished_runs, read_manifest, required_runs, scan_table
from auditor.store.schema import FORMAT_VERSION, LEDGER_TABLES, manifest_path
from auditor.triage.results import Results, with_ledger

if TYPE_CHECKING:
    from auditor.store.writer import RunWriter
    from auditor.triage.diff import Diff

_SUMMARY_TABLES = ("traces", "violations", "faults", "dumps", "cases", "examples")


def stored_results(folder: Folder, run: str) -> Results:
    manifest = read_manifest(folder, run)
    return Results(cache(partial(scan_table, folder, manifest)), manifest)  # a remote table is fetched whole


def held_results(folder: Folder, run: str) -> Results:
    """With what its summary needs at hand, so that a prune can take the run away meanwhile."""
    stored = stored_results(folder, run)
    held = {table: scan_table(folder, stored.manifest, table, hold=True) for table in _SUMMARY_TABLES}
    return Results(lambda table: held[table] if table in held else stored.scan(table), stored.manifest)


def is_up_to_date(folder: Folder, runs: Sequence[str]) -> bool:
    """Runs are migrated in their order, so the last one tells."""
    return not runs or read_manifest(folder, runs[-1])["format_version"] == FORMAT_VERSION


def bring_up_to_date(writer: "RunWriter") -> list[str]:
    """Stores each run of an earlier format as it is read today, and returns all runs. Damage stays as it is."""
    from auditor.triage.diff import Diff
    from auditor.triage.ledger.build import advance
    from auditor.triage.ledger.past import attempt

    folder, runs = writer.folder, finished_runs(writer.folder)
    if is_up_to_date(folder, runs):
        return runs
    places = _places(folder, runs)

    def migrate(run: str) -> None:
        results = stored_results(folder, run)
        if results.manifest["format_version"] == FORMAT_VERSION:
            return
        if "ledger" not in results.manifest:
            ledger = advance(
                results, [one for one in places if one < run], lambda one: stored_results(places[one], one)
            )
            results = Results(ledger.tables.__getitem__, results.manifest | {"ledger": ledger.record})
            results.manifest["diff"] = Diff(results).totals
        # A table is read whole before the one that it is made from is replaced.
        tables = {table: attempt(partial(_collected, results, table), []) for table in LEDGER_TABLES}
        writer.write_tables(run, {table: rows.lazy() for table, rows in tables.items() if rows is not None})
        if folder.read(manifest_path(run)) is not None:  # unless a prune has dropped it meanwhile
            writer.write_manifest(results.manifest)

    for run in runs:
        attempt(partial(migrate, run), [])
    if is_up_to_date(folder, runs):
        folder.remove(migration.SET_ASIDE)
    return runs


def _collected(results: Results, table: str) -> pl.DataFrame:
    return results.scan(table).collect()


def _places(folder: Folder, runs: Sequence[str]) -> dict[str, Folder]:
    """In order, the runs from which a ledger is made, each with the folder that has it."""
    aside = migration.set_aside(folder)
    return dict(sorted((dict.fromkeys(finished_runs(aside), aside) | dict.fromkeys(runs, folder)).items()))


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
                results = with_ledger(results, [one for one in self._places if one < run], self._stored)
            self._results[run] = results
        return self._results[run]

    @cached_property
    def _places(self) -> dict[str, Folder]:
        return _places(self.folder, self.runs)

    def _stored(self, run: str) -> Results:
        return stored_results(self._places[run], run)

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
        return self.refolded()

    def refolded(self) -> Results:
        """The last run, with its ledger made anew from all that the store has."""
        return with_ledger(self._stored(self.runs[-1]), list(self._places), self._stored)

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

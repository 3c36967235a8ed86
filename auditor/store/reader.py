"""Reading a store. Only runs that have a manifest exist for it."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import Any

import polars as pl

from auditor.errors import AuditorError
from auditor.store.folder import Folder
from auditor.store.query import run_query
from auditor.store.results import Results
from auditor.store.schema import FORMAT_VERSION, SCHEMAS, manifest_path, table_path

RUN_ID = re.compile(r"\d{8}T\d{6}Z-[\w-]+")
RUN_TIME = "%Y%m%dT%H%M%SZ"


def start_of(run: str) -> datetime:
    return datetime.strptime(run[:16], RUN_TIME).replace(tzinfo=UTC)


def unfinished_runs(folder: Folder) -> list[str]:
    return [run for run in folder.names("_work") if RUN_ID.fullmatch(run)]


def finished_runs(folder: Folder) -> list[str]:
    return [name[:-5] for name in folder.names("runs") if name.endswith(".json") and RUN_ID.fullmatch(name[:-5])]


def read_manifest(folder: Folder, run: str) -> dict[str, Any]:
    url = folder.url(manifest_path(run))
    try:
        manifest: dict[str, Any] = json.loads(folder.read(manifest_path(run)) or b"")
        is_newer = manifest["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise AuditorError(f"{url}: is not the manifest of a run ({error})") from error
    if is_newer:
        raise AuditorError(
            f"{url}: has store format {manifest['format_version']}, written by auditor {manifest.get('tool_version')}; "
            f"this version reads up to format {FORMAT_VERSION}, so upgrade it"
        )
    return manifest


def results_of(folder: Folder, manifest: dict[str, Any]) -> Results:
    @cache  # a remote table is fetched whole
    def scan(table: str) -> pl.LazyFrame:
        path = table_path(table, manifest["run"])
        frame = folder.scan([path], SCHEMAS[table])
        try:
            frame.select(pl.len()).collect()
        except pl.exceptions.PolarsError as error:
            raise AuditorError(f"{folder.url(path)}: is damaged ({str(error).splitlines()[0]})") from error
        return frame

    return Results(scan, manifest)


class Store:
    """`runs` has the ids of the finished runs, oldest first. The frames cover them all, with a `run` column."""

    def __init__(self, url: str) -> None:
        self.folder = Folder.at(url)
        self.runs = finished_runs(self.folder)
        if not self.runs:
            raise AuditorError(f"{self.folder.url()}: holds no finished run")
        self._results: dict[str, Results] = {}
        self.run()

    def run(self, run: str | None = None) -> Results:
        """One run, by default the last."""
        run = run or self.runs[-1]
        if run not in self._results:
            if run not in self.runs:
                raise AuditorError(f"{self.folder.url()}: has no finished run {run}; its last is {self.runs[-1]}")
            self._results[run] = results_of(self.folder, read_manifest(self.folder, run) | {"run": run})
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

"""Reading a store. Only runs that have a manifest exist for it."""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TypeVar

import msgspec
import polars as pl

from auditor.errors import AuditorError, OutageError
from auditor.io.addresses import is_local
from auditor.store import migration
from auditor.store.folder import Folder
from auditor.store.manifest import Manifest
from auditor.store.schema import FORMAT_VERSION, SCHEMAS, manifest_path, table_path

Result = TypeVar("Result")

RUN_ID = re.compile(r"\d{8}T\d{6}Z-[\w-]+")
RUN_TIME = "%Y%m%dT%H%M%SZ"


def start_of(run: str) -> datetime:
    return datetime.strptime(run[:16], RUN_TIME).replace(tzinfo=UTC)


def unfinished_runs(folder: Folder) -> list[str]:
    return [run for run in folder.names("_work") if RUN_ID.fullmatch(run)]


def finished_runs(folder: Folder) -> list[str]:
    return [name[:-5] for name in folder.names("runs") if name.endswith(".json") and RUN_ID.fullmatch(name[:-5])]


def required_runs(folder: Folder) -> list[str]:
    if not (runs := finished_runs(folder)):
        raise AuditorError(f"{folder.url()}: holds no finished run")
    return runs


def read_manifest(folder: Folder, run: str) -> Manifest:
    """With today's keys, whatever its format."""
    url = folder.url(manifest_path(run))
    try:
        stored = json.loads(folder.read(manifest_path(run)) or b"")
        if stored["format_version"] <= FORMAT_VERSION:
            return msgspec.convert(migration.upgraded_manifest(stored) | {"run": run}, Manifest)
    except (ValueError, KeyError, TypeError) as error:
        raise AuditorError(f"{url}: is not the manifest of a run ({error})") from error
    raise AuditorError(
        f"{url}: has store format {stored['format_version']}, written by auditor {stored.get('tool_version')}; "
        f"this version reads up to format {FORMAT_VERSION}, so upgrade it"
    )


def scan_table(folder: Folder, manifest: Manifest, table: str, hold: bool = False) -> pl.LazyFrame:
    """With today's columns. With `hold`, it can still be read once its file is removed. A remote one always can."""

    def read(table: str, schema: pl.Schema) -> pl.LazyFrame:
        path = table_path(table, manifest["run"])
        frame = folder.scan([path], schema)
        if hold and is_local(folder.fs):
            with folder.open(path) as file:
                frame = pl.scan_parquet(file, schema=schema)
        try:
            frame.select(pl.len()).collect()
        except pl.exceptions.PolarsError as error:
            raise AuditorError(f"{folder.url(path)}: is damaged ({str(error).splitlines()[0]})") from error
        return frame

    if manifest["format_version"] < FORMAT_VERSION:
        return migration.upgraded_table(table, read, manifest["settings"])
    return read(table, SCHEMAS[table])


def if_undamaged(read: Callable[[], Result]) -> Result | None:
    """For earlier results that a scan can do without, if they are gone or damaged."""
    try:
        return read()
    except OutageError:
        raise
    except (AuditorError, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None

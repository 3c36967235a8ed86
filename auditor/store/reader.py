"""Reading a store. Only runs that have a manifest exist for it."""

import json
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypeVar

import polars as pl

from auditor.errors import AuditorError, OutageError
from auditor.io.addresses import is_local
from auditor.store.folder import Folder
from auditor.store.schema import FORMAT_VERSION, SCHEMAS, SET_ASIDE, manifest_path, table_path

Result = TypeVar("Result")

RUN_ID = re.compile(r"\d{8}T\d{6}Z-[\w-]+")
RUN_TIME = "%Y%m%dT%H%M%SZ"
# A manifest names this many of the runs that its ledger includes. The older ones go without saying.
NAMED_RUNS = 100


def start_of(run: str) -> datetime:
    return datetime.strptime(run[:16], RUN_TIME).replace(tzinfo=UTC)


def unfinished_runs(folder: Folder) -> list[str]:
    return [run for run in folder.names("_work") if RUN_ID.fullmatch(run)]


def finished_runs(folder: Folder) -> list[str]:
    return [name[:-5] for name in folder.names("runs") if name.endswith(".json") and RUN_ID.fullmatch(name[:-5])]


def set_aside(folder: Folder) -> Folder:
    return replace(folder, root=posixpath.join(folder.root, SET_ASIDE))


def remembered_runs(folder: Folder) -> dict[str, Folder]:
    """In order, the runs from which a ledger is made, each with the folder that has it."""
    return dict(sorted({run: one for one in (folder, set_aside(folder)) for run in finished_runs(one)}.items()))


def required_runs(folder: Folder) -> list[str]:
    if not (runs := finished_runs(folder)):
        raise AuditorError(f"{folder.url()}: holds no finished run")
    return runs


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


def left_out_by(manifest: dict[str, Any], runs: Sequence[str]) -> list[str]:
    """The runs that this one's ledger does not include, since they ended later. Format 1 has no ledger."""
    if "ledger" not in manifest:
        return list(runs)
    named = manifest["ledger"]["includes"]
    return [run for run in runs if run not in named and (len(named) < NAMED_RUNS or run > named[0])]


def scan_table(folder: Folder, run: str, table: str, hold: bool = False) -> pl.LazyFrame:
    """With `hold`, it can still be read once its file is removed. A remote one always can."""
    path = table_path(table, run)
    frame = folder.scan([path], SCHEMAS[table])
    if hold and is_local(folder.fs):
        with folder.open(path) as file:
            frame = pl.scan_parquet(file, schema=SCHEMAS[table])
    try:
        frame.select(pl.len()).collect()
    except pl.exceptions.PolarsError as error:
        raise AuditorError(f"{folder.url(path)}: is damaged ({str(error).splitlines()[0]})") from error
    return frame


def if_undamaged(read: Callable[[], Result]) -> Result | None:
    """For earlier results that a scan can do without, if they are gone or damaged."""
    try:
        return read()
    except OutageError:
        raise
    except (AuditorError, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None

"""The tables of a run. To add one, add it to `TABLES`, and give the ledger or the audit its rows.

polars refuses a folder whose files differ by a column, so a new column in a public table needs a migration.
"""

from typing import NamedTuple

import polars as pl

FORMAT_VERSION = 3

TIME = pl.Datetime("us", "UTC")

_IDENTITY = dict.fromkeys(("trace", "name", "case", "kernel", "kind"), pl.String())

TRACES = pl.Schema(
    {
        **_IDENTITY,
        "verdict": pl.String(),
        "reason": pl.String(),
        "rules_run": pl.List(pl.String),
        **dict.fromkeys(("errors", "warnings", "tasks", "sequences", "bytes"), pl.Int64()),
        "seconds": pl.Float64(),
    }
)
VIOLATIONS = pl.Schema(
    {
        **_IDENTITY,
        **dict.fromkeys(("rule", "severity", "message", "fingerprint"), pl.String()),
        **dict.fromkeys(("occurrences", "launch", "seq"), pl.Int64()),
        "tasks": pl.List(pl.Int64),
        "slot": pl.Int64(),
        "cells": pl.List(pl.Int64),
        **dict.fromkeys(("tensor", "function", "source", "suppressed", "evidence"), pl.String()),
    }
)


def _text(*names: str) -> dict[str, pl.DataType]:
    return dict.fromkeys(names, pl.String())


# What a dump's path says of it, beside its case: see `triage.identity.Place`.
PLACE = _text("origin", "part", "output", "path_labels")
# What its record says. `recorded_dumps` counts the `output_*` folders of its test in the run `recorded_run`.
RECORDED = {
    **_text("recorded_case", "recorded_labels", "recorded_run", "outcome"),
    "recorded_dumps": pl.Int64(),
    **dict.fromkeys(("recorded_at", "commit_time"), TIME),
}
# Where each trace came from. `stamp` digests a folder's or an archive's files, the settings and the code, and is null
# if the result must not be reused. `skipped` is JSON: the `state` and `why` of each rule that did not finish.
# An archive that holds no trace has a row without one. So has the record of a run, with its tests in `run_record`.
INPUTS = pl.Schema(
    {
        **_text("trace", "kind"),
        "modified": pl.Float64(),
        **_text("stamp", "skipped", "shapes", "stopped_by"),
        **PLACE,
        **RECORDED,
        "run_record": pl.String(),
    }
)
# `stamped_at` is the time in a dump's record or name, which with its path identifies it.
DUMPS = pl.Schema(
    {
        **_text("trace", "kind"),
        "dumped_at": TIME,
        **_text("labels", "name", "case", "kernel", "first_run", "scan_labels", "shapes", "rules"),
        **_text("reason", "accepted", "stream", "build", "stopped_by"),
        "stamped_at": TIME,
        "ignores_source": pl.Boolean(),
        **PLACE,
        **RECORDED,
    }
)
# The kind of the row in `dumps` that stands for a ledger which could not be read.
LOST_LEDGER = "lost-ledger"
# The dumps that matter in a fault's life. `docs/store.md` says which is which.
FAULT_DUMPS = ("clean", "first", "passed", "opened", "last", "fixed")
FAULTS = pl.Schema(
    {
        **_text("fingerprint", "case", "kernel", "kind", "rule", "severity", "source", "tensor", "loops", "state"),
        **dict.fromkeys(("is_new", "is_newly_fixed", "is_in_newest_night"), pl.Boolean()),
        **dict.fromkeys(("first_seen", "opened_at", "last_seen", "fixed_at", "clean_at", "passed_at"), TIME),
        **dict.fromkeys(("reopened", "seen", "checked", "traces", "findings", "occurrences"), pl.Int64()),
        **_text("suppressed", "name", "last_run", "first_fingerprint"),
        **_text(*(f"{dump}_{fact}" for dump in FAULT_DUMPS for fact in ("trace", "labels"))),
        "fingerprints": pl.List(pl.String),
        "spells": pl.List(pl.Struct({"opened_at": TIME, "fixed_at": TIME})),
        "expired_at": TIME,
        **_text("stream", "build"),
    }
)
TESTS = pl.Schema(
    {
        **_text("case", "stream", "build", "outcome"),
        "dumps": pl.Int64(),
        **_text("labels", "recorded_run"),
        "recorded_at": TIME,
    }
)
# `dump` is a row of the run's `dumps`, or past their end of its `earlier_dumps`. So is `fixed_by`, where a fix stands
# although the log does not prove it. `found_in` is the run that first found it while no entry suppressed it.
SIGHTINGS = pl.Schema(
    {
        **dict.fromkeys(("dump", "fixed_by", "findings", "occurrences", "slot"), pl.Int64()),
        **_text("fingerprint", "rule", "severity", "source", "tensor", "loops"),
        **_text("first_run", "last_run", "found_in", "withdrawn_in"),
    }
)
CASES = pl.Schema({**_text("case", "stream", "state", "name", "reason"), "dumped_at": TIME})


class Table(NamedTuple):
    """A public table is documented, and queries see it. The folder of any other starts with `_`."""

    schema: pl.Schema
    is_public: bool = False
    is_ledger: bool = True


TABLES = {
    "traces": Table(TRACES, is_public=True, is_ledger=False),
    "violations": Table(VIOLATIONS, is_public=True, is_ledger=False),
    "inputs": Table(INPUTS, is_ledger=False),
    "faults": Table(FAULTS, is_public=True),
    "dumps": Table(DUMPS, is_public=True),
    "tests": Table(TESTS, is_public=True),
    "earlier_dumps": Table(DUMPS),
    "sightings": Table(SIGHTINGS),
    "cases": Table(CASES),
    "examples": Table(VIOLATIONS),
}
SCHEMAS = {name: table.schema for name, table in TABLES.items()}
PUBLIC_TABLES = tuple(name for name, table in TABLES.items() if table.is_public)
LEDGER_TABLES = tuple(name for name, table in TABLES.items() if table.is_ledger)
AUDIT_TABLES = tuple(name for name, table in TABLES.items() if not table.is_ledger)


def table_folder(table: str) -> str:
    return table if TABLES[table].is_public else f"_{table}"


def table_path(table: str, run: str) -> str:
    return f"{table_folder(table)}/run={run}/part-0.parquet"


def work_path(run: str) -> str:
    return f"_work/{run}"


def manifest_path(run: str) -> str:
    return f"runs/{run}.json"


def conformed(rows: pl.LazyFrame, schema: pl.Schema) -> pl.LazyFrame:
    """With just these columns and types. One that the rows lack is null."""
    known = rows.collect_schema()
    lacking = {name: pl.lit(None) for name in schema if name not in known}
    return rows.with_columns(**lacking).select(pl.col(name).cast(dtype) for name, dtype in schema.items())


def in_order(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.sort("trace", "kind", *({"stamp"} & {*rows.columns}), maintain_order=True)

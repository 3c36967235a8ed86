"""The tables of a run. These schemas are fixed: polars refuses a folder whose files differ by a column."""

from typing import NamedTuple

import polars as pl

FORMAT_VERSION = 2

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
# What a dump's path says of it, beside its case: see `triage.identity.Place`.
PLACE = dict.fromkeys(("origin", "part", "path_labels"), pl.String())
# What its record says. `recorded_dumps` counts the `output_*` folders of its test in the run `recorded_run`.
RECORDED = {
    **dict.fromkeys(("recorded_case", "recorded_labels", "recorded_run", "outcome"), pl.String()),
    "recorded_dumps": pl.Int64(),
    **dict.fromkeys(("recorded_at", "commit_time"), TIME),
}
# Where each trace came from. `stamp` digests a folder's or an archive's files, the settings and the code, and
# is null if the result must not be reused. An archive that holds no trace has a row without one.
# `skipped` is JSON: the `state` and `why` of each rule that did not run to the end. `shapes` digests the
# kernel's argument shapes. Older runs lack those two.
# The record of a run has a row without a trace too, with the tests that it lists in `run_record`, as JSON.
INPUTS = pl.Schema(
    {
        "trace": pl.String(),
        "kind": pl.String(),
        "modified": pl.Float64(),
        "stamp": pl.String(),
        "skipped": pl.String(),
        "shapes": pl.String(),
        "stopped_by": pl.String(),
        **PLACE,
        **RECORDED,
        "run_record": pl.String(),
    }
)


def _text(*names: str) -> dict[str, pl.DataType]:
    return dict.fromkeys(names, pl.String())


# The dumps that matter in a fault's life. `docs/store.md` says which is which.
FAULT_DUMPS = ("clean", "first", "passed", "opened", "last", "fixed")
DUMPS = pl.Schema(
    {
        **_text("trace", "kind"),
        "dumped_at": TIME,
        **_text(
            "labels", "name", "case", "kernel", "first_run", "scan_labels", "shapes", "rules", "reason", "accepted"
        ),
    }
)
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
        **dict.fromkeys(("expired_at", "settled_until"), TIME),
        **dict.fromkeys(("settled_seen", "settled_checked"), pl.Int64()),
    }
)
# `dump` is a row of the run's `dumps`, or past their end of its `earlier_dumps`.
SIGHTINGS = pl.Schema(
    {
        **dict.fromkeys(("dump", "findings", "occurrences", "slot"), pl.Int64()),
        **_text("fingerprint", "fault", "rule", "severity", "source", "tensor", "loops"),
        **_text("first_run", "last_run", "withdrawn_in"),
    }
)
CASES = pl.Schema({**_text("case", "state", "name", "reason"), "dumped_at": TIME, "retired_at": TIME})

# Runs of format 1 lack these.
LEDGER = {
    "faults": FAULTS,
    "dumps": DUMPS,
    "earlier_dumps": DUMPS,
    "sightings": SIGHTINGS,
    "cases": CASES,
    "examples": VIOLATIONS,
}
SCHEMAS = {"violations": VIOLATIONS, "traces": TRACES, "inputs": INPUTS, **LEDGER}
PUBLIC_TABLES = ("traces", "violations", "faults", "dumps")
# Laid out like a store. It has the ledger of runs of format 1 that were pruned before any scan had stored one.
SET_ASIDE = "_pruned"


class Tables(NamedTuple):
    violations: pl.DataFrame
    traces: pl.DataFrame
    inputs: pl.DataFrame


def table_path(table: str, run: str) -> str:
    return f"{'' if table in PUBLIC_TABLES else '_'}{table}/run={run}/part-0.parquet"


def work_path(run: str) -> str:
    return f"_work/{run}"


def manifest_path(run: str) -> str:
    return f"runs/{run}.json"


def in_order(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.sort("trace", "kind", *({"stamp"} & {*rows.columns}), maintain_order=True)

"""The tables of a run. These schemas are fixed: polars refuses a folder whose files differ by a column."""

from typing import NamedTuple

import polars as pl

FORMAT_VERSION = 1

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
# Where each trace came from. `stamp` digests a folder's or an archive's files, the settings and the code, and
# is null if the result must not be reused. An archive that holds no trace has a row without one.
# `skipped` is JSON: the `state` and `why` of each rule that did not run to the end. `shapes` digests the
# kernel's argument shapes. Older runs lack those two.
INPUTS = pl.Schema(
    {
        "trace": pl.String(),
        "kind": pl.String(),
        "modified": pl.Float64(),
        "stamp": pl.String(),
        "skipped": pl.String(),
        "shapes": pl.String(),
    }
)
SCHEMAS = {"violations": VIOLATIONS, "traces": TRACES, "inputs": INPUTS}


class Tables(NamedTuple):
    violations: pl.DataFrame
    traces: pl.DataFrame
    inputs: pl.DataFrame


def table_path(table: str, run: str) -> str:
    return f"{'_inputs' if table == 'inputs' else table}/run={run}/part-0.parquet"


def work_path(run: str) -> str:
    return f"_work/{run}"


def manifest_path(run: str) -> str:
    return f"runs/{run}.json"

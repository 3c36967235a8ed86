"""The manifests of a store as a table for SQL."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import polars as pl

from auditor.core.findings import VERDICTS
from auditor.store.schema import TIME
from auditor.triage.diff import Diff
from auditor.triage.identity import as_json
from auditor.triage.results import Results

_SCHEMA = {
    "run": pl.String(),
    "started": TIME,
    "seconds": pl.Float64(),
    **dict.fromkeys(("fail_on", "labels"), pl.String()),
    **dict.fromkeys(("exit_code", "traces", "audited", *VERDICTS), pl.Int64()),
    **dict.fromkeys(("new_errors", "open_errors", "unchecked_cases", "missing_cases"), pl.Int64()),
}


def run_table(runs: Iterable[Results]) -> pl.LazyFrame:
    return pl.LazyFrame(list(map(_row, runs)), _SCHEMA, orient="row")


def _row(results: Results) -> tuple[Any, ...]:
    manifest, settings, totals = (results.manifest, results.manifest["settings"], results.manifest["totals"])
    states = manifest["diff"] if "ledger" in manifest else Diff(results).totals
    return (
        *(results.run, datetime.fromisoformat(manifest["started"]), manifest["seconds"]),
        *(settings["fail_on"], as_json(settings["labels"]), results.exit_code),
        *(totals["traces"], manifest["audited"], *(totals["verdicts"][verdict] for verdict in VERDICTS)),
        *(states["new_errors"], states["open_errors"], states["unchecked"], states["missing"]),
    )

"""From the rows that an audit gave to the results of a run: suppressions, verdicts, totals and the gate."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from auditor.store.folder import Folder
from auditor.store.reader import finished_runs, if_undamaged
from auditor.triage.results import Results, totals
from auditor.triage.store import stored_results
from auditor.triage.suppressions import Suppression, apply_suppressions


def judge(
    rows: Mapping[str, pl.LazyFrame],
    record: dict[str, Any],
    suppressions: Sequence[Suppression],
    store: Folder | None = None,
) -> Results:
    """`record` becomes the manifest. With a `store`, it names the run that is about to be published there."""
    traces = rows["traces"].collect()
    violations, traces, usage = apply_suppressions(suppressions, rows["violations"], traces)
    counts = totals(traces, violations.select("severity", "suppressed").collect())
    tables = {**rows, "violations": violations, "traces": traces.lazy()}
    results = Results(tables.__getitem__, record | {"totals": counts, "suppressions": usage})
    if store and record["settings"]["fail_on"] == "new":
        results.manifest["diff"] = _compared(store, results)
    return results


def _compared(store: Folder, current: Results) -> dict[str, Any]:
    """Against the run that `auditor diff` will take. If that is damaged, the run must still be published."""
    from auditor.triage.diff import Diff

    if earlier := [run for run in finished_runs(store) if run < current.manifest["run"]]:
        compared = if_undamaged(lambda: Diff.if_comparable(stored_results(store, earlier[-1]), current).totals)
        return compared or Diff(None, current).totals
    return Diff(None, current).totals

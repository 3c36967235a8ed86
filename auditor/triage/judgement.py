"""From the rows that an audit gave to the results of a run: the ledger, suppressions, verdicts and totals."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from auditor.store.folder import Folder
from auditor.triage.cases import CASE_VERSION
from auditor.triage.on_demand import with_ledger
from auditor.triage.policy import Policy
from auditor.triage.results import Results, totals
from auditor.triage.suppressions import reason_of
from auditor.triage.verdicts import GATES, recounted


def judge(rows: Mapping[str, pl.LazyFrame], record: dict[str, Any], store: Folder | None = None) -> Results:
    """`record` becomes the manifest. With a `store`, it names the run that is about to be published there."""
    record = record | {"case_version": CASE_VERSION}
    audit, settings = Results(rows.__getitem__, record), record["settings"]
    if not (store or settings["suppress"] or settings["fail_on"] in GATES):
        counts = totals(rows["traces"], rows["violations"], 0)
        return with_ledger(Results(audit.scan, record | {"totals": counts, "suppressions": []}))
    from auditor.store.reader import remembered_runs
    from auditor.triage.diff import Diff
    from auditor.triage.ledger.build import advance
    from auditor.triage.store import stored_results

    earlier = remembered_runs(store) if store else {}
    ledger = advance(audit, [*earlier], (lambda run: stored_results(earlier[run], run)) if store else None)
    violations = ledger.marked(rows["violations"]).with_columns(
        suppressed=reason_of(Policy.of(record).suppressions, "suppressed")
    )
    tables = {**rows, **ledger.tables, "violations": violations, "traces": recounted(rows["traces"], violations)}
    counts = totals(tables["traces"], violations, ledger.accepted_gaps)
    results = Results(
        tables.__getitem__, record | {"totals": counts, "suppressions": ledger.usage, "ledger": ledger.record}
    )
    results.manifest["diff"] = Diff(Results((tables | {"faults": ledger.states}).__getitem__, record)).totals
    return results

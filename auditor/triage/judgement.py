"""From the rows that an audit gave to the results of a run: the ledger, suppressions, verdicts and totals."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from auditor.store.manifest import Manifest
from auditor.triage.identity import IDENTITY_VERSION
from auditor.triage.policy import Policy
from auditor.triage.results import Results, totals, with_ledger
from auditor.triage.suppressions import reason_of
from auditor.triage.verdicts import GATES, recounted

if TYPE_CHECKING:
    from auditor.store.writer import RunWriter


def judge(rows: Mapping[str, pl.LazyFrame], record: Manifest, writer: "RunWriter | None" = None) -> Results:
    """`record` becomes the manifest. With a `writer`, it names the run that is about to be published."""
    record = record | {"case_version": IDENTITY_VERSION}
    audit, settings = Results(rows.__getitem__, record), record["settings"]
    if not (writer or settings["suppress"] or settings["fail_on"] in GATES):
        counts = totals(rows["traces"], rows["violations"], 0)
        return with_ledger(Results(audit.scan, record | {"totals": counts, "suppressions": []}))
    from auditor.triage.diff import Diff
    from auditor.triage.ledger.build import advance

    if writer:
        from auditor.triage.store import bring_up_to_date, stored_results

        ledger = advance(audit, bring_up_to_date(writer), partial(stored_results, writer.folder))
    else:
        ledger = advance(audit)
    violations = ledger.marked(rows["violations"]).with_columns(
        suppressed=reason_of(Policy.of(record).suppressions, "suppressed")
    )
    tables = {**rows, **ledger.tables, "violations": violations, "traces": recounted(rows["traces"], violations)}
    counts = totals(tables["traces"], violations, ledger.accepted_gaps)
    results = Results(
        tables.__getitem__, record | {"totals": counts, "suppressions": ledger.usage, "ledger": ledger.record}
    )
    results.manifest["diff"] = Diff(results).totals
    return results

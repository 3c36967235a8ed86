"""One cause in full, from stored rows alone."""

from itertools import chain
from typing import Any

import polars as pl

from auditor.errors import AuditorError, StorageError
from auditor.triage.causes import TOLD_STATE, numbered, ranked_causes, records, with_examples, with_parsed_evidence
from auditor.triage.history import history, require_fingerprint
from auditor.triage.results import Results
from auditor.triage.store import Store


def explain_stored(store: Store, fingerprint: str, run: str | None = None, top: int | None = 10) -> dict[str, Any]:
    """With its `faults`, one for each case. The finding is from the last run that has it, or else from the ledger."""
    require_fingerprint(fingerprint)
    standing = store.standing(run)
    try:
        faults = history(standing, fingerprint)
    except StorageError:
        raise
    except AuditorError as error:
        raise AuditorError(f"{store.folder.url()}: {error}") from error
    newest = max(faults["last_run"])
    earlier = (store.run(own) for own in reversed(store.runs) if own <= newest and own < str(standing.run))
    found = (find_cause(results, fingerprint, top) for results in chain([standing], earlier, [_examples_of(standing)]))
    # The finding with an earlier fingerprint of the fault may be pruned.
    renamed = (find_cause(results, faults["fingerprint"][0], top) for results in (standing, _examples_of(standing)))
    if not (cause := next(filter(None, chain(found, renamed)), None)):
        raise AuditorError(f"{store.folder.url()}: has lost the finding of {fingerprint}; try `auditor history`")
    return cause | {
        "last_run": standing.run,
        "is_stale": not faults["is_in_newest_night"].any(),
        "fault_count": len(faults),
        "faults": records(faults[:top].with_columns(TOLD_STATE)),
    }


def _examples_of(results: Results) -> Results:
    """The findings that the ledger keeps of runs that are pruned."""
    return Results(lambda table: results.scan("examples" if table == "violations" else table), results.manifest)


def find_cause(results: Results, fingerprint: str, top: int | None) -> dict[str, Any] | None:
    """The start of a fingerprint will do. The finding shown is from a newest trace, if one has it."""
    require_fingerprint(fingerprint)
    columns = "row", "fingerprint", "rule", "severity", "trace", "occurrences"
    rows = numbered(results).filter(pl.col("fingerprint").str.starts_with(fingerprint)).select(columns).collect()
    if rows.is_empty():
        return None
    if "ledger" in results.manifest:
        dumps = (
            results.scan("dumps").select("trace", "dumped_at").filter(pl.col("trace").is_in(rows["trace"].implode()))
        )
        rows = rows.join(dumps.unique("trace").collect(), on="trace", how="left")
        rows = rows.sort("dumped_at", "row", descending=[True, False], nulls_last=True)
    causes = ranked_causes(rows.lazy())
    if len(causes) > 1:
        raise AuditorError(f"{fingerprint} starts several fingerprints: {', '.join(causes['fingerprint'].sort()[:5])}")
    [cause] = with_parsed_evidence(with_examples(results, causes.with_columns(row=rows["row"][0])))
    traces = rows["trace"].unique(maintain_order=True)
    return {
        "run": results.run,
        **cause,
        "is_stale": False,
        "trace": traces[0],
        "found_in": traces[:top].to_list(),
    }

"""One cause in full, from stored rows alone."""

from typing import Any

import polars as pl

from auditor.errors import AuditorError
from auditor.triage.causes import numbered, ranked_causes, with_examples, with_parsed_evidence
from auditor.triage.history import history, require_fingerprint
from auditor.triage.results import Results
from auditor.triage.store import Store


def explain_stored(store: Store, fingerprint: str, run: str | None = None, top: int | None = 10) -> dict[str, Any]:
    """By default from the last run that has it, so that a resolved fault can still be looked up."""
    for candidate in [run] if run else reversed(store.runs):
        if cause := find_cause(store.run(candidate), fingerprint, top):
            return cause | {"last_run": store.runs[-1]}
    if not run and (cause := find_cause(_examples_of(store.standing()), fingerprint, top)):
        return cause | {"last_run": store.runs[-1]}
    raise AuditorError(
        f"{store.folder.url()}: {f'run {run} has no' if run else 'no run has a'} fingerprint {fingerprint}"
    )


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
    has_ledger = "ledger" in results.manifest
    if has_ledger:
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
        "is_stale": has_ledger and not history(results, cause["fingerprint"])["is_in_newest_night"].any(),
        "trace": traces[0],
        "found_in": traces[:top].to_list(),
    }

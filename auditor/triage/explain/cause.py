"""One cause in full, from stored rows alone."""

import re
from typing import Any

import polars as pl

from auditor.errors import AuditorError
from auditor.triage.causes import numbered, ranked_causes, with_examples, with_parsed_evidence
from auditor.triage.generations import Generations
from auditor.triage.results import Results
from auditor.triage.store import Store


def explain_stored(store: Store, fingerprint: str, run: str | None = None, top: int | None = 10) -> dict[str, Any]:
    """By default from the last run that has it, so that a resolved fault can still be looked up."""
    for candidate in [run] if run else reversed(store.runs):
        if cause := find_cause(store.run(candidate), fingerprint, top):
            return cause | {"last_run": store.runs[-1]}
    raise AuditorError(
        f"{store.folder.url()}: {f'run {run} has no' if run else 'no run has a'} fingerprint {fingerprint}"
    )


def find_cause(results: Results, fingerprint: str, top: int | None) -> dict[str, Any] | None:
    """The start of a fingerprint will do. The finding shown is from a newest trace, if one has it."""
    if not re.fullmatch(r"[0-9a-f]{4,16}", fingerprint):
        raise AuditorError(f"{fingerprint!r} is no fingerprint: give 4 to 16 of its hexadecimal digits")
    columns = "row", "fingerprint", "rule", "severity", "trace", "occurrences"
    rows = numbered(results).filter(pl.col("fingerprint").str.starts_with(fingerprint)).select(columns).collect()
    if rows.is_empty():
        return None
    rows = rows.with_columns(is_stale=pl.col("trace").is_in(Generations(results).stale.implode())).sort(
        "is_stale", "row"
    )
    causes = ranked_causes(rows.lazy())
    if len(causes) > 1:
        raise AuditorError(f"{fingerprint} starts several fingerprints: {', '.join(causes['fingerprint'].sort()[:5])}")
    [cause] = with_parsed_evidence(with_examples(results, causes.with_columns(row=rows["row"][0])))
    traces = rows["trace"].unique(maintain_order=True)
    return {
        "run": results.run,
        **cause,
        "is_stale": rows["is_stale"][0],
        "trace": traces[0],
        "found_in": traces[:top].to_list(),
    }

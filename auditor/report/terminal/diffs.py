"""A diff as a document and as lines of text."""

from collections.abc import Iterator
from typing import Any

import polars as pl
import typer

from auditor.core.wording import count, more_lines
from auditor.report.terminal.findings import cause_heading, cause_lines, state_counts, state_name
from auditor.triage.causes import with_parsed_evidence
from auditor.triage.diff import STATES, Diff

STATE_MEANINGS = {
    "new": "not in the baseline",
    "unresolved": "in the baseline too",
    "not_rechecked": "no newest trace of its case and kernel finished the rule",
    "resolved": "the rule ran to the end on the same case and kernel, and found it no more",
    "suppressed": "accepted in the settings",
    "superseded": "only in old traces of cases that have passed the rule since",
}


def diff_document(diff: Diff, top: int | None) -> dict[str, Any]:
    """`top` bounds the list of each state."""
    ranked = diff.ranked.filter(pl.int_range(pl.len()).over("state") < top) if top else diff.ranked
    causes = with_parsed_evidence(diff.with_examples(ranked))
    lists = {state: [cause for cause in causes if cause["state"] == state] for state in STATES}
    return {"run": diff.current.run, **diff.totals, **lists}


def diff_lines(document: dict[str, Any]) -> Iterator[str]:
    for state, total in document["counts"].items():
        if not total:
            continue
        yield ""
        yield f"{typer.style(f'{state_name(state).upper()}: {total:,}', bold=True)} ({STATE_MEANINGS[state]})"
        for cause in document[state]:
            yield from (cause_lines if state == "new" else cause_heading)(cause)
        yield from more_lines(total - len(document[state]))
    yield ""
    yield f"Run {document['run']}: {count(document['new_errors'], 'new error')}."
    yield typer.style(state_counts(document), bold=True)
    if older := document["superseded_traces"]:
        yield f"Each case is judged by its newest trace, which leaves {count(older, 'older trace')}."
    if document["unchecked"]:
        yield f"Not fully checked: {count(document['unchecked'], 'trace')}; `auditor summary` says why."

"""A run in a few lines of Markdown, for a chat message or a CI summary."""

import re
from collections.abc import Iterator
from typing import Any

from auditor.core.wording import count, printable
from auditor.report.lives import moment, state_counts
from auditor.report.summary import diff_document
from auditor.triage.diff import Diff

_OF_EACH_SORT = 3
_LONGEST_NAME = 60
_OUTCOMES = {0: "passed", 1: "failed", 3: "incomplete"}


def markdown_report(diff: Diff) -> str:
    """Under 4,000 characters, whatever the run holds."""
    return "\n".join(_lines(diff)) + "\n"


def _lines(diff: Diff) -> Iterator[str]:
    document, manifest = diff_document(diff, _OF_EACH_SORT), diff.current.manifest
    traces, gate = count(manifest["totals"]["traces"], "trace"), manifest["settings"]["fail_on"]
    yield f"**Audit {_OUTCOMES[diff.current.exit_code]}** ({traces}, `--fail-on {gate}`, run `{diff.current.run}`)"
    yield from ("", state_counts(document))
    for state in ("new", "open", "fixed"):
        causes = document[state]
        yield from _section(state, list(map(_cause, causes)), document["causes"][state] - len(causes))
    for state, title in (("missing", "missing"), ("unchecked", "not fully checked")):
        cases = list(map(_case, document[f"{state}_cases"]))
        yield from _section(title, cases, document[state] - len(cases))
    if document["notes"]:
        yield from ("", "`auditor diff` has a note on this store's cases or runs.")


def _section(title: str, items: list[str], hidden: int) -> Iterator[str]:
    if items:
        yield from ("", f"**{title.capitalize()}**", "")
        yield from (f"- {item}" for item in items + [f"and {hidden:,} more"] * bool(hidden))


def _cause(cause: dict[str, Any]) -> str:
    place = f" at {_code(cause['source'])}" if cause["source"] else ""
    cases = _code(cause["case"]) + (f" and {count(cause['cases'] - 1, 'more case')}" if cause["cases"] > 1 else "")
    word, time, labels = (
        ("on", "fixed_at", "fixed_labels") if cause["fixed_at"] else ("since", "opened_at", "opened_labels")
    )
    when = f"{word} {_code(moment(cause[time], cause[labels]))}"
    return f"{cause['severity']} {cause['rule']}{place} in {cases}, {when} (`{cause['fingerprint'][:8]}`)"


def _case(case: dict[str, Any]) -> str:
    why = f"no dump since {moment(case['dumped_at'])}" if case["state"] == "missing" else _code(case["reason"])
    return f"{_code(case['case'])}: {why}"


def _code(text: str) -> str:
    """In a code span a name makes no link, markup or mention."""
    text = re.sub(r"[`<>]", "'", printable(text))
    half = _LONGEST_NAME // 2
    return f"`{text if len(text) <= _LONGEST_NAME else f'{text[:half]}…{text[-half:]}'}`"

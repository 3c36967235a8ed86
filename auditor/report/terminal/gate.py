"""The states of faults and cases as lines of text: what is new, then what is open, fixed and missing."""

from collections.abc import Iterator
from typing import Any

import typer

from auditor.core.wording import count, more_lines, printable
from auditor.report.lives import HOW_TO_CLOSE, HOW_TO_RETIRE, case_title, case_trouble, life, state_counts
from auditor.report.source_files import SourceRoot
from auditor.report.terminal.findings import cause_heading, cause_lines

Document = dict[str, Any]

_CASES = {"missing": ("MISSING", "no dump within max_age"), "unchecked": ("NOT FULLY CHECKED", "in its newest build")}


def gate_lines(document: Document, root: SourceRoot, with_suppressed: bool = False) -> Iterator[str]:
    """Of a `diff_document`."""
    for state, total in document["causes"].items():
        if total and (with_suppressed or state != "suppressed"):
            yield from _heading(state.replace("_", " ").upper(), count(total, "cause"), document["meanings"][state])
            for cause in document[state]:
                yield from _cause(cause, root, has_life="open" in document["counts"])
            yield from more_lines(total - len(document[state]), "cause")
            yield from [HOW_TO_CLOSE] * (state == "open")
    for state, (title, meaning) in _CASES.items():
        if total := document[state]:
            yield from _heading(title, count(total, "case"), meaning)
            cases = document[f"{state}_cases"]
            yield from (printable(f"{state} {case_title(case)}: {case_trouble(case)}") for case in cases)
            yield from more_lines(total - len(cases), "case")
            yield from [HOW_TO_RETIRE] * (state == "missing")


def diff_lines(document: Document, root: SourceRoot) -> Iterator[str]:
    yield from gate_lines(document, root, with_suppressed=True)
    yield ""
    yield from map(printable, document["notes"])
    errors = count(document["new_error_causes"], "new error")
    yield f"Run {document['run']}: {errors}." if document["run"] else f"{errors}."
    yield typer.style(state_counts(document), bold=True)


def _heading(title: str, total: str, meaning: str) -> list[str]:
    return ["", f"{typer.style(f'{title}: {total}', bold=True)} ({meaning})"]


def _cause(cause: Document, root: SourceRoot, has_life: bool) -> Iterator[str]:
    title, *rest = cause_lines(cause, root) if cause["state"] == "new" else cause_heading(cause)
    yield f"{cause['state'].replace('_', ' ')} {title}"
    if has_life:
        yield f"  {printable(life(cause))}"
    yield from rest

"""A run or a check in a few lines of Markdown, for a chat message or a CI summary."""

import re
from collections.abc import Iterator
from typing import Any

from auditor.core.case_folders import readable_name
from auditor.core.wording import count, printable
from auditor.report.lives import case_title, moment, state_counts
from auditor.report.summary import diff_document, summarise
from auditor.triage.diff import Diff

_OF_EACH_SORT, _OF_A_CHECK = 3, 10
_LONGEST_NAME, _LONGEST_REASON = 60, 240
_OUTCOMES = {0: "passed", 1: "failed", 3: "incomplete"}


def markdown_report(diff: Diff, exit_code: int | None = None) -> str:
    """Under 4,000 characters, whatever the run holds. A command that was run has its own `exit_code`."""
    outcome = _OUTCOMES.get(diff.current.exit_code if exit_code is None else exit_code, "failed")
    lines = _run_lines(diff) if diff.current.run else _check_lines(diff)
    if exit_code not in (None, diff.current.exit_code):
        lines += ["", "The command failed or was not run in full; its log says why."]
    return f"**Audit {outcome}** " + "\n".join(lines) + "\n"


def failure_report(why: str) -> str:
    return f"**Audit incomplete**\n\nNothing was audited: {_code(why, _LONGEST_REASON)}\n"


def _run_lines(diff: Diff) -> list[str]:
    document, manifest = diff_document(diff, _OF_EACH_SORT), diff.current.manifest
    traces, gate = count(manifest["totals"]["traces"], "trace"), manifest["settings"]["fail_on"]
    lines = [f"({traces}, `--fail-on {gate}`, run `{diff.current.run}`)", "", state_counts(document)]
    for state in ("new", "open", "fixed"):
        causes = document[state]
        lines += _section(state, list(map(_cause, causes)), document["causes"][state] - len(causes))
    for state, title in (("missing", "missing"), ("unchecked", "not fully checked")):
        cases = list(map(_case, document[f"{state}_cases"]))
        lines += _section(title, cases, document[state] - len(cases))
    return lines + ["", "`auditor diff` has a note on this store's cases or runs."] * bool(document["notes"])


def _check_lines(diff: Diff) -> list[str]:
    summary, against = summarise(diff.current, _OF_A_CHECK), diff.current.manifest.get("against")
    causes = summary["cause_counts"]
    lines = [
        f"({count(summary['traces'], 'trace')})",
        "",
        f"{count(causes['error'], 'error')}, {count(causes['warning'], 'warning')}.",
    ]
    if against:
        streams = _code("; ".join(against["streams"]) or against["store"])
        lines[-1] += f" Left out: {count(against['known'], 'cause')} already in {streams}."
    found = [f"{_what(cause)} in {_code(cause['case'])} (`{cause['fingerprint'][:8]}`)" for cause in summary["causes"]]
    lines += _section("new" if against else "found", found, summary["cause_count"] - len(found))
    unchecked = [
        f"{_code(readable_name(trace['name']))}: {_code(trace['reason'], _LONGEST_REASON)}"
        for trace in summary["unchecked_traces"][:_OF_EACH_SORT]
    ]
    return [*lines, *_section("not fully checked", unchecked, summary["unchecked"] - len(unchecked))]


def _section(title: str, items: list[str], hidden: int) -> Iterator[str]:
    if items:
        yield from ("", f"**{title.capitalize()}**", "")
        yield from (f"- {item}" for item in items + [f"and {hidden:,} more"] * bool(hidden))


def _what(cause: dict[str, Any]) -> str:
    return f"{cause['severity']} {cause['rule']}" + (f" at {_code(cause['source'])}" if cause["source"] else "")


def _cause(cause: dict[str, Any]) -> str:
    cases = _code(case_title(cause)) + (f" and {count(cause['cases'] - 1, 'more case')}" if cause["cases"] > 1 else "")
    word, time, labels = (
        ("on", "fixed_at", "fixed_labels") if cause["fixed_at"] else ("since", "opened_at", "opened_labels")
    )
    when = f"{word} {_code(moment(cause[time], cause[labels]))}"
    return f"{_what(cause)} in {cases}, {when} (`{cause['fingerprint'][:8]}`)"


def _case(case: dict[str, Any]) -> str:
    why = f"no dump since {moment(case['dumped_at'])}" if case["state"] == "missing" else _code(case["reason"])
    return f"{_code(case_title(case))}: {why}"


def _code(text: str, most: int = _LONGEST_NAME) -> str:
    """In a code span a name makes no link, markup or mention."""
    text = re.sub(r"[`<>]", "'", printable(text))
    half = most // 2
    return f"`{text if len(text) <= most else f'{text[:half]}…{text[-half:]}'}`"

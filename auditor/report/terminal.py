"""Summaries as lines of text."""

from collections.abc import Iterator
from typing import Any

import typer

from auditor import argument
from auditor.report.text import count, printable

Summary = dict[str, Any]

_COLOURS = {"error": "red", "warning": "yellow", "advice": "cyan"}
_SCOPES = {"runtime": "Clean covers the order between tasks, not the order inside a task or a wrap."}


def check_lines(summary: Summary, issues: int) -> Iterator[str]:
    """The first line is the one that upstream's checker prints."""
    if summary["exit_code"] == 1:
        yield f"FAIL: {issues} issue(s) detected."
    elif summary["exit_code"] == 3:
        several = f"{summary['unchecked']:,} of {summary['traces']:,} traces could not be fully checked."
        yield f"INCOMPLETE: {several if summary['traces'] > 1 else printable(summary['unchecked_traces'][0]['reason'])}"
    else:
        yield "PASS"
    yield from _causes(summary)
    if summary["traces"] > 1 or summary["exit_code"] != 3:
        yield from _unchecked(summary)
    yield ""
    yield from _totals(summary)


def run_lines(summary: Summary, store: str) -> Iterator[str]:
    yield from _causes(summary)
    yield from _unchecked(summary)
    yield ""
    yield from _totals(summary)
    reused = summary["traces"] - summary["audited"]
    note = f" ({count(reused, 'unchanged trace')} reused)" if reused else ""
    yield f"Run {summary['run']} took {summary['seconds']:.1f} s{note}. Results are in {printable(store)}"


def _totals(summary: Summary) -> Iterator[str]:
    verdicts, findings = summary["verdicts"], summary["findings"]
    counts = ", ".join(f"{number:,} {verdict}" for verdict, number in verdicts.items())
    yield typer.style(f"{count(summary['traces'], 'trace')}: {counts}.", bold=True)
    advice = f", {findings['advice']:,} advice" if findings["advice"] else ""
    yield (
        f"{count(findings['error'], 'error')}, {count(findings['warning'], 'warning')}{advice} "
        f"from {count(summary['cause_count'], 'cause')}, in {count(summary['tasks'], 'task')}."
    )
    by_count: dict[int, list[str]] = {}
    for rule, traces in summary["not_applicable"].items():
        by_count.setdefault(traces, []).append(rule)
    for traces, rules in by_count.items():
        yield f"No input for {', '.join(rules)} in {count(traces, 'trace')} (mem_* files not written or not copied)."
    if verdicts["clean"]:
        yield from (_SCOPES[kind] for kind in summary["kinds"] if kind in _SCOPES)


def _causes(summary: Summary) -> Iterator[str]:
    for cause in summary["causes"]:
        severity = typer.style(cause["severity"], fg=_COLOURS[cause["severity"]], bold=True)
        place = "".join(f" {word} {cause[key]}" for word, key in (("in", "kernel"), ("at", "source")) if cause[key])
        yield ""
        yield f"{severity} {typer.style(cause['rule'], bold=True)}{printable(place)} [{cause['fingerprint']}]"
        spread = f"{count(cause['occurrences'], 'occurrence')} in {count(cause['findings'], 'finding')}"
        more = f" and {count(cause['traces'] - 1, 'more trace')}" if cause["traces"] > 1 else ""
        yield f"  {spread}, in {printable(cause['name'])}{more}"
        evidence = cause["evidence"]
        sentences = argument.sentences(evidence) if "problem" in evidence else [cause["message"]]
        yield from (f"  {printable(sentence)}" for sentence in sentences)
    if hidden := summary["cause_count"] - len(summary["causes"]):
        yield ""
        yield f"... and {count(hidden, 'more cause')}; --top shows more."


def _unchecked(summary: Summary) -> Iterator[str]:
    if not summary["unchecked"]:
        return
    yield ""
    yield typer.style(f"Not fully checked: {count(summary['unchecked'], 'trace')}", bold=True)
    for trace in summary["unchecked_traces"]:
        yield f"  {printable(trace['name'])} ({trace['verdict']}): {printable(trace['reason'])}"
    if hidden := summary["unchecked"] - len(summary["unchecked_traces"]):
        yield f"  ... and {hidden:,} more"

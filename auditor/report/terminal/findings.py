"""Summaries as lines of text."""

from collections.abc import Iterator
from typing import Any

import typer

from auditor.core.case_folders import readable_name
from auditor.core.evidence import Evidence
from auditor.core.wording import count, more_lines, printable
from auditor.report.excerpts import excerpts
from auditor.report.lives import state_counts
from auditor.report.source_files import SourceRoot
from auditor.report.terminal.code_frames import frame_lines
from auditor.triage.suppressions import SELECTORS

Summary = dict[str, Any]

_COLOURS = {"error": "red", "warning": "yellow", "advice": "cyan"}


def check_lines(summary: Summary, issues: int, root: SourceRoot) -> Iterator[str]:
    """The first line is the one that upstream's checker prints."""
    if issues:
        yield f"FAIL: {issues} issue(s) detected."
    elif summary["exit_code"] == 3:
        several = f"{summary['unchecked']:,} of {summary['traces']:,} traces could not be fully checked."
        yield f"INCOMPLETE: {several if summary['traces'] > 1 else printable(summary['unchecked_traces'][0]['reason'])}"
    else:
        yield "PASS"
        if warnings := summary["cause_counts"]["warning"]:
            yield typer.style(f"It passes with {count(warnings, 'warning')}.", fg=_COLOURS["warning"])
    yield from _causes(summary, root)
    if summary["traces"] > 1 or summary["exit_code"] != 3:
        yield from _unchecked(summary)
    yield ""
    yield from _totals(summary)
    yield from map(printable, summary["notes"])


def finding_lines(summary: Summary, root: SourceRoot) -> Iterator[str]:
    yield from _causes(summary, root)
    yield from _unchecked(summary)


def run_lines(summary: Summary, store: str) -> Iterator[str]:
    """What follows the findings, or the states of the faults."""
    yield ""
    yield from _totals(summary)
    yield from map(printable, summary["notes"])
    if summary["diff"]:
        yield f"{state_counts(summary['diff'])} `auditor diff` lists them."
    reused = summary["traces"] - summary["audited"]
    note = f" ({count(reused, 'unchanged trace')} reused)" if reused else ""
    yield f"Run {summary['run']} took {summary['seconds']:.1f} s{note}. Results are in {printable(store)}"


def _totals(summary: Summary) -> Iterator[str]:
    verdicts, causes = summary["verdicts"], summary["cause_counts"]
    counts = ", ".join(f"{number:,} {verdict}" for verdict, number in verdicts.items())
    yield typer.style(f"{count(summary['traces'], 'trace')}: {counts}.", bold=True)
    others = "".join(f", {causes[word]:,} {word}" for word in ("advice", "suppressed") if causes[word])
    yield f"{count(causes['error'], 'error')}, {count(causes['warning'], 'warning')}{others}."
    if accepted := summary.get("accepted_gaps"):
        yield f"The gaps of {count(accepted, 'trace')} are accepted."
    yield from map(printable, _stale_suppressions(summary))
    yield from coverage_notes(summary)


def coverage_notes(summary: Summary) -> Iterator[str]:
    from auditor.core.rule_list import names_of
    from auditor.kinds.registry import KINDS

    kinds = [KINDS[name] for name in summary["kinds"] if name in KINDS]
    for kind in kinds:
        by_count: dict[int, list[str]] = {}
        for rule in names_of(kind.rules):
            if traces := summary["not_applicable"].get(rule):
                by_count.setdefault(traces, []).append(rule)
        for traces, rules in by_count.items():
            yield f"No input for {', '.join(rules)} in {count(traces, 'trace')} ({kind.missing_input})."
    if summary["verdicts"]["clean"]:
        yield from (kind.coverage for kind in kinds)


def suppression_notes(summary: Summary) -> Iterator[str]:
    if summary["suppressed"]:
        yield f"{count(summary['suppressed'], 'finding')} suppressed."
    yield from _stale_suppressions(summary)


def _stale_suppressions(summary: Summary) -> Iterator[str]:
    for entry in summary["suppressions"]:
        selectors = ", ".join(f"{key} {entry[key]}" for key in SELECTORS if key in entry)
        if entry["status"] == "expired":
            fits = "still fits" if entry["findings"] or entry.get("faults") else "fits nothing"
            yield f"Suppression expired on {entry['expires']} ({selectors}), and {fits}: {entry['reason']}"
        elif entry["status"] == "unused":
            yield f"Suppression unused ({selectors}): {entry['reason']}"


def place_of(cause: Summary) -> str:
    """The kernel and the line, each after a space."""
    words = ("in", "kernel"), ("near" if Evidence.of(cause["evidence"]).is_near else "at", "source")
    return "".join(f" {word} {cause[key]}" for word, key in words if cause[key])


def cause_heading(cause: Summary) -> Iterator[str]:
    yield _title(cause)
    yield from _whereabouts(cause)


def cause_lines(cause: Summary, root: SourceRoot | None = None) -> Iterator[str]:
    """What is wrong, where, and what to change. Tasks and generated names come last."""
    evidence = Evidence.of(cause["evidence"])
    yield _title(cause)
    yield f"  {printable(evidence.problem)}"
    for excerpt in excerpts(evidence, cause["source"], cause["kernel"], cause["name"], root) if root else ():
        yield from (f"  {line}" for line in frame_lines(excerpt, _COLOURS[cause["severity"]]))
    yield from (f"  {typer.style(f'{label}:', bold=True)} {printable(text)}." for label, text in evidence.notes)
    if evidence.follows:
        yield f"  Follows from: [{printable(evidence.follows)}]"
    yield from (f"  Also shows as: {one['rule']} [{one['fingerprint']}]" for one in cause.get("consequences", ()))
    yield from _whereabouts(cause)
    yield from (typer.style(f"  {printable(party.deed)}", dim=True) for party in evidence.involved if party.deed)


def _title(cause: Summary) -> str:
    severity = typer.style(cause["severity"], fg=_COLOURS[cause["severity"]], bold=True)
    return f"{severity} {typer.style(cause['rule'], bold=True)}{printable(place_of(cause))} [{cause['fingerprint']}]"


def _whereabouts(cause: Summary) -> Iterator[str]:
    more = f" and {count(cause['traces'] - 1, 'more trace')}" if cause["traces"] > 1 else ""
    yield f"  Seen in {printable(readable_name(cause['name']))}{more}"
    if cause["suppressed"]:
        yield f"  Suppressed: {printable(cause['suppressed'])}"


def _causes(summary: Summary, root: SourceRoot) -> Iterator[str]:
    for cause in summary["causes"]:
        yield ""
        yield from cause_lines(cause, root)
    if hidden := summary["cause_count"] - len(summary["causes"]):
        yield ""
        yield from more_lines(hidden, "cause")


def _unchecked(summary: Summary) -> Iterator[str]:
    if not summary["unchecked"]:
        return
    yield ""
    yield typer.style(f"Not fully checked: {count(summary['unchecked'], 'trace')}", bold=True)
    for trace in summary["unchecked_traces"]:
        yield f"  {printable(readable_name(trace['name']))} ({trace['verdict']}): {printable(trace['reason'])}"
    yield from (f"  {line}" for line in more_lines(summary["unchecked"] - len(summary["unchecked_traces"]), hint=""))

"""A run as SARIF 2.1.0, with one result for each cause."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import polars as pl

import auditor
from auditor.core.evidence import Evidence
from auditor.core.wording import count, printable
from auditor.kinds.registry import RULES
from auditor.report.summary import overview
from auditor.report.terminal.findings import coverage_notes, place_of, suppression_notes
from auditor.triage.causes import with_parsed_evidence
from auditor.triage.diff import Diff

Record = dict[str, Any]

# GitHub keeps no more results of a run.
MOST_RESULTS = 5000
_MOST_NOTIFICATIONS = 1000
_LEVELS = {"error": "error", "warning": "warning", "advice": "note"}
_BASELINE_STATES = {"new": "new", "unresolved": "unchanged", "resolved": "absent"}


def sarif_report(diff: Diff) -> str:
    """SARIF has no state for a cause that was not rechecked, so one that is gone becomes a notification."""
    is_unknown = pl.col("is_gone") & (pl.col("state") == "not_rechecked")
    listed = diff.ranked.filter(~is_unknown, pl.col("state") != "superseded")
    causes = with_parsed_evidence(diff.with_examples(listed[:MOST_RESULTS]))
    unknown = with_parsed_evidence(diff.with_examples(diff.ranked.filter(is_unknown)[:_MOST_NOTIFICATIONS]))
    summary = overview(diff.current, _MOST_NOTIFICATIONS)
    left_out = {
        "cause": len(listed) + len(diff.ranked.filter(is_unknown)) - len(causes) - len(unknown),
        "unchecked trace": summary["unchecked"] - len(summary["unchecked_traces"]),
    }
    enabled = (rule for rules in diff.current.manifest["rules"].values() for rule in rules)
    rules = list(dict.fromkeys([*enabled, *(cause["rule"] for cause in causes)]))
    run = {
        "tool": {"driver": {"name": "auditor", "version": auditor.__version__, "rules": list(map(_rule, rules))}},
        "automationDetails": {"id": f"auditor/{diff.current.run}"},
        "invocations": [
            {"executionSuccessful": True, "toolExecutionNotifications": list(_notes(summary, unknown, left_out))}
        ],
        "results": [_result(cause, rules, diff) for cause in causes],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(name: str) -> Record:
    if (rule := RULES.get(name)) is None:  # of the version that wrote the run
        return {"id": name}
    return {
        "id": name,
        "shortDescription": {"text": rule.summary},
        "help": {"text": (rule.text or "").replace("**", ""), "markdown": rule.text or ""},
        "defaultConfiguration": {"level": _LEVELS[rule.severity]},
    }


def _result(cause: Record, rules: list[str], diff: Diff) -> Record:
    evidence = Evidence.of(cause["evidence"])
    sentences = [cause["message"], *evidence.background()]
    result = {
        "ruleId": cause["rule"],
        "ruleIndex": rules.index(cause["rule"]),
        "level": _LEVELS[cause["severity"]],
        "message": _message(" ".join(sentences)),
        "locations": [{"physicalLocation": _place(cause["source"] or cause["name"])} | _logical(cause["function"])],
        "partialFingerprints": {f"cause/v{diff.current.manifest['fingerprint_version']}": cause["fingerprint"]},
        "occurrenceCount": max(cause["occurrences"], 1),
        "properties": {key: cause[key] for key in ("state", "kind", "kernel", "tensor", "name", "traces", "findings")},
    }
    if parties := [party for party in evidence.involved if party.deed]:
        result["relatedLocations"] = [
            {"id": number, "message": _message(party.label), **_logical(party.function)}
            | ({"physicalLocation": _place(party.source)} if party.source else {})
            for number, party in enumerate(parties)
        ]
    if diff.baseline:
        result["baselineState"] = _BASELINE_STATES.get(cause["state"], "unchanged")
    if cause["state"] == "resolved":
        result |= {"kind": "pass", "level": "none"}
    elif cause["suppressed"]:
        result["suppressions"] = [{"kind": "external", "justification": printable(cause["suppressed"])}]
    return result


def _notes(summary: Record, unknown: list[Record], left_out: dict[str, int]) -> Iterator[Record]:
    def note(level: str, text: str) -> Record:
        return {"level": level, "message": _message(text)}

    for trace in summary["unchecked_traces"]:
        level = "error" if trace["verdict"] == "unreadable" else "warning"
        yield note(level, f"{trace['name']} was not fully checked: {trace['reason']}")
    for cause in unknown:
        yield note("warning", f"Not rechecked: {cause['rule']}{place_of(cause)} ({cause['fingerprint']})")
    yield from (note("note", text) for text in (*suppression_notes(summary), *coverage_notes(summary)))
    yield from (note("warning", f"Left out: {count(number, noun)}.") for noun, number in left_out.items() if number)


def _place(source: str) -> Record:
    """Quoted whole, so that a name cannot pass for a scheme or a host."""
    match = re.fullmatch(r"(.+):([1-9]\d{0,8})", source, re.DOTALL)
    uri = re.sub(r"^/+", "file:///", quote(match[1] if match else source))
    return {"artifactLocation": {"uri": uri}} | ({"region": {"startLine": int(match[2])}} if match else {})


def _logical(function: str | None) -> Record:
    return {"logicalLocations": [{"name": printable(function), "kind": "function"}]} if function else {}


def _message(text: str) -> Record:
    """In a message, braces mark placeholders and `[text](target)` is a link."""
    return {"text": printable(text).replace("{", "{{").replace("}", "}}").replace("](", "] (")}

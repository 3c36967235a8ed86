"""A run or a check as SARIF 2.1.0, with the causes that are open.

GitHub ignores `kind`, `baselineState` and `suppressions`, and closes an alert only when its result is left out.
It knows a result again by its rule, its path and `primaryLocationLineHash`, so those stay from night to night.
GitLab keeps one result for each rule, file and line, so causes that share those are told in one. It drops a result
whose message is long.
"""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import polars as pl

import auditor
from auditor.core.evidence import Evidence
from auditor.core.wording import count, few, printable
from auditor.kinds.registry import RULES
from auditor.report.lives import case_title, case_trouble, ledger_notes, life, state_counts
from auditor.report.source_files import SourceRoot
from auditor.report.summary import overview
from auditor.report.terminal.findings import coverage_notes, suppression_notes
from auditor.triage.causes import records, with_parsed_evidence
from auditor.triage.diff import Diff

Record = dict[str, Any]

# GitHub keeps no more results of a run.
MOST_RESULTS = 5000
_MOST_NOTIFICATIONS = 1000
_CAUSES_TOLD = 10
_LONGEST_MESSAGE = 1024
_PROPERTIES = "state", "kind", "kernel", "tensor", "case", "stream", "cases", "name", "traces", "findings"
_LEVELS = {"error": "error", "warning": "warning", "advice": "note"}


def sarif_report(diff: Diff, root: SourceRoot) -> str:
    standing = diff.ranked.filter(pl.col("state").is_in(["new", "open"]))
    cases = standing.group_by("fingerprint").agg(pl.col("cases", "traces", "findings", "occurrences").sum())
    # The oldest fault of a cause names its alert, which a second case thus leaves as it is.
    oldest = standing.sort("first_seen", maintain_order=True).unique("fingerprint", keep="first")
    listed = standing.join(oldest, on="row", how="semi", maintain_order="left").update(cases, on="fingerprint")
    listed = listed.sort(pl.col("severity").cast(pl.Enum([*_LEVELS])), maintain_order=True)
    causes = with_parsed_evidence(diff.with_examples(listed[:MOST_RESULTS]))
    troubled = {state: records(diff.cases(state, _MOST_NOTIFICATIONS)) for state in ("unchecked", "missing")}
    left_out = {"cause": len(listed) - len(causes)}
    left_out["unchecked case"] = diff.totals["unchecked"] - len(troubled["unchecked"])
    left_out["missing case"] = diff.totals["missing"] - len(troubled["missing"])
    lines: dict[tuple[str, str, int], list[Record]] = {}
    for cause in causes:
        lines.setdefault((cause["rule"], *_located(cause["source"] or _stand_in(cause), cause, root)), []).append(cause)
    enabled = (rule for rules in diff.current.manifest["rules"].values() for rule in rules)
    rules = list(dict.fromkeys([*enabled, *(cause["rule"] for cause in causes)]))
    run = {
        "tool": {"driver": {"name": "auditor", "version": auditor.__version__, "rules": list(map(_rule, rules))}},
        "automationDetails": {"id": f"auditor/{diff.current.run}" if diff.current.run else "auditor-check/"},
        "invocations": [
            {"executionSuccessful": True, "toolExecutionNotifications": list(_notes(diff, troubled, left_out))}
        ],
        "results": [_result(own, rules, diff, root) for own in lines.values()],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}) + "\n"


def _rule(name: str) -> Record:
    if (rule := RULES.get(name)) is None:  # of the version that wrote the run
        return {"id": name} | {key: {"text": name} for key in ("shortDescription", "fullDescription", "help")}
    return {
        "id": name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.summary},
        "help": {"text": (rule.text or "").replace("**", ""), "markdown": rule.text or ""},
        "defaultConfiguration": {"level": _LEVELS[rule.severity]},
    }


def _result(causes: list[Record], rules: list[str], diff: Diff, root: SourceRoot) -> Record:
    """Of the causes on one line, the worst first. The oldest names the alert."""
    cause, oldest = causes[0], min(causes, key=lambda own: (own["first_seen"], own["first_fingerprint"]))
    sentences = [cause["message"], *Evidence.of(cause["evidence"]).background(), life(cause)]
    if len(causes) > 1:
        names = few([own["fingerprint"] for own in causes], _CAUSES_TOLD)
        sentences.insert(0, f"{count(len(causes), 'cause')} on this line: {names}. The first:")
    place = _place(*_located(cause["source"] or _stand_in(cause), cause, root))
    result = {
        "ruleId": cause["rule"],
        "ruleIndex": rules.index(cause["rule"]),
        "level": _LEVELS[cause["severity"]],
        "message": _message(" ".join(sentences)),
        "locations": [{"physicalLocation": place} | _logical(cause["function"])],
        "partialFingerprints": {
            "primaryLocationLineHash": f"{oldest['first_fingerprint']}:1",
            f"cause/v{diff.current.manifest['fingerprint_version']}": oldest["fingerprint"],
        },
        "baselineState": "new" if any(own["state"] == "new" for own in causes) else "unchanged",
        "occurrenceCount": max(sum(own["occurrences"] for own in causes), 1),
        "properties": {key: cause[key] for key in _PROPERTIES}
        | {"fingerprints": [own["fingerprint"] for own in causes]},
    }
    told = [(own, party) for own in causes[:_CAUSES_TOLD] for party in Evidence.of(own["evidence"]).involved]
    if parties := [(own, party) for own, party in told if party.deed and party.source]:
        result["relatedLocations"] = [
            {"id": number, "message": _message(party.label)}
            | {"physicalLocation": _place(*_located(str(party.source), own, root))}
            | _logical(party.function)
            for number, (own, party) in enumerate(parties)
        ]
    return result


def _notes(diff: Diff, troubled: dict[str, list[Record]], left_out: dict[str, int]) -> Iterator[Record]:
    def note(level: str, text: str) -> Record:
        return {"level": level, "message": _message(text)}

    for state, words in (("unchecked", "was not fully checked"), ("missing", "is missing")):
        yield from (
            note("warning", f"Case {case_title(case)} {words}. {case_trouble(case)}") for case in troubled[state]
        )
    summary = overview(diff.current, 0)
    texts = (
        state_counts(diff.totals),
        *ledger_notes(diff.current.manifest),
        *suppression_notes(summary),
        *coverage_notes(summary),
    )
    yield from (note("note", text) for text in texts)
    yield from (note("warning", f"Left out: {count(number, noun)}.") for noun, number in left_out.items() if number)


def _stand_in(cause: Record) -> str:
    """A path for a cause without a source line, made only of what its fingerprint is made of."""
    return f"kernels/{cause['kernel'] or cause['kind']}:1"


def _located(source: str, cause: Record, root: SourceRoot) -> tuple[str, int]:
    """The file and the line. The file has its path in the repository if it is found there."""
    match = re.fullmatch(r"(.+):([1-9]\d{0,8})", source, re.DOTALL)
    named, line = (match[1], int(match[2])) if match else (source, 1)
    file = root.find(named, cause["kernel"])
    return file.path if file else named, line


def _place(path: str, line: int) -> Record:
    """Quoted whole, so that a name cannot pass for a scheme or a host."""
    return {"artifactLocation": {"uri": re.sub(r"^/+", "file:///", quote(path))}, "region": {"startLine": line}}


def _logical(function: str | None) -> Record:
    return {"logicalLocations": [{"name": printable(function), "kind": "function"}]} if function else {}


def _message(text: str) -> Record:
    """In a message, braces mark placeholders and `[text](target)` is a link."""
    text = printable(text).replace("{", "{{").replace("}", "}}").replace("](", "] (")
    return {"text": text if len(text) <= _LONGEST_MESSAGE else text[: _LONGEST_MESSAGE - 1].rstrip("{}") + "…"}

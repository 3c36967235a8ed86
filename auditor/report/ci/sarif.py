"""A run as SARIF 2.1.0, with one result for each cause that is open.

GitHub ignores `kind`, `baselineState` and `suppressions`, and closes an alert only when its result is left out.
It knows a result again by its rule, its path and `primaryLocationLineHash`, so those stay from night to night.
"""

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
from auditor.report.lives import case_trouble, ledger_notes, life, state_counts
from auditor.report.summary import overview
from auditor.report.terminal.findings import coverage_notes, suppression_notes
from auditor.triage.causes import records, with_parsed_evidence
from auditor.triage.diff import Diff

Record = dict[str, Any]

# GitHub keeps no more results of a run.
MOST_RESULTS = 5000
_MOST_NOTIFICATIONS = 1000
_LEVELS = {"error": "error", "warning": "warning", "advice": "note"}


def sarif_report(diff: Diff) -> str:
    standing = diff.ranked.filter(pl.col("state").is_in(["new", "open"]))
    cases = standing.group_by("fingerprint").agg(pl.col("cases", "traces", "findings", "occurrences").sum())
    # The oldest fault of a cause names its alert, which a second case thus leaves as it is.
    oldest = standing.sort("first_seen", maintain_order=True).unique("fingerprint", keep="first")
    listed = standing.join(oldest, on="row", how="semi", maintain_order="left").update(cases, on="fingerprint")
    listed = listed.sort(pl.col("severity").cast(pl.Enum([*_LEVELS])), maintain_order=True)
    causes = with_parsed_evidence(diff.with_examples(listed[:MOST_RESULTS]))
    troubled = {state: records(diff.cases(state, _MOST_NOTIFICATIONS)) for state in ("unchecked", "missing")}
    left_out = {"cause": len(listed) - len(causes)}
    left_out |= {f"{state} case": diff.totals[state] - len(own) for state, own in troubled.items()}
    enabled = (rule for rules in diff.current.manifest["rules"].values() for rule in rules)
    rules = list(dict.fromkeys([*enabled, *(cause["rule"] for cause in causes)]))
    run = {
        "tool": {"driver": {"name": "auditor", "version": auditor.__version__, "rules": list(map(_rule, rules))}},
        "automationDetails": {"id": f"auditor/{diff.current.run}"},
        "invocations": [
            {"executionSuccessful": True, "toolExecutionNotifications": list(_notes(diff, troubled, left_out))}
        ],
        "results": [_result(cause, rules, diff) for cause in causes],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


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


def _result(cause: Record, rules: list[str], diff: Diff) -> Record:
    evidence = Evidence.of(cause["evidence"])
    sentences = [cause["message"], *evidence.background(), life(cause)]
    result = {
        "ruleId": cause["rule"],
        "ruleIndex": rules.index(cause["rule"]),
        "level": _LEVELS[cause["severity"]],
        "message": _message(" ".join(sentences)),
        "locations": [{"physicalLocation": _place(cause["source"] or _stand_in(cause))} | _logical(cause["function"])],
        "partialFingerprints": {
            "primaryLocationLineHash": f"{cause['first_fingerprint']}:1",
            f"cause/v{diff.current.manifest['fingerprint_version']}": cause["fingerprint"],
        },
        "baselineState": "new" if cause["state"] == "new" else "unchanged",
        "occurrenceCount": max(cause["occurrences"], 1),
        "properties": {
            key: cause[key]
            for key in ("state", "kind", "kernel", "tensor", "case", "cases", "name", "traces", "findings")
        },
    }
    if parties := [party for party in evidence.involved if party.deed and party.source]:
        result["relatedLocations"] = [
            {"id": number, "message": _message(party.label), "physicalLocation": _place(str(party.source))}
            | _logical(party.function)
            for number, party in enumerate(parties)
        ]
    return result


def _notes(diff: Diff, troubled: dict[str, list[Record]], left_out: dict[str, int]) -> Iterator[Record]:
    def note(level: str, text: str) -> Record:
        return {"level": level, "message": _message(text)}

    for state, words in (("unchecked", "was not fully checked"), ("missing", "is missing")):
        yield from (note("warning", f"Case {case['case']} {words}. {case_trouble(case)}") for case in troubled[state])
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


def _place(source: str) -> Record:
    """Quoted whole, so that a name cannot pass for a scheme or a host."""
    match = re.fullmatch(r"(.+):([1-9]\d{0,8})", source, re.DOTALL)
    uri = re.sub(r"^/+", "file:///", quote(match[1] if match else source))
    return {"artifactLocation": {"uri": uri}} | {"region": {"startLine": int(match[2]) if match else 1}}


def _logical(function: str | None) -> Record:
    return {"logicalLocations": [{"name": printable(function), "kind": "function"}]} if function else {}


def _message(text: str) -> Record:
    """In a message, braces mark placeholders and `[text](target)` is a link."""
    return {"text": printable(text).replace("{", "{{").replace("}", "}}").replace("](", "] (")}

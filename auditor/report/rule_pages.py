"""The rules' own documentation, as `auditor rules` prints it and as `docs/rules.md` holds it."""

from typing import Any

from auditor.core.rule import Rule
from auditor.kinds.registry import KINDS


def rule_records() -> list[dict[str, Any]]:
    return [
        {"rule": rule.name, "kind": kind.name, "severity": rule.severity, "summary": rule.summary, "text": rule.text}
        for kind in KINDS.values()
        for rule in kind.rules
    ]


def rule_section(rule: Rule) -> str:
    return f"### `{rule.name}`\n\nSeverity: {rule.severity}. {rule.text}"


def rules_page() -> str:
    lines = ["# Rules", "", "This page is written by `make docs` from the rules' source files; edit those.", ""]
    for kind in (kind for kind in KINDS.values() if kind.rules):
        lines += [f"## Rules on `{kind.name}` traces", "", "| Rule | Severity | Fires when |", "|---|---|---|"]
        lines += [f"| [`{rule.name}`](#{rule.name}) | {rule.severity} | {rule.summary} |" for rule in kind.rules]
        lines += ["", *map(rule_section, kind.rules)]
    return "\n".join(lines)

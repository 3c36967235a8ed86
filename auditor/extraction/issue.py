"""The Markdown text in an extract. It tells the extract's own finding, so it has no name that the extract lacks."""

import re
import textwrap

from rich.text import Text

import auditor
from auditor.core.findings import Finding
from auditor.core.wording import printable
from auditor.extraction.choice import Choice
from auditor.kinds.registry import RULES
from auditor.report.terminal.figures import figure_lines

ISSUE = "ISSUE.md"


def issue_text(choice: Choice, finding: Finding, fingerprint: str, release: str, is_anonymised: bool) -> str:
    evidence, rule = finding.evidence, RULES[finding.rule]
    told = [evidence.problem, *(f"{label}: {text}." for label, text in evidence.notes if label != "Remedy")]
    deeds = [*(party.deed for party in evidence.involved if party.deed), *evidence.background()]
    drawn = (Text.from_ansi(line).plain for line in figure_lines(evidence.figure))
    shown = [*_wrapped(deeds), *drawn]
    parts = [
        f"# {finding.rule}: {rule.summary.removesuffix('.')}",
        f"- Release: {release}\n- Found by: auditor {auditor.__version__}, as {_article(finding.severity)}",
        "## What is wrong",
        _fenced(_wrapped(told)),
        *(["## Evidence", _fenced(shown)] if shown else []),
        "## To see it",
        " ".join([f"The attached archive holds {choice.cut.holds}.", *caveats(choice), *_names(is_anonymised)]),
        f"```sh\nauditor check ARCHIVE --select {finding.rule}\nauditor explain ARCHIVE {fingerprint}\n```",
    ]
    return "\n\n".join(parts) + "\n"


def caveats(choice: Choice) -> list[str]:
    """What had to give way, so that the archive stays small."""
    rules = ", ".join(choice.side_effects)
    return [
        *[f"What it leaves out also sets off {rules}, in places where the whole dump does not."] * bool(rules),
        *["Some of it cannot be checked without the rest."] * choice.has_new_gaps,
    ]


def _names(is_anonymised: bool) -> list[str]:
    return ["The names of kernels, tensors and files are replaced."] * is_anonymised


def _article(severity: str) -> str:
    return {"error": "an error", "warning": "a warning"}.get(severity, severity)


def _wrapped(sentences: list[str]) -> list[str]:
    return [textwrap.fill(printable(one), 110, subsequent_indent="  ", break_on_hyphens=False) for one in sentences]


def _fenced(lines: list[str]) -> str:
    """In a fence that no name from the dump can close."""
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"

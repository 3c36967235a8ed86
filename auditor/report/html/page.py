"""A run as one HTML file that needs no network."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from auditor.core.evidence import Evidence
from auditor.core.wording import count, printable
from auditor.report.html.pictures import pictures_of
from auditor.report.html.trend import trend_chart
from auditor.report.summary import overview
from auditor.report.terminal import findings
from auditor.report.terminal.diffs import STATE_MEANINGS
from auditor.triage.causes import with_parsed_evidence
from auditor.triage.diff import Diff
from auditor.triage.results import Results

MOST_CAUSES = 200
MOST_BYTES = 4_500_000
TREND_RUNS = 60
_LONGEST_TEXT = 2000


def check_page(results: Results) -> str:
    """The page of a check, which has no store and so no past."""
    return html_report(Diff(None, results), [])


def html_report(diff: Diff, history: Sequence[Results]) -> str:
    """`history` has the runs of the trend. The lists are halved until the page fits, and it says what they lack."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("auditor.report.html"),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": count, "grouped": "{:,}".format, "state_name": findings.state_name}
    script, style = (
        resources.files("auditor.report.html").joinpath("templates", name).read_text("utf-8")
        for name in ("report.js", "report.css")
    )
    summary = overview(diff.current, MOST_CAUSES)
    causes = list(map(_told, with_parsed_evidence(diff.with_examples(diff.ranked[:MOST_CAUSES]))))
    context = {
        "summary": summary,
        "manifest": diff.current.manifest,
        "diff": diff.totals,
        "cause_count": len(diff.ranked),
        "meanings": STATE_MEANINGS,
        "coverage": list(findings.coverage_notes(summary)),
        "trend": trend_chart(history) if history else None,
        "trend_runs": len(history),
        "style": Markup(style),
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    suppressions, most = list(findings.suppression_notes(summary)), MOST_CAUSES
    while True:
        lists = {"causes": causes[:most], "unchecked": summary["unchecked_traces"][:most]}
        page = environment.get_template("report.html").render(context | lists, suppressions=suppressions, most=most)
        if len(page.encode()) <= MOST_BYTES or not most:
            return page
        most //= 2


def _told(cause: dict[str, Any]) -> dict[str, Any]:
    evidence = Evidence.of(cause["evidence"])
    return cause | {"sentences": evidence.sentences(), "is_near": evidence.is_near, "pictures": pictures_of(evidence)}


def _as_text(value: object) -> object:
    """Every value passes through here before it is escaped."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return printable(value[:_LONGEST_TEXT]) + "…" * (len(value) > _LONGEST_TEXT)

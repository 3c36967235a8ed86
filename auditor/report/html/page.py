"""A run or a check as one HTML file that needs no network."""

import base64
import hashlib
import re
import shlex
from importlib import resources
from typing import Any

import jinja2
import polars as pl
from markupsafe import Markup

from auditor.core.wording import count, printable
from auditor.report.html.causes import told_causes
from auditor.report.html.gaps import gaps
from auditor.report.html.streams import MOST_STREAMS, streams_of
from auditor.report.html.trend import NIGHTS, trend_of
from auditor.report.lives import HOW_TO_CLOSE, HOW_TO_RETIRE, case_title, case_trouble
from auditor.report.source_files import SourceRoot
from auditor.report.summary import causes_by_state, overview
from auditor.report.terminal import findings
from auditor.triage.causes import records
from auditor.triage.diff import Diff
from auditor.triage.results import Results
from auditor.triage.verdicts import GATES

MOST_CAUSES, MOST_DRAWN, MOST_NAMES, MOST_TRACES = 1500, 200, 10_000, 1000
MOST_BYTES = 4_900_000
_LONGEST_TEXT = 2000


def check_page(results: Results, root: SourceRoot | None = None) -> str:
    """The page of a check, which has no store."""
    sources = results.manifest["sources"]
    return html_report(Diff(results), sources[0] if len(sources) == 1 else "SOURCE", root)


def html_report(story: Diff, where: str, root: SourceRoot | None = None) -> str:
    """`where` goes into the page's commands. The lists are halved until the page fits, and it says what they lack."""
    template, root = _environment().get_template("report.html"), root or SourceRoot()
    ranked = pl.concat(causes_by_state(story).values())
    context = _frame(story, ranked, shlex.quote(where))
    limits = MOST_CAUSES, MOST_DRAWN, MOST_NAMES, MOST_TRACES
    while True:
        causes, drawn, names, traces = limits
        unchecked, inapplicable = gaps(story, context["by_ledger"], traces)
        told = told_causes(story, ranked, root, context["has_past"], causes, drawn, names)
        page = template.render(
            context,
            causes=told,
            listed_streams={fault["stream"] for cause in told for fault in cause["faults"]},
            unchecked=unchecked,
            inapplicable=inapplicable,
            most=traces,
        )
        if len(page.encode()) <= MOST_BYTES or not any(limits):
            return page
        limits = causes // 2, drawn // 2, names // 2, traces // 2


def _frame(story: Diff, ranked: pl.DataFrame, where: str) -> dict[str, Any]:
    """All but the long lists."""
    script, style = (
        resources.files("auditor.report.html").joinpath("templates", name).read_text("utf-8")
        for name in ("report.js", "report.css")
    )
    summary, totals = overview(story.current, 0), story.totals
    is_stored = story.current.run is not None
    has_past = is_stored or bool(totals["counts"]["open"] or totals["counts"]["fixed"])
    by_ledger = is_stored or story.current.manifest["settings"]["fail_on"] in GATES
    is_whole = not (totals["unchecked"] if by_ledger else summary["unchecked"]) and not totals["missing"]
    notes = {
        "The violations are in older dumps, and their faults are fixed.": summary["verdicts"]["violations"]
        and not totals["open_errors"],
        "The gaps are in older dumps, and later ones make up for them.": summary["unchecked"] and is_whole,
    }
    streams = streams_of(story, ranked) if has_past else []
    missing = records(story.cases("missing", MOST_TRACES))
    return {
        "headline": _headline(ranked, has_past, is_whole),
        "notes": summary["notes"] + [note for note, holds in notes.items() if holds],
        "by_ledger": by_ledger,
        "unchecked_count": totals["unchecked"] if by_ledger else summary["unchecked"],
        "streams": streams[:MOST_STREAMS],
        "stream_count": len(streams),
        "summary": summary,
        "manifest": story.current.manifest,
        "where": where,
        "commands": {
            "causes": f"auditor {'diff' if is_stored else 'check'} {where} --top 0",
            "unchecked": f"auditor {'summary' if is_stored else 'check'} {where} --top 0",
        },
        "has_past": has_past,
        "counts": {state: len(ranked.filter(state=state)) for state in story.meanings},
        "meanings": story.meanings,
        "cause_count": len(ranked),
        "missing": [case | {"title": case_title(case), "trouble": case_trouble(case)} for case in missing],
        "missing_count": totals["missing"],
        "how_to_close": HOW_TO_CLOSE,
        "how_to_retire": HOW_TO_RETIRE,
        "trend": trend_of(story.open_per_night(NIGHTS)) if has_past else None,
        "coverage": list(findings.coverage_notes(summary)),
        "suppressions": list(findings.suppression_notes(summary)),
        "style": Markup(style),
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }


def _headline(causes: pl.DataFrame, has_past: bool, is_whole: bool) -> str:
    live = causes.filter(pl.col("state").is_in(["new", "open"]))
    standing, warnings = (live.filter(severity=severity)["fingerprint"].n_unique() for severity in ("error", "warning"))
    new = len(live.filter(state="new", severity="error"))
    if not standing:
        buts = [count(warnings, "warning")] * bool(warnings)
        buts += ["not all was checked"] * (not is_whole)
        return f"No {'open ' * has_past}errors" + f", but {' and '.join(buts)}" * bool(buts)
    if not has_past:
        return count(standing, "error")
    if new == standing:
        return count(new, "new error")
    return f"{count(standing, 'open error')}, {f'{new:,}' if new else 'none'} of them new"


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("auditor.report.html"),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": count,
        "grouped": "{:,}".format,
        "sentence": _sentence,
        "with_code": _with_code,
    }
    return environment


def _as_text(value: object) -> object:
    """Every value passes through here before it is escaped."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return printable(value[:_LONGEST_TEXT]) + "…" * (len(value) > _LONGEST_TEXT)


def _sentence(clause: str) -> str:
    """A name from the code, as in `set_x`, keeps its case."""
    return re.sub(r"^[a-z](?=[a-z]*[ ,])", lambda letter: letter[0].upper(), clause) + "."


def _with_code(text: str) -> Markup:
    """Messages put code between backticks."""
    parts = enumerate(re.split(r"`([^`]+)`", str(_as_text(text))))
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in parts)

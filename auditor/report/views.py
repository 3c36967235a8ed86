"""What each command prints. A view imports what it needs when it is called, so that `--help` is instant."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from auditor.core.wording import count, few, printable, table_lines

if TYPE_CHECKING:
    import polars as pl

    from auditor.capture.audited import AuditedCommand
    from auditor.store.retention import Pruned
    from auditor.triage.diff import Diff
    from auditor.triage.results import Results


@dataclasses.dataclass(frozen=True)
class View:
    """A command asks for either the JSON `document` or the `lines` of text."""

    document: Callable[[], object]
    lines: Callable[[], Iterable[str]]
    exit_code: int = 0


def check(
    results: "Results",
    top: int,
    source_root: Path | None,
    *,
    report: Path | None = None,
    html: Path | None = None,
) -> View:
    """Also writes the failing findings to `report` and the page to `html`, if they are given."""
    from auditor.report.ci import upstream_csv
    from auditor.report.source_files import SourceRoot
    from auditor.report.summary import summarise
    from auditor.report.terminal.findings import check_lines
    from auditor.triage.causes import with_parsed_evidence

    issues = upstream_csv.issues(results)
    if report:
        upstream_csv.write_report(issues, report)
    if html:
        from auditor.report.formats import write_report
        from auditor.report.html.page import check_page

        write_report(check_page(results, SourceRoot(source_root)), str(html))

    def document() -> dict[str, Any]:
        return {
            "exit_code": results.exit_code,
            "totals": results.manifest["totals"],
            "traces": results.traces.to_dicts(),
            "violations": with_parsed_evidence(results.violations),
            "suppressions": results.manifest["suppressions"],
        } | ({"against": results.manifest["against"]} if "against" in results.manifest else {})

    def lines() -> Iterable[str]:
        return check_lines(summarise(results, top or None), len(issues), SourceRoot(source_root))

    return View(document, lines, results.exit_code)


def write_for_ci(
    outcome: "Results | AuditedCommand", source_root: Path | None, markdown: Path | None, sarif: Path | None
) -> None:
    """A command that dumped nothing has only its Markdown."""
    if not (markdown or sarif):
        return
    from auditor.report.ci.markdown import failure_report, markdown_report
    from auditor.report.ci.sarif import sarif_report
    from auditor.report.formats import write_report
    from auditor.report.source_files import SourceRoot
    from auditor.triage.diff import Diff
    from auditor.triage.results import Results

    results, failure = (outcome, None) if isinstance(outcome, Results) else (outcome.results, outcome.failure)
    if markdown:
        text = markdown_report(Diff(results), outcome.exit_code) if results else failure_report(failure or "no dump")
        write_report(text, str(markdown))
    if sarif and results:
        write_report(sarif_report(Diff(results), SourceRoot(source_root)), str(sarif))


def latest_note(dumps: Sequence[Path]) -> str:
    return f"Checking {printable(few(dumps, 3))}"


def command(ran: "AuditedCommand", store: str | None, top: int, source_root: Path | None) -> View:
    from auditor.report.terminal.commands import command_document, command_lines

    audit = View(dict, list)
    if ran.results and store:
        audit = run(ran.results, store, top, source_root)
    elif ran.results:
        audit = check(ran.results, top, source_root)
    return View(
        lambda: command_document(ran, audit.document()),
        lambda: [*audit.lines(), *command_lines(ran, top or None)],
        ran.exit_code,
    )


def run(results: "Results", store: str, top: int, source_root: Path | None) -> View:
    """Under a gate it tells the states of faults, and otherwise the run's own findings."""
    from auditor.io.addresses import redact
    from auditor.report.source_files import SourceRoot
    from auditor.report.summary import diff_document, summarise
    from auditor.report.terminal.findings import finding_lines, run_lines
    from auditor.report.terminal.gate import gate_lines
    from auditor.triage.diff import Diff
    from auditor.triage.verdicts import GATES

    summary, root = summarise(results, top or None), SourceRoot(source_root)
    if "ledger" in results.manifest and results.manifest["settings"]["fail_on"] in GATES:
        summary["diff"] = diff_document(Diff(results), top or None)
        body = gate_lines(summary["diff"], root)
    else:
        body = finding_lines(summary, root)
    return View(lambda: summary, lambda: [*body, *run_lines(summary, redact(store))], results.exit_code)


def diff(compared: "Diff", top: int | None, source_root: Path | None) -> View:
    from auditor.report.source_files import SourceRoot
    from auditor.report.summary import diff_document
    from auditor.report.terminal.gate import diff_lines

    return View(
        lambda: diff_document(compared, top or None),
        lambda: diff_lines(diff_document(compared, 20 if top is None else top or None), SourceRoot(source_root)),
        compared.exit_code,
    )


def history(faults: "pl.DataFrame", top: int | None, in_full: bool) -> View:
    from auditor.report.terminal.histories import history_lines
    from auditor.triage.causes import records

    return View(
        lambda: records(faults[: top or None]),
        lambda: history_lines(faults, 20 if top is None else top or None, in_full),
    )


def explanation(answer: dict[str, Any], as_dot: bool, source_root: Path | None) -> View:
    from auditor.report.dot import dot_lines
    from auditor.report.source_files import SourceRoot
    from auditor.report.terminal.explanations import explanation_lines

    def lines() -> Iterable[str]:
        return dot_lines(answer) if as_dot else explanation_lines(answer, SourceRoot(source_root))

    return View(lambda: answer, lines, answer.get("exit_code", 0))


def rows(frame: "pl.DataFrame", total: int, as_csv: bool) -> View:
    from auditor.report.terminal.rows import csv_lines, records, row_lines

    return View(lambda: records(frame), lambda: csv_lines(frame) if as_csv else row_lines(frame, total))


def pruning(pruned: "Pruned", dry_run: bool) -> View:
    lines = [f"{'Would drop' if dry_run else 'Dropped'} {run}" for run in pruned.dropped]
    lines += [f"Kept {run}, which a running scan or the next one may still read" for run in pruned.in_use]
    lines.append(f"That leaves {count(len(pruned.kept) + len(pruned.in_use), 'run')}.")
    return View(lambda: dataclasses.asdict(pruned) | {"dry_run": dry_run}, lambda: lines)


def plans(planned: Sequence[Any], lines: Iterable[str]) -> View:
    import msgspec

    from auditor.triage.verdicts import exit_code

    code = exit_code(has_failed=any(plan.cycle for plan in planned), is_unchecked=any(plan.gaps for plan in planned))
    return View(lambda: {"exit_code": code, "plans": msgspec.to_builtins(planned)}, lambda: lines, code)


def rules(name: str | None) -> View:
    """One rule in full, or else a line on each."""
    from auditor.report.rule_pages import rule_records
    from auditor.settings import require_rule

    if name:
        require_rule(name)
    records = [record for record in rule_records() if name in (None, record["rule"])]

    def lines() -> Iterable[str]:
        if name:
            [rule] = records
            return [f"{name} ({rule['severity']}, {rule['kind']} traces)", "", rule["text"].replace("**", "").strip()]
        return table_lines([[rule[key] for key in ("rule", "kind", "severity", "summary")] for rule in records])

    return View(lambda: records, lines)

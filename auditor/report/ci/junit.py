"""A run as JUnit XML: a suite for each kind, and a test case for each trace."""

from typing import Any
from xml.etree import ElementTree

import polars as pl

from auditor.core.wording import count, more_lines, printable
from auditor.report.summary import overview
from auditor.triage.causes import failing
from auditor.triage.results import Results

_TRACE = ("trace", "kind")
_CAUSES_PER_TRACE = 5
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def junit_report(results: Results) -> str:
    """A trace with failing findings is a `failure`, and one that was not fully checked otherwise an `error`."""
    causes = _failing_causes(results)
    root = _element(None, "testsuites", name=f"auditor {results.run}")
    suites: dict[str, ElementTree.Element] = {}

    def add_case(kind: str, name: str, **attributes: object) -> ElementTree.Element:
        if kind not in suites:
            suites[kind] = _element(root, "testsuite", name=kind)
        return _element(suites[kind], "testcase", name=name, **attributes)

    for trace in results.traces.iter_rows(named=True):
        kind = trace["kind"] or "unrecognised"
        group = f"{kind}.{trace['kernel'] or 'unknown'}"
        case = add_case(kind, trace["name"], classname=group, time=f"{trace['seconds'] or 0:.3f}")
        if own := causes.get((trace["trace"], trace["kind"])):
            lines = own["lines"] + more_lines(own["len"] - len(own["lines"]), "cause", hint="")
            lines += [f"Not fully checked: {trace['reason']}"] if trace["reason"] else []
            message = f"{count(own['len'], 'cause')}: {', '.join(own['rules'])}"
            _element(case, "failure", message=message, type=own["rules"][0]).text = "\n".join(map(printable, lines))
        elif trace["reason"]:
            _element(case, "error", message=trace["reason"], type=trace["verdict"])
    kinds = {rule: kind for kind, rules in results.manifest["rules"].items() for rule in rules}
    for rule, traces in overview(results, 0)["not_applicable"].items():
        case = add_case(kinds[rule], rule, classname=f"{kinds[rule]}.rules")
        _element(case, "skipped", message=f"no input for this rule in {count(traces, 'trace')}")
    for element in (root, *suites.values()):
        for attribute, tag in ({"tests": "testcase"} | _COUNTED).items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _failing_causes(results: Results) -> dict[tuple[str, str], dict[str, Any]]:
    findings = failing(results)
    causes = findings.group_by(*_TRACE, "fingerprint").agg(pl.col("row").min(), pl.col("rule").first()).sort("row")
    traces = causes.group_by(_TRACE).agg(
        pl.len(), rules=pl.col("rule").unique(maintain_order=True), rows=pl.col("row").head(_CAUSES_PER_TRACE)
    )
    found = traces.collect()
    shown = findings.filter(pl.col("row").is_in(found["rows"].explode().implode()))
    line = pl.format("{} {} [{}]: {}", "severity", "rule", "fingerprint", "message")
    lines = shown.select(*_TRACE, lines=line).collect().group_by(_TRACE).agg("lines")
    found = found.join(lines, on=_TRACE)
    return found.rows_by_key(_TRACE, named=True, unique=True)


def _element(parent: ElementTree.Element | None, tag: str, **attributes: object) -> ElementTree.Element:
    plain = {name: printable(value) for name, value in attributes.items()}
    return ElementTree.Element(tag, plain) if parent is None else ElementTree.SubElement(parent, tag, plain)

"""A run as JUnit XML that fails where the scan did: a suite for each kind, and a test for each case or trace."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

import polars as pl

from auditor.core.wording import count, more_lines, printable
from auditor.report.lives import case_title, case_trouble, life
from auditor.report.summary import overview
from auditor.triage.causes import failing, records
from auditor.triage.diff import Diff
from auditor.triage.results import Results
from auditor.triage.verdicts import GATES, fails_gate

_TRACE = ("trace", "kind")
_CAUSES_PER_TEST = 5
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}
_LINE = pl.format("{} {} [{}]: {}", "severity", "rule", "fingerprint", "message")


@dataclass
class _Test:
    """One with `rules` is a failure, and else one with a `gap` an error of that `gap_type`."""

    kind: str | None
    name: str
    group: str | None
    seconds: float | None = None
    rules: list[str] = field(default_factory=list)
    causes: int = 0
    lines: list[str] = field(default_factory=list)
    gap: str | None = None
    gap_type: str | None = None


def junit_report(diff: Diff) -> str:
    results = diff.current
    gate = results.manifest["settings"]["fail_on"]
    root = _element(None, "testsuites", name=f"auditor {results.run}")
    suites: dict[str, ElementTree.Element] = {}

    def add(test: _Test) -> ElementTree.Element:
        kind = test.kind or "unrecognised"
        if kind not in suites:
            suites[kind] = _element(root, "testsuite", name=kind)
        group = f"{kind}.{test.group or 'unknown'}"
        return _element(suites[kind], "testcase", name=test.name, classname=group, time=f"{test.seconds or 0:.3f}")

    for test in _cases(diff, gate) if gate in GATES else _traces(results):
        _add_outcome(add(test), test)
    kinds = {rule: kind for kind, rules in results.manifest["rules"].items() for rule in rules}
    for rule, traces in overview(results, 0)["not_applicable"].items():
        _element(
            add(_Test(kinds[rule], rule, "rules")),
            "skipped",
            message=f"no input for this rule in {count(traces, 'trace')}",
        )
    for element in (root, *suites.values()):
        for attribute, tag in ({"tests": "testcase"} | _COUNTED).items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _add_outcome(element: ElementTree.Element, test: _Test) -> None:
    if test.rules:
        lines = test.lines + more_lines(test.causes - len(test.lines), "cause", hint="")
        lines += [f"Not fully checked: {test.gap}"] if test.gap else []
        message = f"{count(test.causes, 'cause')}: {', '.join(test.rules)}"
        _element(element, "failure", message=message, type=test.rules[0]).text = "\n".join(map(printable, lines))
    elif test.gap:
        _element(element, "error", message=test.gap, type=test.gap_type)


def _cases(diff: Diff, gate: str) -> Iterator[_Test]:
    """Every case that the ledger knows, so that a test keeps its name from night to night and none drops out."""
    dumps = pl.concat(diff.current.scan(table).select("case", "stream", "kind") for table in ("dumps", "earlier_dumps"))
    kinds = (
        dumps.group_by("case", "stream").agg(pl.col("kind").max()).sort("case", "stream").collect(engine="streaming")
    )
    # A source names a test only where two have the same case.
    is_shared = dict(kinds.group_by("case").agg(pl.len() > 1).iter_rows())

    def name_of(row: Mapping[str, Any]) -> str:
        return f"{row['case']} ({row['stream']})" if is_shared.get(row["case"]) and row["stream"] else case_title(row)

    tests = {name_of(row): _Test(row["kind"], name_of(row), "cases") for row in kinds.iter_rows(named=True)}
    for state in ("unchecked", "missing"):
        for case in records(diff.cases(state)):
            test = tests.setdefault(name_of(case), _Test(None, name_of(case), "cases"))
            test.gap, test.gap_type = case_trouble(case), state
    for fault in records(diff.one_by_one(fails_gate(gate)).with_columns(line=_LINE)):
        test = tests[name_of(fault)]
        test.rules, test.causes = list(dict.fromkeys([*test.rules, fault["rule"]])), test.causes + 1
        if test.causes <= _CAUSES_PER_TEST:
            test.lines.append(f"{fault['state']} {fault['line']} {life(fault)}")
    return iter(tests.values())


def _traces(results: Results) -> Iterator[_Test]:
    findings = failing(results)
    causes = findings.group_by(*_TRACE, "fingerprint").agg(pl.col("row").min(), pl.col("rule").first()).sort("row")
    found = causes.group_by(_TRACE).agg(
        causes=pl.len(), rules=pl.col("rule").unique(maintain_order=True), rows=pl.col("row").head(_CAUSES_PER_TEST)
    ).collect()  # fmt: skip
    shown = findings.filter(pl.col("row").is_in(found["rows"].explode().implode()))
    lines = shown.select(*_TRACE, lines=_LINE).collect().group_by(_TRACE).agg("lines")
    failures = found.drop("rows").join(lines, on=_TRACE).rows_by_key(_TRACE, named=True, unique=True)
    gaps = (
        results.unchecked.select(*_TRACE, gap="reason", gap_type="verdict")
        .collect()
        .rows_by_key(_TRACE, named=True, unique=True)
    )
    for trace, kind, name, kernel, seconds in results.traces["trace", "kind", "name", "kernel", "seconds"].iter_rows():
        yield _Test(kind, name, kernel, seconds, **failures.get((trace, kind), {}), **gaps.get((trace, kind), {}))


def _element(parent: ElementTree.Element | None, tag: str, **attributes: object) -> ElementTree.Element:
    plain = {name: printable(value) for name, value in attributes.items()}
    return ElementTree.Element(tag, plain) if parent is None else ElementTree.SubElement(parent, tag, plain)

import json
import os
from pathlib import Path

import jsonschema
import pytest
from junitparser import Error, Failure, JUnitXml

import auditor
from auditor.report.ci import sarif
from tests.support import REPOSITORY, require
from tests.triage.helpers import cli


@pytest.fixture(scope="module")
def schema():
    path = Path(os.environ.get("AUDITOR_SARIF_SCHEMA", REPOSITORY / ".tools" / "sarif-schema.json"))
    require(path.is_file(), f"no SARIF schema at {path}; `make test` fetches it with npm")
    return json.loads(path.read_text())


def notes_of(run):
    return "\n".join(note["message"]["text"] for note in run["invocations"][0]["toolExecutionNotifications"])


def test_sarif(mixed_store, schema):
    document = json.loads(auditor.render_report(mixed_store, "sarif"))
    jsonschema.validate(document, schema)
    [run] = document["runs"]
    results = {result["properties"]["kernel"]: result for result in run["results"]}
    assert all(run["tool"]["driver"]["rules"][one["ruleIndex"]]["id"] == one["ruleId"] for one in results.values())
    assert [results[name]["baselineState"] for name in ("war_reuse", "missing")] == ["new", "unchanged"]
    assert results.keys().isdisjoint({"fixed", "accepted"})
    assert "killed_before_flush was not fully checked" in notes_of(run)

    [new] = [result for name, result in results.items() if name and name.startswith("=")]
    assert [place["physicalLocation"]["region"]["startLine"] for place in new["relatedLocations"]] == [11, 12]
    assert "\\x1b[2J'&{{{{7*7}}}}[a] (b)" in new["message"]["text"]


def test_sarif_says_what_it_left_out(mixed_store, monkeypatch):
    monkeypatch.setattr(sarif, "MOST_RESULTS", 2)
    [run] = json.loads(auditor.render_report(mixed_store, "sarif"))["runs"]
    assert len(run["results"]) == 2
    assert f"Left out: {len(auditor.diff(mixed_store).causes) - 4} causes." in notes_of(run)


def test_junit(mixed_store, tmp_path):
    assert cli("report", mixed_store, "--out", tmp_path / "new" / "junit.xml").exit_code == 0
    parsed, traces = JUnitXml.fromfile(tmp_path / "new" / "junit.xml"), auditor.open_store(mixed_store).run().traces
    cases = {case.name: case for suite in parsed for case in suite}
    assert {suite.name for suite in parsed} == {"runtime", "graph", "superkernel"}
    assert (parsed.tests - parsed.skipped, parsed.failures) == (len(traces), len(traces.filter(verdict="violations")))
    assert cases["accepted"].is_passed
    assert [type(result) for result in cases["killed_before_flush"].result] == [Error]
    [failure] = cases['=<b>"odd\\x1b'].result
    assert (type(failure), failure.type) == (Failure, "read-write-race")
    assert "<img src=x onerror=alert(1)></script>\\x1b[2J" in failure.text

import json
import os
import re
from pathlib import Path

import jsonschema
import pytest
from junitparser import Error, Failure, JUnitXml

import auditor
from auditor import AuditorError
from auditor.report.ci import sarif
from tests.support import REPOSITORY, require
from tests.triage.helpers import cli, damage, kernel, output, output_of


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
    kernels = dict(auditor.history(mixed_store)["fingerprint", "kernel"].rows())
    results = {kernels[one]: result for result in run["results"] for one in result["properties"]["fingerprints"]}
    assert all(run["tool"]["driver"]["rules"][one["ruleIndex"]]["id"] == one["ruleId"] for one in results.values())
    assert [results[name]["baselineState"] for name in ("war_reuse", "missing")] == ["unchanged", "new"]
    assert results["missing"]["message"]["text"].startswith("2 causes on this line: ")
    assert max(len(result["message"]["text"]) for result in run["results"]) <= 1024
    assert results.keys().isdisjoint({"fixed", "accepted"})
    assert "killed_before_flush was not fully checked" in notes_of(run)

    [new] = [result for name, result in results.items() if name and name.startswith("=")]
    assert [place["physicalLocation"]["region"]["startLine"] for place in new["relatedLocations"]] == [11, 12] * 2
    assert "\\x1b[2J'&{{{{7*7}}}}[a] (b)" in new["message"]["text"]


def test_sarif_says_what_it_left_out(mixed_store, monkeypatch):
    monkeypatch.setattr(sarif, "MOST_RESULTS", 2)
    [run] = json.loads(auditor.render_report(mixed_store, "sarif"))["runs"]
    assert sum(len(result["properties"]["fingerprints"]) for result in run["results"]) == 2
    assert f"Left out: {len(auditor.diff(mixed_store).causes) - 4} causes." in notes_of(run)


def test_sarif_has_one_result_for_each_rule_and_line_of_the_repository(nights, tmp_path):
    for name in "ab":
        program = nights.dump(1, case=name, name=name) / "program.json"
        program.write_text(program.read_text().replace("kernels/demo.py", f"/builds/{name}/repo/kernels/demo.py"))
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels" / "demo.py").write_text("import pypto\n")
    fingerprints = set(nights.scan().faults["fingerprint"])
    text = auditor.render_report(nights.store, "sarif", source_root=tmp_path)
    [result] = json.loads(text)["runs"][0]["results"]
    assert (set(re.findall(r'"uri": "(.*?)"', text)), len(fingerprints)) == ({"kernels/demo.py"}, 2)
    assert set(re.findall(r"\b[0-9a-f]{16}\b", result["message"]["text"])) == fingerprints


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


@pytest.mark.parametrize("program", [True, False])
def test_an_alert_stays_one_alert_until_it_is_fixed(nights, program):
    alerts = []
    for day in (1, 2, 3, 4):
        nights.dump(day, case=f"job-{day}/a", program=program or day == 4, split=day == 2, racy=day < 4)
        if day == 3:
            nights.dump(day, case="A", program=program)
        nights.scan(suppress=[{"case": "A", "reason": "known"}] * (day == 4))
        [run] = json.loads(auditor.render_report(nights.store, "sarif"))["runs"]
        alerts.append(
            [
                (
                    one["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
                    one["partialFingerprints"]["primaryLocationLineHash"],
                )
                for one in run["results"]
            ]
        )
    assert (len(alerts[0]), alerts) == (1, [alerts[0]] * 3 + [[]])


@pytest.mark.parametrize(("gate", "failed"), [("open", {"arrived", "old"}), ("new", {"arrived"})])
def test_junit_and_markdown_follow_the_gate(nights, gate, failed):
    nights.one_of_each_state()
    damage(nights.add(f"cut/{output_of(2)}", kernel()))
    nights.scan(fail_on=gate, max_age="36h")
    parsed = JUnitXml.fromstring(auditor.render_report(nights.store, "junit").encode())
    outcomes = {case.name: [type(one) for one in case.result] for suite in parsed for case in suite}
    expected = {name: [Failure] * (name in failed) for name in ("arrived", "old", "mended")}
    assert outcomes == expected | {"silent": [Error], "cut": [Error]}
    text = auditor.render_report(nights.store, "markdown")
    assert re.findall(r"\*\*(.+?)\*\*", text) == [
        "Audit failed",
        "New",
        "Open",
        "Fixed",
        "Missing",
        "Not fully checked",
    ]


def test_markdown_stays_short_and_names_stay_text(nights):
    for number in range(8):
        name = f"`@all [a](b) <i>{number}" + "x" * 150
        nights.add(f"{name}/{output(1)}", kernel(f"k{number}"))
    nights.scan(labels={"commit": "y" * 5000})
    text = auditor.render_report(nights.store, "markdown")
    assert (len(text) < 1200, "- and 5 more" in text) == (True, True)
    assert not set("@[<") & set(re.sub("`[^`]*`", "", text))


def test_the_format_follows_the_suffix(mixed_store, tmp_path):
    for name, options, start in (
        ("a.MD", [], "**"),
        ("a.sarif.json", [], "{"),
        ("summary", ["--format", "markdown"], "**"),
    ):
        cli("report", mixed_store, "--out", tmp_path / name, *options)
        assert (tmp_path / name).read_text().startswith(start)
    with pytest.raises(AuditorError, match=r"\.html is for html, but the format is junit"):
        cli("report", mixed_store, "--out", tmp_path / "a.html", "--format", "junit")
    assert not (tmp_path / "a.html").exists()

"""What `docs/architecture.md` promises to someone who adds a rule or a kind."""

import json
import re
import shutil
from unittest import mock

import pytest
from typer.testing import CliRunner

import auditor
from auditor.core.evidence import Evidence
from auditor.core.rule import Gap, by_name
from auditor.jobs.app import app
from auditor.kinds import registry
from auditor.kinds.runtime.rule import RuntimeRule, detection_about
from tests.runtime.builder import IN, OUT, Builder, read, write
from tests.runtime.helpers import check, copy_of, strip_to_cells
from tests.support import EXAMPLES, REPOSITORY, SNAPSHOTS

FORMATS = "html", "junit", "sarif"


def run(*arguments, exits):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == exits, done.output
    return done.stdout


@pytest.fixture
def toys(tmp_path):
    registry.register("tests.toy")
    for name, text in {"good": "a\nb a\n", "bad-try7": "b a\n", "cut": "b a"}.items():
        (tmp_path / "toys" / name).mkdir(parents=True)
        (tmp_path / "toys" / name / "jobs.toy").write_text(text)
    yield tmp_path / "toys"
    del registry.KINDS["toy"], registry.RULES["unknown-job"]


@pytest.fixture
def add_rule(monkeypatch):
    def add(check=None, rule=None, **declared):
        def every_sequence(batch):
            for task, _ in batch.sites([0] * min(1, len(batch.tasks))):
                yield detection_about(task, ("first",), Evidence(problem="It is the first task."))

        rule = rule or RuntimeRule(
            name="trial", severity="warning", text="A trial.", check=check or every_sequence, **declared
        )
        kind = registry.KINDS["runtime"]
        monkeypatch.setattr(kind, "rules", (*kind.rules, rule))
        monkeypatch.setitem(registry.RULES, rule.name, rule)

    return add


def skipped(results):
    return json.loads(results.scan("inputs").collect()["skipped"][0])


def test_a_new_kind_works_in_every_command_and_report(toys, tmp_path):
    store = tmp_path / "store"
    assert "Job b waits for a" in run("check", toys, exits=1)
    assert "A clean toy says nothing" in run("scan", toys, "--out", store, exits=1)
    results = auditor.open_store(store).run()
    assert results.traces["case", "verdict"].rows() == [("bad", "violations"), ("cut", "incomplete"), ("good", "clean")]
    [fingerprint] = results.violations["fingerprint"]
    for command in (("summary", store), ("diff", store)):
        assert fingerprint in run(*command, exits=1)
    assert "Remedy: add it." in run("explain", store, fingerprint, exits=0)
    assert "unknown-job" in run("query", store, "SELECT rule FROM violations", exits=0)
    assert "A job waits for no job." in run("rules", exits=0)
    for format in FORMATS:
        assert "Job b waits for a" in run("report", store, "--format", format, exits=0)
    with pytest.raises(auditor.AuditorError, match="a toy trace has no tasks or tensors to explain"):
        auditor.explain(toys / "good", tasks=[0])


def test_the_runner_gives_a_fault_its_rules_name_and_severity(add_rule):
    add_rule()
    results = check(EXAMPLES / "war_buffer", select=["trial"])
    assert results.violations["rule", "severity", "message"].rows() == [("trial", "warning", "It is the first task.")]
    assert results.traces["verdict"].to_list() == ["clean"]


def test_the_pages_own_rules_work_as_they_stand(add_rule, tmp_path):
    page = (REPOSITORY / "docs" / "architecture.md").read_text()
    for code in re.findall(r"```py\n(.*?)```", page, flags=re.DOTALL):
        exec(code, names := {})
        add_rule(rule=names["RULE"])
    dump = Builder()
    first = dump.task(read(IN), write(OUT, (0, 0), (1, 1)))
    for _ in range(1001):
        dump.task(read(IN), after=[first], root=1)
    results = check(dump.save(tmp_path / "built"), ignore="partly-written-argument")
    assert results.violations["rule"].sort().to_list() == ["tiny-write", "wide-fanout"]
    assert results.traces["verdict"].to_list() == ["clean"]
    older = strip_to_cells(copy_of("producer_consumer", tmp_path / "older"))
    assert check(older, ignore="memory").traces["verdict"].to_list() == ["clean"]


def test_a_rule_that_does_not_apply_says_nothing(add_rule):
    add_rule(inapplicable=lambda dump: "it is not for these")
    results = check(EXAMPLES / "war_buffer", select=["trial"])
    assert results.violations.is_empty()
    assert skipped(results) == {"trial": {"state": "not applicable", "why": "it is not for these"}}


def test_a_new_rule_is_silent_on_the_damaged_samples(add_rule, samples):
    add_rule()
    traces = check(samples / "runtime", select=["dependency-cycle"]).traces
    damaged = traces.filter(verdict="incomplete")["trace"]
    found = [check(trace, select=["trial"]).violations for trace in damaged]
    assert len(damaged) >= 3
    assert all(findings.is_empty() for findings in found)


def test_a_rules_gap_blocks_that_rule_alone(add_rule):
    add_rule(check=lambda batch: [(0, Gap("it cannot tell"))])
    results = check(EXAMPLES / "war_buffer")
    assert skipped(results) == {"trial": {"state": "blocked", "why": "it cannot tell"}}
    assert results.traces["reason"].to_list() == ["it cannot tell"]


@pytest.mark.parametrize(
    ("broken", "sound"),
    [("dead-write", "read-write-race"), ("lost-result", "read-write-race"), ("no-incast", "op-cycle"),
     ("flag-overflow", "dependency-not-enforced")],
)  # fmt: skip
def test_a_bug_in_one_rule_is_a_gap_and_the_other_findings_stand(broken, sound):
    rule = registry.RULES[broken]
    step = "check" if rule.check else "collect"
    before = check(SNAPSHOTS / sound).violations
    with mock.patch.dict(vars(rule), {step: lambda _: {}["oops"], "phases": None}):
        results = check(SNAPSHOTS / sound)
    assert sound in results.violations["rule"]
    assert results.violations["fingerprint"].equals(before["fingerprint"])
    assert f"the rule {broken} failed, which is a bug: KeyError: 'oops'" in results.traces["reason"][0]
    assert skipped(results)[broken]["state"] == "blocked"


def test_whether_a_rule_ran_does_not_depend_on_the_others(tmp_path):
    dump = shutil.copytree(EXAMPLES / "war_buffer", tmp_path / "dump")
    [program] = dump.rglob("program.json")
    program.write_bytes(program.read_bytes()[:100])
    together = check(dump).traces["rules_run"][0].to_list()
    rules = [rule.name for rule in registry.KINDS["runtime"].rules]
    assert "read-write-race" not in together
    assert together == [rule for rule in rules if check(dump, select=[rule]).traces["rules_run"][0].len()]


def test_a_duplicate_rule_name_is_refused():
    with pytest.raises(ValueError, match="two rules have the name 'deadlock'"):
        by_name([*registry.RULES.values(), registry.RULES["deadlock"]])


def test_every_rule_goes_through_every_report(tmp_path):
    store = tmp_path / "store"
    findings = auditor.scan(SNAPSHOTS, store).violations
    assert set(findings["rule"]) == set(registry.RULES)
    causes = set(findings["fingerprint"])
    errors = set(findings.filter(severity="error").unique("trace", keep="first")["fingerprint"])
    texts = {format: auditor.render_report(store, format) for format in FORMATS}
    texts["summary"] = run("summary", store, "--top", 0, exits=1)
    texts["diff"] = run("diff", store, "--top", 0, exits=1)
    texts["explain"] = "".join(run("explain", store, fingerprint, exits=0) for fingerprint in causes)
    for name, text in texts.items():
        assert [one for one in (errors if name == "junit" else causes) if one not in text] == [], name

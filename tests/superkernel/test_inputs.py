import shutil

import pytest

import auditor
from auditor.errors import UnreadableError
from tests.superkernel.builder import EXIT, Built, audit, write
from tests.support import EXAMPLES


def sound():
    return Built("c0 N1 / W1 v2", "c0 | set", "wait v2")


def verdict(folder):
    return auditor.check(folder).traces.select("verdict", "reason").row(0)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda dump: dump.entry("aic", 1).pop("args"), r"sk_task_queue.json: .*`args`.*aic.taskQue.taskInfos\[1\]"),
        (lambda dump: dump.entry("aic", 1).update(nodeIndex="0"), r"taskInfos\[1\].nodeIndex"),
        (lambda dump: dump.entry("aic", 1).update(nodeIndex=-1), r"taskInfos\[1\].nodeIndex"),
        (lambda dump: dump.entry("aic", 1).update(type="JUMP"), "JUMP"),
        (lambda dump: dump.entry("aic", 1).update(args="one"), r"taskInfos\[1\].args"),
        (lambda dump: dump.entry("aic", 1).update(args="0x7"), "scope 0, queue aic: position 1: args 0x7"),
        (lambda dump: dump.entry("aic", 0).update(entryCnt=4), "position 0: entryCnt is 4"),
        (lambda dump: dump.entry("aic", 0).update(nodeIndex=EXIT), "position 0: a FUNC"),
        (lambda dump: dump.queue("aiv").update(funcCnt=0), "queue aiv: funcCnt is 0"),
        (lambda dump: dump.queue("aiv")["taskQue"].update(taskCnt=9), "taskCnt is 9"),
        (lambda dump: dump.queues.update(scopeCount=2), "scopeCount is 2"),
        (lambda dump: dump.add_scope(0, "c0", ""), "scopeId 0 occurs twice"),
        (lambda dump: dump.graph.update(modelId="49_1"), "sk_graph_origin.json: modelId is '49_1'"),
        (lambda dump: dump.graph.pop("options"), "sk_graph_origin.json: .*`options`"),
        (lambda dump: dump.nodes["c0"].update(nextNodeId=99), "node 0: nextNodeId 99"),
        (lambda dump: dump.nodes["v2"].update(nodeId=0), "node 0: its nodeId occurs twice"),
        (lambda dump: dump.nodes["c0"].update(taskInfo=[{}]), "node 0: a KERNEL has no kernelParams"),
        (lambda dump: dump.nodes["W1"].update(taskInfo=[{}]), "node 2: a WAIT has no eventParams"),
    ],
)
def test_a_malformed_dump_is_unreadable(edit, cause):
    dump = sound()
    edit(dump)
    with pytest.raises(UnreadableError, match=cause):
        dump.audit(log=False)


def test_events_past_the_limit_are_refused():
    words = [f"{letter}1.{number}" for letter in "NW" for number in range(2001)]
    with pytest.raises(UnreadableError, match="past the limit of 4,000,000 edges"):
        Built(" ".join(["c0", *words]), "c0").audit()


def test_unknown_keys_are_ignored():
    dump = sound()
    for part in (dump.graph, dump.queues, dump.entry("aic", 0), dump.kernel("c0")):
        part["later"] = {"added": [1]}
    assert dump.audit() == sound().audit()


def test_without_the_graph_only_the_queues_are_checked(tmp_path):
    (sound().write(tmp_path) / "sk_graph_origin.json").unlink()
    results = auditor.check(tmp_path)
    trace = results.traces.row(0, named=True)
    assert (results.exit_code, trace["verdict"], len(results.violations)) == (3, "incomplete", 0)
    assert "sk_graph_origin.json is missing" in trace["reason"]
    assert "unmatched-wait" in trace["rules_run"] and "dependency-not-enforced" not in trace["rules_run"]

    (Built("c0 v1", "c0", "wait v1").write(tmp_path) / "sk_graph_origin.json").unlink()
    assert auditor.check(tmp_path).violations["rule"].to_list() == ["unmatched-wait"]


@pytest.mark.parametrize("name", ["sk_task_queue.json", "sk_graph_origin.json"])
def test_a_file_cut_anywhere_is_a_gap_and_no_fault(name):
    files = sound().files()
    for length in range(len(files[name])):
        outcome = audit(files | {name: files[name][:length]})
        assert not outcome.findings and outcome.gaps[0].startswith(f"{name}: is cut short")


def test_a_dump_without_tasks_is_incomplete(tmp_path):
    dump = Built("c0")
    assert verdict(dump.write(tmp_path)) == ("incomplete", "sk_task_queue.json has no tasks")
    dump.queues |= {"scopeCount": 0, "scopes": []}
    assert verdict(dump.write(tmp_path)) == ("incomplete", "sk_task_queue.json has no tasks")


def test_a_log_that_a_cut_archive_may_have_held_is_a_gap():
    assert not audit(sound().files(log=False)).gaps
    assert "sk_device_args.log" in audit(sound().files(log=False), may_lack_files=True).gaps[0]


def test_a_bad_dump_does_not_stop_a_scan_of_an_archive(tmp_path):
    sound().write(tmp_path / "corpus/good")
    Built("c0 c1", "c0 c1").write(tmp_path / "corpus/racy")
    write(tmp_path / "corpus/bad", {"sk_task_queue.json": b"[1]"})
    write(tmp_path / "corpus/unfused", {"sk_graph_origin.json": sound().files()["sk_graph_origin.json"]})
    archive = shutil.make_archive(tmp_path / "night", "gztar", tmp_path / "corpus")
    traces = auditor.scan(archive, tmp_path / "store", workers=1).traces
    assert dict(traces["name", "verdict"].iter_rows()) == {"bad": "unreadable", "good": "clean", "racy": "violations"}


def test_scopes_are_audited_apart():
    dump = Built("c0 v1 U2 c3 c4", "c0", "wait v1", scope=9)
    dump.add_scope(4, "c3 c4", "")
    outcome = dump.audit()
    assert [(one.seq, one.rule) for one in outcome.findings] == [(4, "dependency-not-enforced"), (9, "unmatched-wait")]
    assert "dependency-not-enforced" not in outcome.rules_run


def test_a_case_outlasts_the_process_id(tmp_path):
    for pid in (4242, 977):
        sound().write(tmp_path / f"decode/sk_meta/{pid}/model_48_1")
    assert set(auditor.check(tmp_path).traces["case"]) == {"decode/sk_meta/model_48_1"}


def test_the_example_has_its_lost_dependency():
    violations = auditor.check(EXAMPLES / "superkernel_relayed_event").violations
    assert violations["rule", "tasks"].rows() == [("dependency-not-enforced", [0, 1])]

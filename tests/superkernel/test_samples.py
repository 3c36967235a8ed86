import json
import shutil

import msgspec

import auditor
from auditor.kinds.superkernel.formats.names import QUEUE_FILE
from tests.superkernel.builder import audit


def canonical(records):
    return sorted(json.dumps(record, sort_keys=True) for record in records)


def test_each_sample_gives_exactly_its_labelled_findings(samples):
    labels = sorted((samples / "superkernel").glob("*/expected.json"))
    assert labels
    for label in labels:
        expected = json.loads(label.read_text())["findings"]
        results = auditor.check(label.parent)
        found = []
        for row in results.violations.iter_rows(named=True):
            evidence = json.loads(row["evidence"])
            found.append(
                {"rule": row["rule"], "severity": row["severity"], "scopeId": row["seq"], "tasks": row["tasks"]}
                | {key: evidence[key] for key in ("nodeIds", "entries", "size", "minimalSize") if key in evidence}
            )
        assert canonical(found) == canonical(expected), label
        is_faulty = any(finding["severity"] == "error" for finding in expected)
        assert results.traces["verdict"].to_list() == ["violations" if is_faulty else "clean"]


def test_a_byte_order_mark_and_crlf_change_nothing(samples):
    folders = sorted((samples / "superkernel").glob("*/sk_meta/*/*"))
    assert folders
    for folder in folders:
        files = {file.name: file.read_bytes() for file in folder.iterdir()}
        assert audit({name: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n") for name, data in files.items()}) == audit(
            files
        )


def test_the_planner_cases(samples):
    cases = json.loads((samples / "superkernel" / "planner-cases.json").read_text())["cases"]
    assert cases
    for case in cases:
        (plan,) = auditor.plan(case)
        assert (plan.feasible, plan.size) == (case["feasible"], case["size"]), case["name"]
        for part, expected in (case["plan"] or {}).items():
            assert canonical(msgspec.to_builtins(plan.plan)[part]) == canonical(expected), case["name"]


def test_the_graph_alone_gives_the_builders_plans_where_those_are_minimal(samples):
    for name in ("01-correct", "07-early-start"):
        (folder,) = (samples / "superkernel" / name).glob("sk_meta/*/*")
        with_queues, alone = auditor.plan(folder), auditor.plan(folder / "sk_graph_origin.json")
        assert [(plan.tasks, plan.rows) for plan in alone] == [(plan.tasks, plan.rows) for plan in with_queues]
        assert {plan.saved for plan in with_queues} == {0}


def test_the_queues_of_the_betas_are_read(samples):
    correct, stuck = (auditor.check(samples / "releases" / f"sk_910beta_{case}") for case in ("correct", "deadlock"))
    assert (correct.exit_code, len(correct.violations)) == (3, 0)
    assert "needs 9.1.0 or later" in correct.traces["reason"].item()
    assert (stuck.exit_code, "deadlock" in stuck.violations["rule"]) == (1, True)
    assert stuck.violations.filter(severity="warning").is_empty()


def test_a_lost_queue_file_is_not_passed_over(samples, tmp_path):
    dump = shutil.copytree(samples / "superkernel" / "03-deadlock", tmp_path / "dump", ignore=lambda *_: [QUEUE_FILE])
    [(verdict, reason)] = auditor.check(dump).traces["verdict", "reason"].rows()
    assert (verdict, reason.startswith(f"{QUEUE_FILE} is missing")) == ("incomplete", True)

import json
import shutil

import pytest

import auditor
from tests.superkernel.builder import Built, words_of, write
from tests.support import EXAMPLES, run_cli


def problem(types, edges, **more):
    return {"tasks": [{"id": n, "type": kind} for n, kind in enumerate(types.split())], "edges": edges, **more}


def from_graph(folder, streams):
    dump = Built(streams)
    words = list(dump.ids)
    plans = auditor.plan(dump.write(folder) / "sk_graph_origin.json")
    return [
        tuple(words_of(rows, {task.id: words[task.node] for task in plan.tasks}.get) for rows in plan.rows.values())
        for plan in plans
    ]


@pytest.mark.parametrize(
    ("streams", "scopes"),
    [
        ("S0 c1 v2 S3", [("c1 | set", "wait v2")]),
        ("c0 N1 / W1 v2 R1", [("c0 | set", "wait v2")]),
        ("W0 c1 N2 v3", [("W0 | c1 | set N2", "wait v3")]),
        ("c0 R1 c2", [("c0 | R1 c2", "")]),
        ("c0 / W1", [("c0 W1", "")]),
        ("c0 U1 v2 v3", [("c0", ""), ("", "v2 | v3")]),
        ("c0 N1 / U2 W1 v3", [("c0 | N1", ""), ("", "W1 | v3")]),
    ],
)
def test_a_graph_alone_is_cut_into_scopes_and_queues(tmp_path, streams, scopes):
    assert from_graph(tmp_path, streams) == scopes


def test_a_folder_with_a_graph_and_no_queues_is_planned(tmp_path):
    (Built("c0 v1").write(tmp_path / "model") / "sk_task_queue.json").unlink()
    assert [(plan.size, plan.present) for plan in auditor.plan(tmp_path)] == [(2, None)]


def test_a_graph_with_a_cycle_gets_it(tmp_path):
    (plan,) = auditor.plan(Built("W1 c0 N1").write(tmp_path) / "sk_graph_origin.json")
    assert (plan.feasible, plan.cycle) == (False, [0, 1, 2, 0])


def test_queues_that_contradict_the_graph_get_their_cycle(tmp_path):
    (plan,) = auditor.plan(Built("c0 c1", "c1 | c0").write(tmp_path))
    assert (plan.feasible, set(plan.cycle), plan.plan) == (False, {0, 1}, None)


def test_without_queues_tasks_go_in_topological_order():
    (plan,) = auditor.plan(problem("AIC MIX AIC", [[2, 0]]))
    assert plan.queues["aic"].index(2) < plan.queues["aic"].index(0) and plan.queues["aiv"] == [1]


def test_a_plan_that_can_overflow_a_counter_says_so():
    (plan,) = auditor.plan(problem("AIC AIV " * 16, [[n, n + 1] for n in range(0, 32, 2)]))
    assert "AIC[47]" in plan.warnings[0]
    assert not auditor.plan(problem("AIC AIV " * 15, [[n, n + 1] for n in range(0, 30, 2)]))[0].warnings


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"tasks": []}, "`edges`"),
        (problem("GPU", []), r"tasks\[0\].type"),
        (problem("AIC", [[0, 5]]), r"edges\[0\] names 5"),
        ({"tasks": [{"id": "a", "type": "AIC"}] * 2, "edges": []}, "'a' is listed twice"),
        (problem("MIX", [], queues={"aic": [0]}), "queues.aiv lacks task 0"),
        (problem("AIC", [], queues={"aic": [0], "aiv": [0]}), "queues.aiv lists 0, of type AIC"),
        (problem("AIC", [], queues={"aic": [0, 0]}), "queues.aic lists 0, twice"),
    ],
)
def test_a_bad_document_is_refused(tmp_path, document, cause):
    (tmp_path / "tasks.json").write_text(json.dumps(document))
    for source, name in ((document, "input"), (tmp_path / "tasks.json", "tasks.json")):
        with pytest.raises(auditor.AuditorError, match=f"{name}: .*{cause}"):
            auditor.plan(source)


def test_what_cannot_be_planned_is_a_gap_beside_the_rest(tmp_path):
    Built("c0 c1", "c0 c1").write(tmp_path / "corpus/faulty")
    Built("c0", "c0 c0").write(tmp_path / "corpus/repeated")
    Built("c0 N1", "c0 | N1").write(tmp_path / "corpus/unlogged", log=False)
    write(tmp_path / "corpus/unreadable", {"sk_task_queue.json": b"[]"})
    archive = shutil.make_archive(tmp_path / "night", "zip", tmp_path / "corpus")
    faulty, repeated, unlogged, unreadable = sorted(auditor.plan(archive), key=lambda plan: plan.name)
    assert (faulty.saved, faulty.present.errors, faulty.gaps) == (-1, ["dependency-not-enforced"], [])
    assert "task-duplicated" in repeated.gaps[0] and "no graph node" in unlogged.gaps[0]
    assert unreadable.feasible is None and "sk_task_queue.json" in unreadable.gaps[0]
    assert run_cli("plan", archive).returncode == 3


def test_the_command_shows_both_plans_and_keeps_names_as_text(tmp_path):
    dump = Built("c0 v2 / c1", "c0 | set c1 |", "wait v2")
    dump.kernel("c0")["funcName"] = "a\x1b[2J\nb"
    result = run_cli("plan", dump.write(tmp_path))
    assert result.returncode == 0 and "\x1b" not in result.stdout and r"a\x1b[2J\nb" in result.stdout
    headings = [cell.strip() for cell in result.stdout.splitlines()[1].split("|")]
    assert headings == ["present AIC", "present AIV", "minimal AIC", "minimal AIV"]
    assert "The minimal plan saves 1." in result.stdout


def test_the_command_gives_json():
    result = run_cli("plan", EXAMPLES / "superkernel_tasks.json", "--json")
    (plan,) = json.loads(result.stdout)["plans"]
    assert (result.returncode, plan["size"]) == (0, 5)
    assert plan["plan"]["pairs"][0] == {"from": "aic", "setAfter": "q", "waitBefore": "rope_q"}


def test_the_command_exits_1_on_a_cycle_and_2_on_nothing(tmp_path):
    (tmp_path / "tasks.json").write_text(json.dumps(problem("AIC AIV", [[0, 1], [1, 0]])))
    result = run_cli("plan", tmp_path / "tasks.json")
    assert result.returncode == 1 and "INFEASIBLE" in result.stdout and result.stdout.count("->") == 2
    result = run_cli("plan", tmp_path)
    assert result.returncode == 2 and "found no sk_task_queue.json" in result.stderr

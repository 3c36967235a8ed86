import json
import re
import shutil

import pytest

import auditor
from tests.graph.builder import rows
from tests.support import EXAMPLES, run_cli

LABELLED_KEYS = "function", "op", "tensor", "rawtensor", "ops", "consumers", "subgraphs"
LABELLED_PHASES = re.compile(r"_DuplicateOp_|After_\d+_InferDiscontinuousInput_")


@pytest.fixture(scope="module")
def results(samples):
    return auditor.check(samples / "graph", select="graph")  # some have a dyn_topo.txt too


def label_key(name):
    return name.replace("large.tar.zst!/", "")


def as_label(row):
    label = {key: row["evidence"][key] for key in LABELLED_KEYS if row["evidence"].get(key) not in (None, [])}
    if row["rule"] == "subgraph-cycle":
        del label["ops"]  # our witnesses for its edges, which the labels lack
    return {"rule": row["rule"], "severity": row["severity"], **label}


def canonical(labels):
    return sorted(json.dumps(label, sort_keys=True) for label in labels)


def test_every_labelled_file_gives_exactly_its_findings(samples, results):
    expected = json.loads((samples / "graph" / "EXPECTED.json").read_text())
    found = {label_key(name): [] for name in results.traces["name"] if LABELLED_PHASES.search(name)}
    for row in rows(results.violations):
        found[label_key(row["name"])].append(as_label(row))
    assert {name: canonical(labels) for name, labels in found.items()} == {
        name: canonical(entry["findings"]) for name, entry in expected.items()
    }


def test_the_later_rules_run_and_are_silent_on_real_files(results):
    traces = [row for row in results.traces.to_dicts() if not LABELLED_PHASES.search(row["name"])]
    assert {row["verdict"] for row in traces} == {"clean"}
    ran = {rule for row in traces for rule in row["rules_run"]}
    assert ran >= {"unproduced-read", "subgraph-cycle", "subgraph-empty", "store-without-producer", "leftover-op"}


def test_only_errors_keep_a_sample_from_being_clean(results):
    for row in results.traces.to_dicts():
        assert (row["kind"], row["verdict"]) == ("graph", "violations" if row["errors"] else "clean"), row["name"]


def test_the_master_layout_gives_the_same_findings_beside_a_runtime_dump(samples, tmp_path):
    [run] = (samples / "graph" / "cases" / "gather_chain").iterdir()
    shutil.copytree(run, tmp_path / "compile" / "output_1" / "computation_graph" / "Strategy_01_PVC2_OOO")
    shutil.copytree(EXAMPLES / "producer_consumer", tmp_path / "launch")
    mixed = auditor.check(tmp_path)
    assert sorted(mixed.traces["kind", "verdict"].rows()) == [("graph", "clean")] * 2 + [
        ("graph", "violations"),
        ("program", "clean"),
        ("runtime", "clean"),
    ]
    columns = "fingerprint", "message", "evidence"
    assert mixed.violations[columns].equals(auditor.check(run).violations[columns])


def test_the_example_fails_on_the_command_line():
    result = run_cli("check", EXAMPLES / "gather_chain")
    assert result.returncode == 1
    assert result.stdout.startswith("FAIL: 1 issue(s) detected.")
    assert "Before DuplicateOp, at kernels/gather_chain.py:14" in result.stdout
    assert "the compilation stopped in DuplicateOp" in result.stdout


def test_whole_dumps_of_master_and_reported_cycles_get_their_labels(samples):
    for folder, prefix in ((samples / "kernels" / "graphs", ""), (samples / "reports", "graph_")):
        for case, label in json.loads((folder / "EXPECTED.json").read_text()).items():
            if case.startswith(prefix):
                found = auditor.check(folder / case if (folder / case).exists() else folder / f"{case}.tar.zst")
                assert found.exit_code == {"clean": 0, "violations": 1}[label["verdict"]], case
                for severity in ("error", "warning"):
                    rules = set(found.violations.filter(severity=severity)["rule"])
                    assert rules == set(label[f"{severity}s"]), case

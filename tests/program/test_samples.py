"""Real programs of PyPTO's master and of its 0.2.0 wheel. All labels are model-labelled."""

import json

import polars as pl

import auditor
from tests.support import run_cli

CASE = pl.col("name").str.extract(r"^([^/]+?)(?:\.tar\.zst|/|$)")
# The labels have no rule for these two real bugs.
BEYOND = {
    "bug_fedab26e0_argm3_910": {"verdict": "violations", "errors": ["wrong-operand"]},
    "bug_1ef5654c9_dequant_row_910": {"warnings": ["unsafe-in-place"]},
}


def test_every_program_has_its_label(samples, tmp_path):
    assert run_cli("scan", samples / "programs", "--out", tmp_path).returncode == 1
    traces, violations = (pl.read_parquet(tmp_path / name).with_columns(case=CASE) for name in ("traces", "violations"))
    labels = json.loads((samples / "programs" / "EXPECTED.json").read_text())
    assert sorted(traces["case"]) == sorted(labels)
    assert {case for case, label in labels.items() if label.get("beyond")} == set(BEYOND)
    assert traces["reason"].drop_nulls().to_list() == []
    for case, verdict in traces["case", "verdict"].rows():
        label = labels[case] | BEYOND.get(case, {})
        assert verdict == label["verdict"], case
        for severity in ("error", "warning"):
            assert set(violations.filter(case=case, severity=severity)["rule"]) == set(label[f"{severity}s"]), case


def test_the_scatter_fault_has_one_fingerprint_on_both_chips_and_releases(samples):
    names = "scatter_keeps_input_910", "scatter_keeps_input_950", "r020_scatter_keeps_input_910"
    violations = auditor.check([samples / "programs" / f"{name}.tar.zst" for name in names]).violations
    assert (len(violations), violations["fingerprint"].n_unique()) == (3, 1)

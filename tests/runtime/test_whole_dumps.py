"""Real dumps with their whole program, faults between ranks, and newer releases. All labels are model-labelled."""

import json

import polars as pl
import pytest

from auditor.report.summary import summarise
from auditor.triage.causes import numbered, ranked_causes, with_consequences
from tests.runtime.helpers import check, copy_of

pytestmark = pytest.mark.xdist_group("whole-dumps")

CASE = pl.col("name").str.extract(r"^([^/]+?)(?:\.tar\.zst|/|$)")


@pytest.fixture(scope="module")
def audited(samples):
    return {group: check(samples / group) for group in ("whole", "more")}


def findings_of(results, case):
    return results.violations.filter(case == CASE, pl.col("severity") != "advice")


@pytest.mark.parametrize("group", ["whole", "more"])
def test_every_case_has_its_label_and_one_cause_for_each_mistake(samples, audited, group):
    results, labels = audited[group], json.loads((samples / group / "EXPECTED.json").read_text())
    traces = results.traces.with_columns(case=CASE)
    assert sorted(traces["case", "verdict", "reason"].rows()) == sorted(
        (case, label["verdict"], None) for case, label in labels.items()
    )
    for case, label in labels.items():
        own = findings_of(results, case)
        for severity in ("error", "warning"):
            assert set(own.filter(severity=severity)["rule"]) == set(label[f"{severity}s"]), case
        assert own["fingerprint"].n_unique() == label.get("causes", len(label["errors"] + label["warnings"])), case


@pytest.mark.parametrize(
    ("case", "lines"),
    [
        ("up_glm_moe_fusion_mix__moe_fusion_950", {"282"}),
        ("up_pg_lightning_indexer_prolog_quant_hif8__b111_s1_1_s2_8k_950", {"397", "398"}),
    ],
)
def test_wraps_and_unrolled_bodies_have_the_line_of_their_store(audited, case, lines):
    evidence = map(json.loads, findings_of(audited["whole"], case)["evidence"])
    assert {task["source"].rpartition(":")[2] for one in evidence for task in one["tasks"]} == lines


def test_kernels_of_the_older_front_end_are_told_apart(audited):
    both = pl.concat(findings_of(audited["whole"], f"oldfront_{name}") for name in ("add_one", "exponent"))
    assert (both["kernel"].to_list(), both["fingerprint"].n_unique()) == (["add_one", "exponent"], 2)


def test_no_message_or_outline_has_a_name_that_the_compiler_made_up(audited):
    assert not audited["whole"].violations["evidence"].str.contains(r"CAST_SYMBOL|slot \d|unnamed").any()


def test_a_view_goes_by_its_tensors_name_and_gets_the_barrier_that_mends_it(audited):
    evidence = json.loads(findings_of(audited["whole"], "r_reshape_alias")["evidence"].item())
    assert [task["tensor"] for task in evidence["tasks"]] == ["x", "x"]
    assert "submit_before_loop=True on the writing loop" in evidence["remedy"]


def test_a_tensor_without_a_name_has_one_label_everywhere(audited):
    evidence = json.loads(findings_of(audited["more"], "up_lost_edge_before_reshape")["evidence"].item())
    label = "2x8x32x64 tensor written at attention.py:225"
    assert label in evidence["problem"]
    assert [task["label"] for task in evidence["tasks"]] == [label, label]
    assert [one["names"] for one in evidence["outline"]["tensors"] if one["at_fault"]] == [[label]]


def test_arithmetic_beside_a_store_is_not_called_the_write(audited):
    message = findings_of(audited["whole"], "lines_war")["message"].item()
    assert "as computed at /src/kernels/test_lines.py:20" in message
    assert "for use at /src/kernels/test_lines.py:24" in message


@pytest.mark.parametrize(
    ("case", "cause", "consequences"),
    [
        ("mistakes/overflow_into_neighbour", "out-of-bounds", ["read-write-race", "write-write-race"]),
        ("mistakes/uninitialised_accumulator", "unwritten-read", ["unwritten-read"]),
        ("bugs/live_two_stores_in_body", "write-write-race", ["cell-write-conflict"]),
    ],
)
def test_consequences_keep_their_rows_and_are_shown_under_their_cause(samples, case, cause, consequences):
    results = check(samples / "kernels" / case)
    summary = summarise(results, None)
    [shown] = summary["causes"]
    assert (shown["rule"], sorted(one["rule"] for one in shown["consequences"])) == (cause, consequences)
    assert (summary["cause_counts"][shown["severity"]], len(results.violations)) == (1, 1 + len(consequences))
    others = numbered(results).filter(pl.col("fingerprint") != shown["fingerprint"])
    assert sorted(with_consequences(ranked_causes(others), others)["rule"]) == consequences


@pytest.mark.parametrize(
    ("folder", "at_fault"),
    [("output_20270101_120000_123456_4242_host", "kernel"), ("output_20270101_120000_123456_host_0000004242", None)],
)
def test_no_cause_is_named_that_9_3_has_made_untrue(samples, tmp_path, folder, at_fault):
    results = check(copy_of(samples / "kernels/mistakes/remedy_waw", tmp_path / folder), select="write-write-race")
    evidence = json.loads(results.violations["evidence"].item())
    assert (evidence["at_fault"], bool(evidence["cause"])) == (at_fault, bool(at_fault))
    assert "inner loop(1, submit_before_loop=True)" in evidence["remedy"]

"""Real kernels, public bug reports and older releases, of every kind. All labels are model-labelled."""

import json
import re

import polars as pl
import pytest

from auditor.core.findings import SEVERITIES
from tests.runtime.helpers import check

GROUPS = ["kernels/correct", "kernels/bugs", "kernels/mistakes", "reports", "releases"]
CASE = pl.col("name").str.extract(r"^([^/]+?)(?:\.tar\.zst|/|$)")
# A case with several traces has the verdict that comes first here.
WORST_FIRST = ["unreadable", "violations", "incomplete", "clean"]
CAUSES = {
    "kernels/bugs": {
        "fd9b02642_bug": {("PyPTO", "lost the edge from a write")},
        "9fa18d91f_bug": {("PyPTO", "lost the edge from a read")},
        "1dedccf5f_bug": {("PyPTO", "too early"), (None, None)},
        "live_conv_lost_edge": {("PyPTO", "lost the edge from a write")},
        "live_two_stores_in_body": {(None, None)},
    },
    "kernels/mistakes": {
        "overflow_into_neighbour": {(None, "bounds")},
        "remedy_war": {("kernel", "earlier readers")},
        "remedy_waw": {("kernel", "only one loop uses")},
        "bmm_overlap": {("kernel", "only one loop uses")},
        "two_loops_store_parallel": {(None, None)},
        "conv_unrolled_same_place_950": {(None, None)},
    },
}


@pytest.fixture(scope="module")
def audited(samples):
    results = {}

    def of(group):
        if group not in results:
            own = check(samples / group)
            results[group] = own.traces.with_columns(case=CASE), own.violations.with_columns(case=CASE)
        return results[group]

    return of


@pytest.mark.parametrize("group", GROUPS)
def test_every_case_has_its_labelled_verdict_and_rules(samples, audited, group):
    traces, violations = audited(group)
    labels = json.loads((samples / group / "EXPECTED.json").read_text())
    assert set(traces["case"]) == set(labels)
    for case, label in labels.items():
        assert min(traces.filter(case=case)["verdict"], key=WORST_FIRST.index) == label["verdict"], case
        for severity, key in zip(SEVERITIES, ("errors", "warnings", "advice"), strict=True):
            if key in label:
                assert set(violations.filter(case=case, severity=severity)["rule"]) == set(label[key]), case
        if group.startswith("kernels") and label["verdict"] != "incomplete":
            assert traces.filter(case=case)["reason"].to_list() == [None], case


@pytest.mark.parametrize("group", CAUSES)
def test_a_race_has_the_cause_that_the_dump_proves(audited, group):
    races = audited(group)[1].filter(pl.col("rule").str.ends_with("-race"))
    for case, expected in CAUSES[group].items():
        words = "|".join(words for _, words in expected if words)
        evidence = map(json.loads, races.filter(case=case)["evidence"])
        assert {(one["at_fault"], one["cause"] and re.search(words, one["cause"])[0]) for one in evidence} == expected


@pytest.mark.parametrize("group", GROUPS[:3])
def test_no_remedy_asks_for_an_edge_and_no_warning_names_a_cause(audited, group):
    for severity, evidence in audited(group)[1]["severity", "evidence"].rows():
        assert not re.search(r"\d{4}|add .*edge", json.loads(evidence)["remedy"])
        assert severity == "error" or not json.loads(evidence).get("cause")


@pytest.mark.parametrize(
    ("case", "said", "unsaid"),
    [
        ("v020_healthy", ["upgrade to PyPTO 9.2.0-beta.2"], "runtime_debug_mode"),
        ("v910beta_partial_kind", ["9.2.0-beta.2", "--ignore memory"], "cut"),
        ("v910_two_kernels", ["several kernels of one process", "a process of its own"], "cut"),
    ],
)
def test_an_older_release_gets_its_true_reason(audited, case, said, unsaid):
    for reason in audited("releases")[0].filter(case=case)["reason"]:
        assert all(words in reason for words in said)
        assert unsaid not in reason

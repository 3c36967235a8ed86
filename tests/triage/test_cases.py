"""Cases, the sources that they come from, and labels."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import auditor
from auditor import AuditorError
from auditor.kinds.registry import KINDS
from auditor.triage.cases import case_of
from tests.triage.helpers import cli, kernel, output

HASH = "3f2a9c1d5e7b8a6f4c2d1e0f9a8b7c6d5e4f3a2b"


@pytest.mark.parametrize(
    "folder",
    [
        *(
            "job-12",
            "build_4711",
            "run7",
            "Pipeline#88",
            "1041",
            "8812345",
            "nightly-57",
            "ci-9",
            "2027/01/03",
        ),
        *("3f2a9c1", HASH, "commit-1234567", "g3f2a9c1", "deadbee", "20270103-3f2a9c1", "job-12_3f2a9c1.tar.gz!"),
        *("a20270103bcd", "0c4f1a52-7d3e-4b1a-9c2f-5e6d7a8b9c0d", "attempt=2"),
        *("20270101.3", "2027-01-01_4711", "#4711", "job_4711_1", "4711-3f2a9c1", "artifacts_4711", "gha-123456789-2"),
        *("2027-01-01T02:00:00+08:00", "year=2027/month=01/day=02", "20270101-2.tar.gz!", "101"),
    ],
)
def test_job_numbers_and_commits_leave_the_case(folder):
    assert case_of(f"{folder}/test_a/{output(1)}") == "test_a"


@pytest.mark.parametrize(
    "name",
    [
        *("ascend910b/t", "910B2/t", "950/t", "v1.2.3/t", "cann-8.5.0/t", "release-9.0/t", "build-1.2/t", "pr-123/t"),
        *("t/128", "t/7168", "t/65536", "4096/t", "t/b16d128", "t/n_1048576", "t/bf16", "0012/000123", "12345"),
        *("test_run_2", "test_a[job-1-3f2a9c1]", "test_n_1234567", "rerun_3/t", "nightly/910/t", "768/t", "seq/200/t"),
    ],
)
def test_chips_versions_and_parameters_stay(name):
    assert case_of(name) == name


def test_a_folder_keeps_what_is_not_generated():
    assert all(kept in case_of(f"20270101-{kept}/t") for kept in ("910", "910b", "8.5.0"))
    assert case_of("builds/57/master-3f2a9c1/job-12-ascend910b/test_a/88123") == "builds/master/ascend910b/test_a"
    assert case_of(f"20270102_154200_123456/case=t.py%3A%3Aa%5B20270101%5D/{output(1)}") == "t.py::a[20270101]"


@given(st.text("0123456789abcdefg-_./[=²job ", max_size=60))
@settings(derandomize=True, max_examples=300, deadline=None, database=None)
def test_any_name_has_a_case(name):
    assert case_of(name)


def test_the_case_of_a_graph_keeps_what_tells_functions_apart():
    name = "t/Strategy_00_X/Pass_09_DuplicateOp/After_009_DuplicateOp_TENSOR_f_loop_3_Unroll4_PATH1_hiddenfunc0_5.json"
    assert (
        case_of(name, lasting=KINDS["graph"].lasting_name)
        == "t/Strategy_X/Pass_DuplicateOp/After_DuplicateOp_TENSOR_f_loop_Unroll4_PATH1_hiddenfunc.json"
    )


@pytest.mark.parametrize("layout", ["{}/a", "master/{}/a"])
def test_cases_that_never_repeat_get_a_pattern_that_mends_the_past(nights, layout):
    for day, word in ((1, "brave-otter"), (2, "calm-heron")):
        nights.dump(day, case=layout.format(word), racy=day == 1)
        printed = cli("scan", nights.corpus, "--out", nights.store, "--fail-on", "open").stdout
        assert ("do not repeat" in printed) == (day == 2)
        nights.empty()
    nights.dump(3, case=layout.format("eager-lynx"), racy=False)
    assert nights.gate(case_pattern=re.search("case_pattern = '(.*)'", printed)[1]) == (0, "fixed")
    assert (nights.fault["case"], nights.fault["fixed_at"].day) == (layout.replace("{}/", ""), 2)
    assert "do not repeat" not in cli("diff", nights.store).stdout


@pytest.mark.parametrize("whole_first", [True, False])
def test_a_scan_of_one_folder_speaks_for_the_same_case(nights, whole_first):
    nights.dump(1, case="suite/a")
    nights.dump(1, case="suite/b")
    for source in (nights.corpus, nights.corpus / "suite" / "a")[:: 1 if whole_first else -1]:
        auditor.scan(source, nights.store)
    nights.dump(2, case="suite/a", racy=False)
    faults = auditor.scan(nights.corpus / "suite" / "a", nights.store).faults
    assert faults["case", "state", "seen", "checked"].rows() == [("suite/a", "fixed", 1, 2), ("suite/b", "open", 1, 1)]
    assert nights.scan().faults["case", "state", "checked"].equals(faults["case", "state", "checked"])


@pytest.mark.parametrize("together", [True, False])
def test_branches_that_are_sources_do_not_speak_for_each_other(nights, together):
    sources = [nights.corpus / branch for branch in ("release", "master")]
    for day in (1, 2, 3):
        nights.dump(day, case="release/a")
        nights.dump(day, "030000", case="master/a", racy=day == 3)
        for some in [sources] if together else sources:
            faults = auditor.scan(some, nights.store).faults
    assert faults["case", "is_new", "reopened"].rows() == [("master/a", True, 0), ("release/a", False, 0)]


@pytest.mark.parametrize(
    ("one", "other", "day", "are_apart"),
    [
        ("release", "master", 1, True),
        ("release-1.0", "release-1.1", 2, True),
        ("main", "my-fix", 1, True),
        ("test_a", "test_b", 2, True),
        ("910b", "950", 1, True),
        ("main-12", "main-13", 2, False),
        ("0.2.0.dev45", "0.2.0.dev46", 2, False),
    ],
)
def test_sources_are_told_apart_by_name_from_their_first_scans(nights, one, other, day, are_apart):
    nights.dump(1, case=f"{one}/a")
    nights.dump(day, "030000", case=f"{other}/a", racy=False)
    for source in (one, other):
        faults = auditor.scan(nights.corpus / source, nights.store).faults
    assert faults["case", "state"].rows() == [(f"{one}/a", "open") if are_apart else ("a", "fixed")]


@pytest.mark.parametrize(("max_age", "state"), [(None, "fixed"), ("5200w", "open")])
def test_another_folder_of_the_same_night_is_a_fix_only_at_a_desk(nights, max_age, state):
    for place, time in (("red", "020000"), ("blue", "030000")):
        nights.dump(1, time, case=f"{place}/a", racy=place == "red")
        faults = auditor.scan(nights.corpus / place, nights.store, max_age=max_age).faults
    assert faults["case", "state"].rows() == [("a", state)]


def test_sources_that_take_turns_are_branches(nights):
    for day, place in enumerate(("red", "blue", "red", "blue"), 1):
        nights.dump(day, case=f"{place}/a", racy=place == "red")
        faults = auditor.scan(nights.corpus / place, nights.store).faults
        assert day == 4 or faults["case"].to_list() == ["a"]
    assert faults["case", "state", "reopened"].rows() == [("red/a", "open", 0)]


def test_sources_that_take_turns_share_the_cases_of_a_pattern(nights):
    for day in range(1, 7):
        place = ("east", "west")[day % 2]
        nights.dump(day, case=f"{place}/a", racy=day <= 3)
        results = auditor.scan(nights.corpus / place, nights.store, max_age="36h", case_pattern="^(.+)/output_")
        assert results.faults["case", "state"].rows() == [("a", "open" if day <= 3 else "fixed")]


@pytest.mark.parametrize("takes_along", [True, False])
def test_a_corpus_that_has_moved_closes_a_fault_on_its_first_night(nights, takes_along):
    for day in (1, 2):
        nights.dump(day, case="red/a")
    nights.dump(2, case="red/b", racy=False)
    auditor.scan(nights.corpus / "red", nights.store, max_age="36h")
    nights.dump(2 if takes_along else 3, case="blue/b", racy=False)
    nights.dump(3, case="blue/a", racy=False)
    faults = auditor.scan(nights.corpus / "blue", nights.store, max_age="36h").faults
    assert faults["case", "state"].rows() == [("a", "fixed")]


def test_a_hash_that_leaves_the_case_lets_no_sibling_close_a_fault(nights):
    nights.dump(1, case="1dedccf5f_bug")
    nights.dump(1, "020100", case="8723196ac_bug", racy=False)
    assert nights.gate() == (1, "new")
    nights.dump(1, "020200", case="fd9b02642_bug", name="other", racy=False)
    assert nights.gate() == (1, "new")


@pytest.mark.parametrize("max_age", [None, "36h"])
def test_a_corpus_that_moves_keeps_its_cases_and_counts_no_dump_twice(tmp_path, max_age):
    for place, days in (("here", [1]), ("there", [1, 2]), ("elsewhere", [2, 3])):
        for day in days:
            kernel(racy=day < 3).save(tmp_path / place / "a" / output(day))
        faults = auditor.scan(tmp_path / place, tmp_path / "store", max_age=max_age).faults
    assert faults["case", "state", "seen", "checked"].rows() == [("a", "fixed", 2, 3)]


def test_labels_are_those_of_the_first_scan_and_of_the_path(nights):
    def scan(source, *labels):
        cli("scan", source, "--out", nights.store, "--config", config, *(f"--label={label}" for label in labels))
        return [json.loads(labels) for labels in auditor.open_store(nights.store).run().dumps["labels"]]

    (config := nights.store.with_name("settings.toml")).write_text(
        "label_pattern = '/job-(?P<job>\\d+)/'\nlabels = {site = 1}"
    )
    nights.dump(1, case="job-7/a")
    first = {"commit": 'a"=', "site": "1", "job": "7"}
    assert scan(nights.corpus, 'commit=a"=') == [first]
    second = {"commit": "b", "site": "2"}
    assert scan(nights.dump(2, case="other"), "commit=b", "site=2") == [second]
    auditor.prune(nights.store, keep=1)
    assert scan(nights.corpus, "commit=c") == [first, second]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"labels": ["commit"]}, "not KEY=VALUE"),
        ({"label_pattern": "(x"}, "label_pattern is no regular expression"),
        ({"label_pattern": "(x)"}, "needs a named group"),
        ({"label_pattern": "(?P<a>x)", "labels": {"a": "1"}}, "also a group"),
        ({"max_age": "soon"}, "max_age is 'soon'"),
        ({"night": "0h"}, "night is '0h'"),
    ],
)
def test_a_bad_setting_is_named(settings, complaint):
    with pytest.raises(AuditorError, match=complaint):
        auditor.check("examples", **settings)

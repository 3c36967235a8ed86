"""Who is who: cases, streams, sources, labels and records."""

import json
import re
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import auditor
from auditor import AuditorError
from auditor.kinds.registry import KINDS
from auditor.triage.identity import locate, stream_of
from tests.triage.helpers import cli, kernel, output

HASH = "3f2a9c1d5e7b8a6f4c2d1e0f9a8b7c6d5e4f3a2b"


def case_of(name, **options):
    return locate(f"/corpus/{name}", name, **options).case


@pytest.mark.parametrize(
    "folder",
    [
        *("job-12", "build_4711", "run7", "Pipeline#88", "builds/57", "nightly-57", "attempt=2", "job-12.tar.gz!"),
        *("2027-01-03", "20270103", "2027/01/03", "20270102_154200_123456", "2027-01-01T02:00:00+08:00", "02:30"),
        *("nightly-2027-01-03", "year=2027/month=01/day=02", "20270101-2.tar.gz!", "2027/01/03.zip!", "builds/57.tgz!"),
        *(HASH, HASH[:12], "123456789012", "0c4f1a52-7d3e-4b1a-9c2f-5e6d7a8b9c0d"),
    ],
)
def test_generated_folders_leave_the_case(folder):
    assert case_of(f"{folder}/test_a/{output(1)}") == case_of(f"test_a/{folder}/{output(1)}") == "test_a"


@pytest.mark.parametrize(
    "name",
    [
        *("gemm/1536/fp16", "add_1024f16", "release-20261101/t", "88123/t", "t/8812345", "3f2a9c1/t", "t/b16d128"),
        *(f"master-{HASH}/t", "job-12-ascend910b/t", "cann-8.5.0/t", "build-1.2/t", "pr-123/t", "nightly/910/t"),
        *("test_run_2", "test_a[job-1]", "20481024/t", "t.tar.gz!/a", "output_projection"),
    ],
)
def test_nothing_is_cut_out_of_a_name_and_a_bare_number_stays(name):
    assert case_of(f"{name}/{output(1)}") == name


def test_what_a_label_captures_leaves_the_path():
    pattern = r"/(?P<branch>\w+)-(?P<commit>[0-9a-f]+)/(?:soc_(?P<soc>\w+)/)?"
    place = locate("/ci/main-3f2a9c1/soc_950/t/output_1", "soc_950/t/output_1", label_pattern=pattern)
    assert place == ("soc/t", "/ci", "", "output_1", '{"branch":"main","commit":"3f2a9c1","soc":"950"}')


def test_a_stated_case_stands_as_it_is_whatever_the_pattern():
    name = f"910b/case=t.py%3A%3Aa%5B20270101%5D/{output(1)}/Pass_09_X/After_009_X_f_5.json"
    place = locate(f"/c/{name}", name, None, "(.+)/output", None, KINDS["graph"].lasting_name)
    assert (place.case, place.origin, "Pass_X" in place.part) == ("t.py::a[20270101]", "/c/910b", True)
    assert case_of(name, recorded_case="job-12/long") == "job-12/long"


@given(st.text("0123456789abcdefg-_./[=!²job ", max_size=60))
@settings(derandomize=True, max_examples=300, deadline=None, database=None)
def test_any_name_has_a_case(name):
    assert case_of(name, label_pattern=r"(?P<x>\d/?.)")


def test_the_case_of_a_graph_keeps_what_tells_functions_apart():
    name = "t/Strategy_00_X/Pass_09_DuplicateOp/After_009_DuplicateOp_TENSOR_f_loop_3_Unroll4_PATH1_hiddenfunc0_5.json"
    assert (
        case_of(name, lasting=KINDS["graph"].lasting_name)
        == "t/Strategy_X/Pass_DuplicateOp/After_DuplicateOp_TENSOR_f_loop_Unroll4_PATH1_hiddenfunc.json"
    )


def test_all_labels_but_the_commit_and_the_notes_name_a_stream():
    labels = dict.fromkeys(("soc", "commit", "Job", "build", "pipeline", "run", "date", "pypto", "branch"), "1")
    assert [stream_of(labels, own) for own in (None, ["*job", "commit"], [])] == ["branch=1,soc=1", "Job=1", ""]


@pytest.mark.parametrize(
    ("racy", "clean"),
    [
        ({"case": "gemm/1536/fp16"}, {"case": "gemm/3072/fp16"}),
        ({"case": "add_1024f16"}, {"case": "add_1024f32"}),
        ({"case": "release-20261101/a"}, {"case": "release-20261215/a"}),
        ({"case": "team-a/a", "source": "team-a"}, {"case": "team-b/a", "source": "team-b"}),
        ({"case": "a", "labels": {"soc": "910b"}}, {"case": "a", "labels": {"soc": "950"}}),
        ({"case": "a"}, {"case": "a", "labels": {"branch": "main"}}),
    ],
)
def test_one_test_does_not_close_the_fault_of_another(nights, racy, clean):
    for day, own in enumerate((racy, clean), 1):
        nights.dump(day, case=own["case"], racy=day == 1)
        code, _ = nights.gate(source=own.get("source", ""), labels=own.get("labels"))
    assert (code, nights.fault["state"]) == (1, "open")


def test_a_check_of_two_sources_fails_for_the_one_that_races(nights):
    nights.dump(1, case="master/a")
    nights.dump(2, case="release/a", racy=False)
    checked = cli("check", nights.corpus / "master", nights.corpus / "release", "--fail-on", "open")
    assert (checked.exit_code, checked.stdout[:4]) == (1, "FAIL")


def test_a_source_that_is_scanned_alone_keeps_its_news(nights):
    nights.dump(1, case="team-a/a")
    nights.dump(2, case="team-b/a", racy=False)
    assert [nights.gate("new", source) for source in ("team-a", "team-b", "team-a")] == [(1, "new")] * 3


@pytest.mark.parametrize("options", [{"labels": {"branch": "main"}}, {"ignore_source": True}])
def test_with_a_label_the_source_plays_no_part(nights, options):
    for day, place in enumerate(("red", "blue"), 1):
        nights.dump(day, case=f"{place}/a", racy=day == 1)
        outcome = nights.gate(source=place, **options)
    assert outcome == (0, "fixed")


def test_a_copy_of_a_dump_keeps_its_commit_and_counts_once(tmp_path):
    for place, days in (("here", [1]), ("there", [1, 2]), ("elsewhere", [2, 3])):
        for day in days:
            kernel(racy=day < 3).save(tmp_path / place / "a" / output(day))
        faults = auditor.scan(tmp_path / place, tmp_path / "store", labels={"branch": "x", "commit": place}).faults
    assert faults["case", "state", "seen", "checked", "build"].rows() == [("a", "fixed", 2, 3, "there")]


@pytest.mark.parametrize("whole_first", [True, False])
def test_a_scan_of_a_subfolder_meets_its_own_faults(nights, whole_first):
    entries = [{"case": "suite/b", "reason": "known"}]
    nights.dump(1, case="suite/a")
    nights.dump(1, case="suite/b")
    for source in ("", "suite/a")[:: 1 if whole_first else -1]:
        nights.gate(source=source)
    nights.dump(2, case="suite/a", racy=False)
    assert sorted(nights.gate(source="suite/b", suppress=entries)[1:]) == ["new", "suppressed"]
    results = auditor.scan(nights.corpus / "suite" / "a", nights.store, fail_on="open", suppress=entries)
    [fixed] = results.faults.filter(state="fixed")["case", "seen", "checked"].rows()
    assert (results.exit_code, fixed) == (0, (results.traces["case"][0], 1, 2))
    assert nights.scan().faults["case", "state"].rows() == [("suite/a", "fixed"), ("suite/b", "open")]


@pytest.mark.parametrize(
    ("layout", "words", "in_source", "setting"),
    [
        ("{}/a", ("brave-otter", "calm-heron", "eager-lynx"), False, "case_pattern"),
        ("master/{}/a", ("88123", "88124", "88125"), False, "case_pattern|label_pattern"),
        ("main-{}/a", ("3f2a9c1", "1048576", "b16d128"), False, "label_pattern"),
        ("{}/a", ("brave-otter", "calm-heron", "eager-lynx"), True, "label_pattern"),
    ],
)
def test_cases_that_never_repeat_get_a_pattern_that_mends_the_past(nights, layout, words, in_source, setting):
    for day, word in enumerate(words[:2], 1):
        nights.dump(day, case=layout.format(word), racy=day == 1)
        printed = cli("scan", nights.corpus / (word * in_source), "--out", nights.store, "--fail-on", "open").stdout
        assert ("do not repeat" in printed) == (day == 2)
        nights.empty()
    nights.dump(3, case=layout.format(words[2]), racy=False)
    proposed = dict(re.findall(f"set ({setting}) = '(.*)'", printed))
    assert nights.gate(source=words[2] * in_source, **proposed) == (0, "fixed")
    assert nights.fault["fixed_at"].day == 2
    assert "do not repeat" not in cli("diff", nights.store).stdout


def test_a_label_that_changes_every_night_is_proposed_as_a_note(nights):
    for day in (1, 2):
        nights.dump(day, racy=day == 1)
        assert nights.gate(labels={"host": f"node{day}"})[0] == 1
    assert 'add "host" to note_labels' in cli("diff", nights.store).stdout
    assert nights.gate(note_labels=["host"]) == (0, "fixed")


def test_labels_are_those_of_the_first_scan_and_of_the_path(nights):
    def scan(source, *labels):
        cli("scan", source, "--out", nights.store, "--config", config, *(f"--label={label}" for label in labels))
        return [
            json.loads(labels)
            for labels in auditor.open_store(nights.store).run().dumps["labels"].unique(maintain_order=True)
        ]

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


@pytest.mark.parametrize("way", ["folder", "archive", "one test", "one dump"])
def test_the_record_travels_with_the_dumps(nights, tmp_path, way):
    run = nights.recorded(1, {"t.py::a[20270101]": [kernel()], "t.py::idle": []}, branch="main")
    [dump] = run.glob("*/output_*")
    source = {"folder": run, "one test": dump.parent}.get(way)
    if way == "archive":
        source = shutil.make_archive(tmp_path / "upload", "gztar", run)
    if way == "one dump":
        source = shutil.move(dump, tmp_path / "moved")
    for _ in range(2):  # the second time from reused rows
        results = auditor.scan(source, nights.store, labels={"commit": "the scan's"})
        known = ("t.py::a[20270101]", "branch=main", "c1")
        assert {
            *results.dumps["case", "stream", "build"].rows(),
            *results.faults["case", "stream", "build"].rows(),
        } == {known}
        assert (set(results.traces["case"]), results.dumps["dumped_at"][0].hour) == ({known[0]}, 2)
        tests = auditor.open_store(nights.store).query(
            'SELECT "case", stream, build, outcome, dumps FROM tests', [results.run]
        )
        idle = [("t.py::idle", *known[1:], "passed", 0)] * (way in ("folder", "archive"))
        assert tests.rows() == [(*known, "passed", 1), *idle]


@pytest.mark.parametrize("record", ["auditor_run.json", "*/*/auditor_dump.json"])
def test_a_damaged_record_is_a_gap(nights, record):
    next(nights.recorded(1, {"t": [kernel(racy=False)]}).glob(record)).write_text("{")
    results = auditor.check(nights.corpus)
    assert (results.exit_code, record[-9:] in results.traces["reason"].drop_nulls()[0]) == (3, True)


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

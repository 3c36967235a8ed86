"""What opens and closes a fault, and what each gate then says."""

import json
import os
import tarfile
from datetime import date

import polars as pl
import pyarrow as pa
import pytest

import auditor
from auditor.core import findings, runner
from tests.runtime.builder import OUT, Builder, write
from tests.runtime.helpers import copy_of
from tests.support import REPOSITORY
from tests.triage.helpers import cli, damage, kernel, output, output_of

NIGHTLY = REPOSITORY / "configs" / "nightly.toml"


@pytest.mark.parametrize("in_one_scan", [False, True])
def test_a_later_night_without_the_fault_fixes_it(nights, in_one_scan):
    nights.dump(1)
    assert in_one_scan or nights.gate() == (1, "new")
    nights.dump(2, racy=False, rows=128)
    assert nights.gate() == (0, "fixed")
    assert nights.scan().exit_code == 1


def test_a_fix_at_the_desk_closes_it_minutes_later(nights):
    nights.dump(1, "100000")
    assert nights.gate() == (1, "new")
    damage(nights.dump(1, "100200", racy=False))
    assert nights.gate() == (1, "new")
    nights.dump(1, "100500", racy=False)
    assert nights.gate()[1:] == ("fixed",)


def test_a_dump_that_is_overwritten_goes_by_its_files(nights):
    for second, racy, expected in ((1, True, (1, "new")), (60, False, (0, "fixed")), (120, True, (1, "new"))):
        for path in nights.add("a", kernel(racy=racy)).rglob("*"):
            os.utime(path, (1e9 + second,) * 2)
        assert nights.gate() == expected
    assert nights.fault["reopened"] == 1


@pytest.mark.parametrize("rows", [64, 128])
@pytest.mark.parametrize("time", ["015930", "020030"])
def test_a_clean_dump_of_the_same_night_and_scan_closes_nothing(nights, rows, time):
    for day, state in ((1, "new"), (2, "open")):
        nights.dump(day)
        nights.dump(day, time, racy=False, rows=rows)
        assert [nights.gate(), nights.gate()] == [(1, state)] * 2
    assert nights.fault["reopened"] == 0


def test_other_shapes_in_a_later_scan_of_the_night_close_nothing(nights):
    nights.dump(1)
    nights.dump(1, "020100", rows=32)
    nights.scan()
    for minute, rows, expected in ((2, 128, (1, "new")), (3, 64, (1, "new")), (4, 32, (0, "fixed"))):
        nights.dump(1, f"020{minute}00", racy=False, rows=rows)
        assert nights.gate() == expected


def test_a_night_is_as_long_as_the_setting_says(nights):
    nights.dump(1, "020000")
    nights.dump(1, "075959", racy=False)
    assert [nights.gate(), nights.gate(night="5h")] == [(1, "new"), (0, "fixed")]
    nights.dump(1, "080000", racy=False)
    assert nights.gate() == (0, "fixed")


@pytest.mark.parametrize("keeps_old", [True, False])
@pytest.mark.parametrize("lack", ["whole files", "memory files", "the rule", "the case", "the kernel", "a whole night"])
def test_a_later_dump_that_proves_nothing_leaves_it_open(nights, lack, keeps_old):
    nights.dump(1)
    nights.scan()
    if not keeps_old:
        nights.empty()
    other = {"memory files": {"memory": False}, "the case": {"case": "b"}, "the kernel": {"name": "other"}}
    folder = nights.dump(2, racy=False, **other.get(lack, {}))
    if lack == "whole files":
        damage(folder)
    if lack == "a whole night":
        damage(nights.dump(2, "020100", rows=32))
    ignored = "read-write-race" if lack == "the rule" else None
    assert nights.gate(ignore=ignored) == (1, "new" if lack == "the case" else "open")
    nights.dump(3, racy=False)
    assert nights.gate() == (0, "fixed")


def test_an_older_dump_closes_nothing_but_may_be_the_last_clean_one(nights):
    nights.dump(5)
    nights.scan()
    clean = nights.dump(1, racy=False)
    assert nights.gate() == (1, "new")
    assert nights.fault["clean_trace"] == str(clean)


def test_a_fault_that_comes_back_is_new_again(nights):
    for day, racy, expected in (
        (1, True, (1, "new")),
        (2, True, (0, "open")),
        (3, False, (0, "fixed")),
        (4, True, (1, "new")),
    ):
        nights.dump(day, racy=racy)
        assert [nights.gate("new"), nights.gate("new")] == [expected] * 2
        assert cli("diff", nights.store).exit_code == cli("summary", nights.store).exit_code == expected[0]
    assert [nights.fault[key] for key in ("reopened", "seen", "checked", "fixed_at")] == [1, 3, 4, None]
    assert nights.fault["first_seen"].day == 1


def test_repeating_the_whole_job_changes_no_exit_code(nights):
    for time in ("020000", "030000"):
        nights.dump(1, time, case=f"job-{time}/a")
        nights.dump(1, time.replace("00", "01"), case=f"job-{time}/a", racy=False)
        assert nights.gate("new") == (1, "new")


def test_a_fault_known_on_one_branch_is_new_on_another(nights):
    for day in (1, 2, 3):
        nights.dump(day, case="release/a")
        nights.dump(day, case="master/a", racy=day == 3)
    assert nights.gate("new") == (1, "new", "open")


@pytest.mark.parametrize("in_one_scan", [False, True])
@pytest.mark.parametrize("change", ["split", "program", "upgrade"])
def test_a_fault_keeps_its_age_and_suppression_when_its_fingerprint_changes(nights, change, in_one_scan, monkeypatch):
    first = nights.dump(1)
    [fingerprint] = auditor.check(first).violations["fingerprint"]
    if change == "upgrade" or not in_one_scan:
        nights.scan()
    if change == "upgrade":
        monkeypatch.setattr(findings, "FINGERPRINT_VERSION", 99)
        if not in_one_scan:
            nights.empty()
    second = nights.dump(2, split=change == "split", program=change != "program")
    assert auditor.check(second).violations["fingerprint"].to_list() not in ([], [fingerprint])
    assert nights.gate(full=True) == (1, "open")
    assert [nights.fault[key] for key in ("seen", "severity")] == [2, "error"]
    assert nights.fault["first_seen"].day == 1
    for selector in ({"fingerprint": fingerprint[:8]}, {"source": "demo.py:11"}):
        if "source" not in selector or change != "upgrade":
            assert nights.gate(suppress=[selector | {"reason": "known"}])[1:] == ("suppressed",)
            assert set(auditor.open_store(nights.store).run().violations["suppressed"]) == {"known"}
    nights.dump(3, racy=False)
    assert nights.gate() == (0, "fixed")


def test_an_upgrade_can_take_a_finding_back_or_soften_it(nights, monkeypatch):
    for day in (1, 2):
        nights.dump(day)
    assert nights.gate() == (1, "open")
    monkeypatch.setattr(runner, "severity_of", lambda *_: "warning")
    assert (nights.gate(full=True), nights.fault["severity"]) == ((0, "open"), "warning")
    monkeypatch.setattr(runner.Runner, "take", lambda *_: None)
    assert (nights.gate(full=True), nights.gate(), nights.fault["reopened"]) == ((0, "fixed"), (0, "fixed"), 0)
    monkeypatch.undo()
    nights.dump(3)
    assert (nights.gate("new"), nights.fault["reopened"]) == ((1, "new"), 1)


def test_a_race_that_takes_the_place_of_another_is_new(nights):
    nights.dump(1)
    nights.scan()
    nights.dump(2, tensor="other")
    assert sorted(nights.gate("new")[1:]) == ["fixed", "new"]


def writers(*lines, roots=(0, 1)):
    """One loop's statements all race with another loop. A negative line has a harmless statement."""
    dump = Builder()
    for root in range(roots[0]):
        dump.task(root=root)
    for at, line in enumerate(lines):
        dump.task(*[write(OUT, (at, 0), (1, 64))] * (line > 0), joins=at > 0, line=abs(line))
    dump.task(write(OUT), line=50)
    return dump


def test_a_second_race_beside_the_first_is_new_and_not_suppressed_with_it(nights):
    nights.add(f"a/{output(1)}", writers(10))
    entry = {"fingerprint": nights.scan().violations["fingerprint"][0], "reason": "known"}
    nights.add(f"a/{output(2)}", writers(10, 11))
    assert sorted(nights.gate("new", suppress=[entry])[1:]) == ["new", "suppressed"]


def test_a_race_between_other_loops_is_another_fault(nights):
    nights.add(f"a/{output(1)}", writers(10))
    nights.add(f"a/{output(2)}", writers(10, roots=(2, 3)))
    assert sorted(nights.gate()[1:]) == ["fixed", "new"]


def test_faults_that_share_a_fingerprint_for_a_night_stay_apart(nights):
    nights.add(f"a/{output(1)}", writers(10, 11))
    entry = {"fingerprint": nights.scan().violations["fingerprint"][0], "reason": "known"}
    for day, program in ((2, False), (3, True)):
        nights.add(f"a/{output(day)}", writers(10, 11), program=program)
        code, *states = nights.gate(suppress=[entry])
        assert (code, sorted(states)) == (1, ["open", "suppressed"])
    assert auditor.history(nights.store)["fingerprint"].n_unique() == 2


def test_a_suppression_that_expires_makes_it_new_for_a_night(nights):
    def gate(year):
        return nights.gate("new", suppress=[{"case": "a", "reason": "known", "expires": date(year, 1, 1)}])

    for day in (1, 2):
        nights.dump(day)
    assert [gate(2999), gate(2020), gate(2020)] == [(0, "suppressed"), (1, "new"), (1, "new")]
    nights.dump(3)
    assert gate(2020) == (0, "open")


def test_the_nightly_settings_turn_green_with_the_fix_and_notice_silence(nights):
    def gate(**settings):
        return nights.scan(config=NIGHTLY, **settings).exit_code

    nights.add(f"a/{output_of(240)}", kernel())
    assert gate() == 1
    nights.add(f"a/{output_of(216)}", kernel(racy=False))
    assert (gate(), gate(max_age="10d")) == (3, 0)
    nights.add(f"a/{output_of(2)}", kernel(racy=False))
    assert gate() == 0


def test_a_racy_test_that_stops_dumping_is_not_forgotten(nights):
    nights.dump(1)
    nights.scan()
    for day in (2, 3):
        nights.empty()
        nights.dump(day, case="b", racy=False)
        assert nights.gate()[0] == 1
        auditor.prune(nights.store, keep=1)
    assert "demo.py:11" in cli("summary", nights.store).stdout
    assert "Nearest common ancestor" in cli("explain", nights.store, nights.fault["fingerprint"]).stdout
    assert (nights.fault["first_seen"].day, nights.fault["seen"]) == (1, 1)


def test_only_the_newest_night_of_a_case_must_be_fully_checked(nights):
    damage(nights.dump(1, racy=False))
    nights.dump(1, "030000", racy=False)
    assert nights.gate() == (3,)
    nights.dump(2, racy=False)
    assert (nights.gate(), nights.scan().exit_code) == ((0,), 3)


@pytest.mark.parametrize("name", [f"a/{output(1)}", "a"])
def test_an_upload_that_was_under_way_leaves_no_gap(nights, name):
    (nights.add(name, kernel(racy=False)) / "dep_verify_dump" / "mem_rawtensor_access.csv").unlink()
    assert nights.gate() == (3,)
    nights.add(name, kernel(racy=False))
    assert nights.gate() == (0,)


def test_an_archive_that_cannot_be_opened_counts_until_a_later_night(nights):
    nights.dump(1, racy=False)
    (broken := nights.corpus / "2026-01-02.tar.gz").write_bytes(b"\x1f\x8b broken")
    os.utime(broken, (1767319200,) * 2)
    assert nights.gate() == (3,)
    nights.dump(3, racy=False)
    assert nights.gate() == (0,)


def test_dumps_without_a_time_have_that_of_their_archive(nights):
    folder = nights.add("a", kernel())
    with tarfile.open(packed := nights.store.with_name("a.tar"), "w") as archive:
        archive.add(folder, "a", filter=lambda member: setattr(member, "mtime", 0) or member)
    os.utime(packed, (1767319200,) * 2)
    for _ in range(2):
        auditor.scan(packed, nights.store)
    assert (nights.fault["first_seen"].timestamp(), nights.fault["seen"]) == (1767319200, 1)


def test_two_tests_of_one_kernel_in_one_output_folder(samples, nights):
    for name, time in (("up_gdr_medium", "020000"), ("up_gdr_small", "020030")):
        with (
            pa.input_stream(samples / "runtime" / "real" / f"{name}.tar.zst") as stream,
            tarfile.open(fileobj=stream, mode="r|") as archive,
        ):
            archive.extractall(nights.corpus, filter="data")
        (nights.corpus / name).rename(nights.corpus / output(1, time))
    assert [nights.scan(fail_on="new").exit_code for _ in range(2)] == [1, 1]
    [run] = json.loads(auditor.render_report(nights.store, "sarif"))["runs"]
    assert "error" in [result["level"] for result in run["results"]]


def test_graphs_and_superkernels_are_followed_across_builds(nights):
    copy_of("superkernel_relayed_event", nights.corpus / "sk_meta/1/model_48_1")
    copy_of("gather_chain", nights.corpus / output(1))
    faults = len(nights.scan().faults)
    nights.empty()
    copy_of("superkernel_relayed_event", nights.corpus / "sk_meta/2/model_48_1")
    for path in list(copy_of("gather_chain", nights.corpus / output(2)).rglob("*.json")):
        renamed = str(path.relative_to(nights.corpus)).replace("_09_", "_12_").replace("_009_", "_012_")
        os.renames(path, nights.corpus / renamed.replace("loop_1_", "loop_7_").replace("func0_5", "func0_31"))
    assert nights.scan().faults["state", "seen"].rows() == [("open", 2)] * faults


def test_polars_reads_the_new_tables(nights):
    nights.dump(1)
    run = nights.scan().run
    assert pl.read_parquet(nights.store / "faults")["run", "case", "state"].rows() == [(run, "a", "open")]
    assert pl.read_parquet(nights.store / "dumps")["dumped_at"].dt.to_string("%F %T %Z")[0] == "2026-01-01 02:00:00 UTC"

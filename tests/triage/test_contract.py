"""What opens and closes a fault, and what each gate then says."""

import json
import os
import shutil
import tarfile
from datetime import UTC, date, datetime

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
    nights.dump(2, racy=False)
    assert nights.gate() == (0, "fixed")
    assert nights.scan().exit_code == 1


def test_a_later_commit_fixes_it_minutes_later_and_a_retry_does_not(nights):
    for time, commit, racy, expected in (
        ("100000", "c1", True, (1, "new")),
        ("100200", "c1", False, (1, "new")),
        ("100500", "c2", False, (0, "fixed")),
    ):
        nights.dump(1, time, racy=racy)
        assert nights.gate(labels={"commit": commit}) == expected


def test_any_dump_of_a_build_that_shows_it_keeps_it_open(nights):
    for day, commit, racy, expected in (
        (1, "c1", True, (1, "new")),
        (3, "c1", False, (1, "new")),
        (4, "c2", False, (0, "fixed")),
        (6, "c2", True, (1, "open")),
    ):
        nights.dump(day, racy=racy)
        assert nights.gate(labels={"commit": commit}) == expected


@pytest.mark.parametrize("is_fixed", [False, True])
def test_an_earlier_commit_that_is_built_again_changes_nothing(nights, is_fixed):
    for day, commit in enumerate(("c1", "c2", "c1"), 1):
        nights.dump(day, racy=(commit == "c1") == is_fixed)
        outcome = nights.gate(labels={"commit": commit})
    assert (outcome, nights.fault["reopened"]) == ((0, "fixed") if is_fixed else (1, "new"), 0)


def test_records_order_commits_by_their_own_times(nights):
    nights.recorded(5, {"t": [kernel()]})
    nights.recorded(6, {"t": [kernel(racy=False)]}, commit_day=2)
    assert nights.gate() == (1, "new")
    assert json.loads(nights.fault["passed_labels"])["commit"] == "c2"


def test_a_time_in_a_name_is_never_later_than_the_files(nights):
    """The second host is in UTC+8, and dumps an hour after the first."""
    for time, hour, racy in (("020000", 2, True), ("110000", 3, False)):
        for path in nights.dump(1, time, racy=racy).rglob("*"):
            os.utime(path, (datetime(2026, 1, 1, hour, 1, tzinfo=UTC).timestamp(),) * 2)
    assert nights.gate() == (1, "new")
    assert nights.scan().dumps["dumped_at"].dt.to_string("%R").unique().sort().to_list() == ["02:00", "03:01"]


def test_a_dump_that_is_overwritten_goes_by_its_files(nights):
    for day, racy, expected in ((1, True, (1, "new")), (2, False, (0, "fixed")), (3, True, (1, "new"))):
        for path in nights.add("a", kernel(racy=racy)).rglob("*"):
            os.utime(path, (1e9 + day * 86400,) * 2)
        assert nights.gate() == expected
    assert nights.fault["reopened"] == 1


@pytest.mark.parametrize("time", ["015930", "020030"])
def test_a_clean_dump_of_the_same_night_closes_nothing(nights, time):
    for day, state in ((1, "new"), (2, "open")):
        nights.dump(day)
        nights.scan()
        nights.dump(day, time, racy=False)
        assert nights.gate() == (1, state)
    assert nights.fault["reopened"] == 0


def test_each_shape_that_showed_it_must_be_checked(nights):
    nights.dump(1)
    nights.dump(1, "020100", rows=32)
    nights.scan()
    for day, rows, expected in ((2, 128, (1, "open")), (3, 64, (1, "open")), (4, 32, (0, "fixed"))):
        nights.dump(day, racy=False, rows=rows)
        assert nights.gate() == expected


@pytest.mark.parametrize("flaw", [None, "failed", "damaged", "lost", "no dump", "rule ignored"])
def test_a_test_that_passed_with_whole_dumps_fixes_it_whatever_its_kernels(nights, flaw):
    nights.recorded(1, {"t": [kernel()]})
    nights.scan()
    kernels = [kernel("renamed", racy=False, rows=32), kernel("other", racy=False)] * (flaw != "no dump")
    run = nights.recorded(2, {"t": kernels}, outcome="failed" if flaw == "failed" else "passed")
    if change := {"damaged": damage, "lost": shutil.rmtree}.get(flaw):
        change(max(run.glob("*/output_*")))
    state = nights.gate(ignore="read-write-race" if flaw == "rule ignored" else None)[1]
    assert state == {None: "fixed", "no dump": "new"}.get(flaw, "open")


def test_two_nights_between_scans_hide_nothing(nights):
    for day in (1, 2, 3):
        nights.dump(day, racy=day > 1)
        assert day > 1 or nights.gate("new") == (0,)
    assert [nights.gate("new"), nights.gate("new")] == [(1, "new")] * 2
    nights.dump(3, "040000")
    assert nights.gate("new") == (1, "new")
    nights.dump(4)
    assert nights.gate("new") == (0, "open")


@pytest.mark.parametrize("as_sources", [False, True])
def test_a_racy_test_that_is_switched_off_is_no_news_the_next_morning(nights, as_sources):
    nights.dump(1)
    for day, code in ((1, 1), (2, 0)):
        nights.dump(day, case="b", racy=False)
        sources = sorted(nights.corpus.iterdir())[day - 1 :] if as_sources else nights.corpus
        assert auditor.scan(sources, nights.store, fail_on="new").exit_code == code
    assert nights.fault["state"] == "open"


def test_a_night_is_as_long_as_the_setting_says(nights):
    nights.dump(1, "020000")
    nights.dump(1, "075959", racy=False)
    assert [nights.gate(), nights.gate(night="5h")] == [(1, "new"), (0, "fixed")]
    nights.dump(1, "080000", racy=False)
    assert nights.gate() == (0, "fixed")


@pytest.mark.parametrize("keeps_old", [True, False])
@pytest.mark.parametrize("lack", ["whole files", "memory files", "the rule", "the case", "the kernel"])
def test_a_later_dump_that_proves_nothing_leaves_it_open(nights, lack, keeps_old):
    nights.dump(1)
    nights.scan()
    if not keeps_old:
        nights.empty()
    other = {"memory files": {"memory": False}, "the case": {"case": "b"}, "the kernel": {"name": "other"}}
    folder = nights.dump(2, racy=False, **other.get(lack, {}))
    if lack == "whole files":
        damage(folder)
    ignored = "read-write-race" if lack == "the rule" else None
    assert nights.gate(ignore=ignored) == (1, "open")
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
        nights.scan()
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
    assert nights.gate(full=True) == (1, "new" if in_one_scan and change != "upgrade" else "open")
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
        nights.scan()
    monkeypatch.setattr(runner, "severity_of", lambda *_: "warning")
    assert (nights.gate(full=True), nights.fault["severity"]) == ((0, "open"), "warning")
    monkeypatch.setattr(runner.Runner, "take", lambda *_: None)
    assert (nights.gate(full=True), nights.gate(), nights.fault["fixed_at"]) == (
        (0, "withdrawn"),
        (0, "withdrawn"),
        None,
    )
    assert auditor.diff(nights.store).totals["counts"]["fixed"] == 0
    monkeypatch.undo()
    nights.dump(3)
    assert (sorted(nights.gate("new")[1:]), auditor.history(nights.store)["reopened"].sum()) == (
        ["new", "withdrawn"],
        0,
    )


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
        assert (code, sorted(states)) == (1, ["open", "suppressed"][: 1 + program])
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
    nights.add(f"a/{output_of(24)}", kernel(racy=False))
    assert gate() == 3
    nights.add(f"a/{output_of(12)}", kernel(racy=False))
    assert gate() == 0


def test_an_empty_source_is_a_night_without_dumps_once_cases_are_missing(nights):
    nights.add(f"a/{output_of(30)}", kernel(racy=False))
    nights.scan()
    nights.empty()
    nights.corpus.mkdir()
    with pytest.raises(auditor.AuditorError, match="no trace found"):
        nights.scan(config=NIGHTLY, max_age="2d")
    for _ in range(2):
        outcome = cli("scan", nights.corpus, "--out", nights.store, "--config", NIGHTLY)
        assert (outcome.exit_code, "missing" in outcome.stdout) == (3, True)
    assert [cli(command, nights.store).exit_code for command in ("summary", "diff")] == [3, 3]
    assert all(auditor.render_report(nights.store, name) for name in ("html", "junit", "sarif", "markdown"))
    nights.add(f"a/{output_of(1)}", kernel(racy=False))
    assert nights.scan(config=NIGHTLY).exit_code == 0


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


@pytest.mark.parametrize("is_nameless", [False, True])
def test_a_gap_of_a_commit_is_filled_by_a_whole_dump_of_its_case_and_kernel(nights, is_nameless):
    def gate(commit):
        return nights.gate(labels={"commit": commit})

    cut = nights.dump(1, case="job-1/a", racy=False)
    damage(cut)
    if is_nameless:
        for path in (path for path in cut.rglob("*") if path.is_file()):
            path.write_bytes(b"\0" * 50)
    nights.dump(1, "020100", case="job-1/a", name="other", racy=False)
    assert gate("c1") == (3,)
    nights.dump(1, "030000", case="job-2/b", racy=False)
    assert gate("c1") == (3,)
    nights.dump(1, "040000", case="job-3/a", racy=False)
    assert gate("c1") == (0,)


def upload(nights, name, cases, time, kept=1.0):
    """An archive of clean dumps, of which the first part is `kept`."""
    nights.corpus.mkdir(exist_ok=True)
    with tarfile.open(path := nights.corpus / name, "w") as archive:
        for case in cases:
            archive.add(kernel(racy=False).save(nights.store.with_name("made")), f"{case}/{output(1, time)}")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept) // 512 * 512 + 100])
    os.utime(path, (datetime(2026, 1, 1, 5, tzinfo=UTC).timestamp(),) * 2)


@pytest.mark.parametrize("kept", [0, 0.5])
@pytest.mark.parametrize("commit", ["c1", None])
def test_a_cut_archive_is_made_up_for_by_its_whole_retry(nights, kept, commit):
    labels = {"commit": commit} if commit else {}
    upload(nights, "job-1.tar", "abc", "020000", kept)
    nights.dump(1, case="d", racy=False)
    assert nights.gate(labels=labels) == (3,)
    if kept:
        upload(nights, "job-2.tar", "xy", "020000")
        assert nights.gate(labels=labels) == (3,)
    upload(nights, "job-3.tar", "abc", "030000")
    assert nights.gate(labels=labels) == (0 if commit else 3,)


def test_a_cut_archive_counts_while_other_sources_are_scanned(nights):
    upload(nights, "a.tar", "abc", "020000", 0)
    nights.dump(1, case="d", racy=False)
    assert [nights.gate(), nights.gate(source="d")] == [(3,)] * 2
    upload(nights, "a.tar", "abc", "020000")
    assert nights.gate() == (0,)


@pytest.mark.parametrize("cases", ["a", "ab"])
def test_a_cut_upload_that_lost_a_record_is_made_up_for(nights, tmp_path, cases):
    run = nights.recorded(1, {case: [kernel(racy=False)] for case in cases}, branch="main")
    last = max(run.rglob("auditor_dump.json"))
    files = sorted((path for path in run.rglob("*") if path.is_file()), key=lambda path: (path == last, path))
    with tarfile.open(whole := tmp_path / "whole.tar", "w") as archive:
        for path in files:
            archive.add(path, path.relative_to(nights.corpus))
    with tarfile.open(whole) as archive:
        end = archive.getmembers()[-1].offset
    nights.empty()
    nights.corpus.mkdir()
    for job, data, code in ((1, whole.read_bytes()[: end + 100], 3), (2, whole.read_bytes(), 0)):
        (nights.corpus / f"job-{job}.tar").write_bytes(data)
        assert nights.gate() == (code,)
    assert set(nights.scan().dumps.drop_nulls("kind")["stream"]) == {"branch=main"}


def test_the_gaps_of_a_recorded_run_count_until_it_is_run_again(nights):
    nights.recorded(1, {"t": [kernel(racy=False)]}, gaps=["the run was killed"], branch="main")
    nights.recorded(2, {"t": [kernel(racy=False)]}, branch="dev")
    assert nights.gate() == (3,)
    assert "the run was killed" in cli("diff", nights.store).stdout
    nights.recorded(1, {"t": [kernel(racy=False)]}, hour=3, branch="main")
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


@pytest.mark.parametrize("clean", [(1, "second"), (2, "first")])
def test_a_fault_of_another_kernel_takes_no_suppression(nights, clean):
    """Loops that their author has not named are called alike in every kernel."""
    racy, whole = ("scatter_overwrites_input", "change_by_scatter"), ("producer_consumer", "prod_cons")
    for at, (day, name, (example, own)) in enumerate(((1, "first", racy), (2, "second", racy), (*clean, whole))):
        program = copy_of(example, nights.corpus / "a" / output(day, f"02000{at}")) / "program.json"
        program.write_text(program.read_text().replace(own, name))
    code, *states = nights.gate(select="program", suppress=[{"kernel": "first", "reason": "known"}])
    assert (code, sorted(states)) == (1, ["new", "suppressed"])


def test_of_two_races_that_take_the_place_of_one_the_second_is_new(nights):
    nights.add(f"a/{output(1)}", writers(10))
    entry = {"fingerprint": nights.scan().violations["fingerprint"][0], "reason": "known"}
    nights.add(f"a/{output(2)}", writers(-9, 11, 12))
    code, *states = nights.gate("new", suppress=[entry])
    assert (code, sorted(states)) == (1, ["new", "suppressed"])


def test_the_commits_of_one_source_do_not_order_those_of_another(nights):
    for day, source, commit, racy in ((1, "b", "c2", False), (2, "a", "c1", False), (3, "a", "c2", True)):
        nights.dump(day, case=f"{source}/t", racy=racy)
        outcome = nights.gate(source=source, labels={"commit": commit})
    assert outcome == (1, "new")


def test_an_earlier_commit_stays_earlier_in_a_scan_of_a_subfolder(nights):
    for day, source, commit, racy in ((1, "", "c1", False), (2, "", "c2", True), (3, "a", "c1", False)):
        nights.dump(day, case="a/t", racy=racy)
        outcome = nights.gate(source=source, labels={"commit": commit})
    assert outcome == (1, "new")

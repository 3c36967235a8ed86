"""Labels that tell cases apart, in new stores and in those of a release that knew none."""

import json
import os
import shutil
from datetime import UTC, datetime

import pytest

import auditor
from auditor.store.schema import LEDGER, manifest_path, table_path
from auditor.triage.ledger import forgetting
from tests.triage.helpers import damage, kernel, output, output_of

MAIN, DEV = {"branch": "main"}, {"branch": "dev"}


def night_of(nights, day, labels, racy=False, case="a", **settings):
    """The case and state of each fault, after a dump and a scan."""
    nights.dump(day, case=case, racy=racy)
    return nights.scan(labels=labels, **settings).faults["case", "state"].rows()


@pytest.mark.parametrize("keeps_old", [True, False])
@pytest.mark.parametrize(("case", "other"), [("a", "a/branch=dev"), (".", "branch=dev")])
def test_branches_that_share_a_path_close_only_their_own_faults(nights, keeps_old, case, other):
    for day, branch, racy, expected in (
        (1, "main", True, {case: "open"}),
        (2, "dev", False, {case: "open"}),
        (3, "dev", True, {case: "open", other: "open"}),
        (4, "main", False, {case: "fixed", other: "open"}),
        (5, "dev", False, {case: "fixed", other: "fixed"}),
    ):
        assert night_of(nights, day, {"branch": branch, "commit": f"c{day}"}, racy, case) == [*expected.items()]
        auditor.prune(nights.store, keep=1)
        if not keeps_old:
            nights.empty()
    assert auditor.history(nights.store)["seen", "checked", "reopened"].rows() == [(1, 2, 0)] * 2


@pytest.mark.parametrize(
    ("first", "second", "cases"),
    [
        ({"commit": "1", "job": "1"}, {"commit": "2", "job": "2"}, ["a"]),
        ({"branch": 'a"\\é'}, {"branch": 'a"\\é'}, ["a"]),
        ({"chip": "910b", "GIT_BRANCH": "x"}, {"chip": "950", "GIT_BRANCH": "y"}, ["a", "a/GIT_BRANCH=y/chip=950"]),
        ({}, {"branch": "main", "chip": "910b"}, ["a"]),
        ({"branch": "origin/master", "chip": "910b"}, {}, ["a"]),
        ({}, {"branch": "dev"}, ["a", "a/branch=dev"]),
        ({"branch": "dev"}, {}, ["a", "a/branch="]),
        ({}, {"branch": "refs/heads/main"}, ["a"]),
        ({}, {"branch": "backport/main"}, ["a", "a/branch=backport/main"]),
    ],
)
def test_which_labels_tell_cases_apart(nights, first, second, cases):
    night_of(nights, 1, first, racy=True)
    assert night_of(nights, 2, second) == [("a", "open" if cases[1:] else "fixed")]
    assert nights.scan().dumps["case"].unique().sort().to_list() == cases


def test_a_label_counts_from_the_scan_that_lists_it(nights):
    night_of(nights, 1, {"target": "x"}, racy=True)
    assert night_of(nights, 2, {"target": "y"}) == [("a", "fixed")]
    assert night_of(nights, 3, {"target": "y"}, racy=True, case_labels=["target"]) == [("a", "open")]
    assert night_of(nights, 4, {"target": "x"}, case_labels=["target"]) == [("a", "open")]
    assert night_of(nights, 5, {"target": "y"}, case_labels=["target"]) == [("a", "fixed")]


def test_one_scan_without_case_labels_changes_nothing_for_the_next(nights):
    night_of(nights, 1, MAIN, racy=True)
    assert night_of(nights, 2, DEV, case_labels=[]) == [("a", "fixed")]
    auditor.prune(nights.store, keep=1)
    assert night_of(nights, 3, DEV, racy=True) == [("a", "open"), ("a/branch=dev", "open")]


@pytest.mark.parametrize("other", ["dev", "main"])
def test_a_path_that_looks_like_a_label_keeps_its_case(nights, other):
    night_of(nights, 1, DEV, racy=True, case="a/branch=dev")
    night_of(nights, 2, {"branch": other}, case="b")
    assert night_of(nights, 3, DEV, case="a/branch=dev") == [("a/branch=dev", "fixed")]


def test_a_branch_has_its_own_gaps_and_can_be_retired(nights):
    night_of(nights, 1, {"branch": "main"})
    night_of(nights, 2, {"branch": "dev"}, racy=True)
    damage(nights.dump(3))
    nights.scan(labels={"branch": "dev"})
    night_of(nights, 4, {"branch": "main"})
    assert auditor.diff(nights.store).cases("unchecked")["case"].to_list() == ["a/branch=dev"]
    for case, expected in (("a", (1, "open")), ("*branch=dev", (0, "suppressed"))):
        assert nights.gate(suppress=[{"case": case, "retired": True, "reason": "gone"}]) == expected


def test_a_branch_keeps_its_case_in_a_damaged_ledger_and_a_scan_of_one_folder(nights):
    night_of(nights, 1, {"branch": "main"}, case="b")
    night_of(nights, 2, {"branch": "dev"}, racy=True)
    nights.empty()
    night_of(nights, 3, {"branch": "main"})
    auditor.prune(nights.store, keep=1)
    (nights.store / table_path("sightings", auditor.open_store(nights.store).runs[-1])).write_bytes(b"cut")
    assert night_of(nights, 4, {"branch": "main"}) == [("a/branch=dev", "open")]
    nights.empty()
    faults = auditor.scan(nights.dump(5, racy=False).parent, nights.store, labels={"branch": "dev"}).faults
    assert faults["case", "state"].rows() == [("a/branch=dev", "fixed")]


def test_two_runs_are_compared_whatever_their_branches(nights):
    for day, branch in enumerate(("main", "dev"), 1):
        night_of(nights, day, {"branch": branch}, racy=True)
        nights.empty()
    compared = auditor.diff(nights.store, baseline=auditor.open_store(nights.store).runs[0])
    assert compared.faults["state"].to_list() == ["unresolved"]


def retiring(case):
    return [{"case": case, "retired": True, "reason": "gone"}]


@pytest.mark.parametrize("first", ["dev", "main"])
@pytest.mark.parametrize(
    ("pattern", "state"), [("*branch=dev", "suppressed"), ("*branch=de", "open"), ("a/*/*/*", "open")]
)
def test_a_label_selects_its_cases_whether_plain_or_not(nights, first, pattern, state):
    night_of(nights, 1, {"branch": first, "chip": "910b"})
    night_of(nights, 2, DEV | {"chip": "910b"}, racy=True)
    night_of(nights, 3, DEV | {"chip": "950"}, racy=True)
    night_of(nights, 4, MAIN | {"chip": "910b"}, racy=True)
    for entries in (retiring(pattern), [{"case": pattern, "reason": "known"}]):
        faults = nights.scan(suppress=entries).faults.sort("first_seen")
        assert faults["state"].to_list() == [state, state, "open"]


def test_a_pattern_without_the_label_sees_the_plain_case_as_it_is(nights):
    night_of(nights, 1, MAIN, racy=True)
    assert nights.gate(suppress=[{"case": "a/*", "reason": "known"}]) == (1, "new")


@pytest.mark.parametrize(
    ("case", "pattern", "state"),
    [("a", "a*", "suppressed"), ("a", "a", "new"), ("a", "*dev*", "new"), (".", "b*", "new")],
)
def test_a_pattern_without_the_label_does_not_look_into_it(nights, case, pattern, state):
    night_of(nights, 1, MAIN, case=case)
    night_of(nights, 2, DEV, racy=True, case=case)
    assert nights.gate(suppress=[{"case": pattern, "reason": "known"}])[1] == state


def test_an_entry_for_short_lived_branches_retires_a_later_one_only_once_it_is_missing(nights):
    entries = retiring("*branch=pr-*")
    recent_dump(nights, 3)
    nights.scan(labels=MAIN, suppress=entries)
    recent_dump(nights, 2, racy=True)
    for _ in range(2):
        assert nights.gate(labels={"branch": "pr-7"}, suppress=entries) == (1, "new")
    recent_dump(nights, 0)
    assert nights.gate(labels=MAIN, suppress=entries, max_age="36h") == (0, "suppressed")


def unchecked(nights, labels):
    nights.scan(labels=labels)
    return auditor.diff(nights.store).cases("unchecked")["case"].to_list()


def test_only_its_own_branch_makes_up_for_a_gap_at_the_same_path(nights):
    def overwritten(minute, labels, is_whole=True):
        shutil.rmtree(nights.corpus, ignore_errors=True)
        folder = nights.add("a", kernel(racy=False))
        if not is_whole:
            damage(folder)
        for path in folder.rglob("*"):
            os.utime(path, (1.7e9 + 60 * minute,) * 2)
        return unchecked(nights, labels)

    assert overwritten(1, MAIN) == []
    assert overwritten(2, DEV, is_whole=False) == ["a/branch=dev"]
    assert overwritten(3, MAIN) == ["a/branch=dev"]
    assert overwritten(4, DEV) == []


def corrupt_archive(nights, name, day):
    (path := nights.corpus / name).write_bytes(b"\x1f\x8b\x08junk")
    os.utime(path, (datetime(2026, 1, day, tzinfo=UTC).timestamp(),) * 2)


@pytest.mark.parametrize(("name", "case"), [("suite/a/output_1.tar.gz", "suite/a"), ("suite.tar.gz", "suite.tar.gz")])
@pytest.mark.parametrize(("own", "other", "ending"), [(DEV, MAIN, "/branch=dev"), (MAIN, DEV, "")])
def test_only_its_own_branch_makes_up_for_a_corrupt_archive(nights, name, case, own, other, ending):
    below = "suite.tar.gz/a" if case.endswith("gz") else case
    night_of(nights, 1, MAIN, case="suite/a")
    corrupt_archive(nights, name, 2)
    assert unchecked(nights, own) == [case + ending]
    for day, labels, expected in ((3, other, [case + ending]), (4, own, [])):
        if below == case:
            nights.dump(day, case=case, racy=False)
        else:
            folder = nights.store.with_name(f"night-{day}")
            kernel(racy=False).save(folder / "a" / output(day))
            shutil.make_archive(nights.corpus / f"job-{day}" / "suite", "gztar", folder)
        assert unchecked(nights, labels) == expected


def scan_as_before(nights, labels, **settings):
    """Leaves the run as a release does that tells no cases apart by labels."""
    results = nights.scan(labels=labels, case_labels=[], **settings)
    path = nights.store / manifest_path(results.run)
    manifest = json.loads(path.read_text())
    del manifest["ledger"]["variants"], manifest["settings"]["case_labels"]
    path.write_text(json.dumps(manifest))
    return results


def recent_dump(nights, days_ago, racy=False, case="a"):
    nights.add(f"{case}/{output_of(24 * days_ago + 1)}", kernel(racy=racy))


def earlier_nights(nights, story, last=0, **settings):
    """Each word is a night's branch, `-` for none, with a `!` if its dump is racy."""
    for days_ago, word in reversed(list(enumerate(reversed(story.split()), last))):
        recent_dump(nights, days_ago, racy=word.endswith("!"))
        results = scan_as_before(nights, {} if word[0] == "-" else {"branch": word.rstrip("!")}, **settings)
    return results


@pytest.mark.parametrize("story", ["main fix-7! main main", "-! develop develop", "main pr-1 main", "main! dev"])
@pytest.mark.parametrize("labels", [{}, MAIN, DEV])
def test_an_upgrade_changes_no_fault_and_no_case(nights, story, labels):
    gate = {"max_age": "36h", "fail_on": "open"}
    before = earlier_nights(nights, story, **gate)
    for _ in range(2):
        after = nights.scan(labels=labels, **gate)
        assert (before.exit_code, after.exit_code) == (0, 0)
        assert after.faults.drop("last_run").equals(before.faults.drop("last_run"))
        assert after.dumps["case"].unique().to_list() == ["a"]


@pytest.mark.parametrize(
    ("story", "max_age", "plain"),
    [
        ("main! dev!", None, "main"),
        ("dev! main! dev!", "36h", "main"),
        ("main! dev! dev! dev!", None, "main"),
        ("main! dev! dev! dev!", "36h", "dev"),
        ("-! dev! dev! dev!", None, "dev"),
        ("-! dev! -!", None, "main"),
        ("dev! fix!", None, "dev"),
    ],
)
def test_after_an_upgrade_the_trunk_or_the_branch_in_use_closes_earlier_faults(nights, story, max_age, plain):
    earlier_nights(nights, story, last=2)
    nights.scan(max_age=max_age)
    auditor.prune(nights.store, keep=1)
    for days_ago, branch, state in ((1, {"main": "dev", "dev": "main"}[plain], "open"), (0, plain, "fixed")):
        recent_dump(nights, days_ago)
        assert nights.scan(labels={"branch": branch}, max_age=max_age).faults["case", "state"].rows() == [("a", state)]


def test_after_an_upgrade_a_suppression_stays_with_the_trunk(nights):
    accepted = [{"case": "a", "reason": "known"}]
    earlier_nights(nights, "main! dev!", last=1, suppress=accepted)
    recent_dump(nights, 0, racy=True)
    assert nights.gate(labels=MAIN, suppress=accepted) == (0, "suppressed")
    assert nights.gate(suppress=retiring("*branch=dev")) == (1, "open")


@pytest.mark.parametrize(("key", "values"), [("chip", ("910b", "950")), ("branch", ("main", "dev"))])
def test_after_an_upgrade_a_value_keeps_the_cases_that_it_alone_had(nights, monkeypatch, key, values):
    monkeypatch.setattr(forgetting, "REMEMBERED", {True: 0, False: 0})
    for days_ago in range(4, -1, -1):
        for value in values:
            recent_dump(nights, days_ago, case=f"on-{value}")
            if days_ago == 4:
                scan_as_before(nights, {key: value})
            else:
                results = nights.scan(labels={key: value}, max_age="36h", fail_on="open")
                assert results.dumps["case"].to_list() == [f"on-{value}"]
            nights.empty()
    assert results.exit_code == 0


def test_after_an_upgrade_an_unlabelled_dump_stays_with_the_trunk(nights):
    for day, case, labels in ((1, "a", MAIN), (1, "t", DEV)):
        nights.dump(day, case=case, racy=False)
        scan_as_before(nights, labels)
    assert night_of(nights, 2, {}, racy=True, case="t") == [("t/branch=main", "open")]
    assert night_of(nights, 3, DEV, case="t") == [("t/branch=main", "open")]
    assert night_of(nights, 4, MAIN, case="t") == [("t/branch=main", "fixed")]


def test_after_an_upgrade_unlabelled_dumps_count_as_the_chip_that_had_their_case(nights):
    for day, case, labels in ((1, "t", {"chip": "910b"}), (4, "a", {})):
        nights.dump(day, case=case, racy=case == "t")
        scan_as_before(nights, labels)
    assert night_of(nights, 5, {}, case="t") == [("t", "fixed")]


def test_after_an_upgrade_a_corrupt_archive_of_the_past_stays_there(nights):
    for day, labels in enumerate((MAIN, DEV, MAIN), 1):
        nights.dump(day, racy=False)
        if labels == DEV:
            corrupt_archive(nights, "a/output_1.tar.gz", day)
        scan_as_before(nights, labels)
    assert unchecked(nights, MAIN) == []


@pytest.mark.parametrize("keeps_old", [True, False])
def test_a_branch_closes_its_fault_after_a_scan_by_an_older_release(nights, keeps_old):
    night_of(nights, 1, MAIN)
    night_of(nights, 2, DEV, racy=True)
    # All that such a release reads is `naming`, and it must take from that to make the cases anew.
    path = nights.store / manifest_path(auditor.open_store(nights.store).runs[-1])
    manifest = json.loads(whole := path.read_text())
    del manifest["ledger"]["variants"]
    path.write_text(json.dumps(manifest))
    if not keeps_old:
        nights.empty()
    nights.dump(3, racy=False)
    assert scan_as_before(nights, MAIN).faults["case"].to_list() == ["a"]
    path.write_text(whole)
    assert night_of(nights, 4, MAIN) == [("a/branch=dev", "open")]
    assert night_of(nights, 5, DEV) == [("a/branch=dev", "fixed")]


def test_a_lost_ledger_is_of_no_branch(nights):
    night_of(nights, 1, DEV, racy=True)
    night_of(nights, 2, MAIN)
    nights.empty()
    nights.dump(3, case="b", racy=False)
    run = nights.scan(labels=DEV).run
    auditor.prune(nights.store, keep=1)
    for table in LEDGER:
        (nights.store / table_path(table, run)).write_bytes(b"cut")
    assert unchecked(nights, DEV) == [f"lost-ledger/{run}"]
    nights.scan(labels=DEV, case_pattern="(.+)/output")
    assert unchecked(nights, DEV) == [f"lost-ledger/{run}"]

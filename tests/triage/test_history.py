"""`history`, `diff` and the gate's own output."""

import json
import re
from datetime import date

import pytest

import auditor
from auditor import AuditorError
from tests.support import EXAMPLES
from tests.triage.helpers import Bucket, cli, damage, kernel, output, states


@pytest.fixture(scope="module")
def flaky(tmp_path_factory):
    nights = Bucket(tmp_path_factory.mktemp("flaky"))
    for day, racy in enumerate((False, True, True, False, False, True, False), 1):
        nights.dump(day, racy=racy)
        nights.scan(labels={"commit": f"c{day}"})
    return nights


def test_history_tells_a_life_by_nights_and_commits(flaky):
    fingerprint = flaky.fault["fingerprint"]
    [fault] = json.loads(cli("history", flaky.store, fingerprint[:4], "--json").stdout)
    dumps = "clean", "first", "passed", "opened", "last", "fixed"
    assert [fault[f"{dump}_labels"]["commit"] for dump in dumps] == ["c1", "c2", "c5", "c6", "c6", "c7"]
    assert [fault[key] for key in ("state", "reopened", "seen", "checked")] == ["fixed", 1, 3, 6]
    assert fault["spells"][0] == {"opened_at": "2026-01-02T02:00:00Z", "fixed_at": "2026-01-04T02:00:00Z"}
    printed = cli("history", flaky.store, fingerprint).stdout
    assert re.search(r"Last clean +2026-01-01 02:00 \(commit=c1\)", printed)
    assert "in 3 of 6 checks" in printed
    assert re.search(rf"{fingerprint} +fixed .* 1 +3 of 6", cli("history", flaky.store).stdout)


def test_history_refuses_what_it_does_not_know(flaky):
    assert auditor.history(flaky.store, case="b*").is_empty()
    for fingerprint, complaint in (("0000", "no fault has"), ("xyz", "is no fingerprint")):
        with pytest.raises(AuditorError, match=complaint):
            auditor.history(flaky.store, fingerprint)


def test_the_trend_counts_each_open_fault_once_a_night(flaky):
    trend = auditor.diff(flaky.store).open_per_night()
    assert (trend["night"][0], trend["error"].to_list()) == (date(2026, 1, 1), [0, 1, 1, 0, 0, 1, 0])


def test_runs_are_chosen_by_date_or_prefix(flaky):
    store = auditor.open_store(flaky.store)
    last = store.runs[-1]
    assert {store.run(given).run for given in (last[:20], last[:8], f"{last[:4]}-{last[4:6]}-{last[6:8]}")} == {last}
    assert cli("diff", flaky.store, "--baseline", store.runs[0][:-3], "--run", store.runs[1][:-3]).exit_code == 1
    with pytest.raises(AuditorError, match="no finished run 1999-01-01"):
        store.run("1999-01-01")


def test_a_baseline_compares_just_two_runs(flaky):
    runs = auditor.open_store(flaky.store).runs

    def compared(baseline, run):
        return auditor.diff(flaky.store, baseline=runs[baseline], run=runs[run]).causes["state"].to_list()

    assert [compared(*pair) for pair in ((0, 1), (1, 5), (1, 3), (3, 4), (3, 1))] == [
        ["new"],
        ["unresolved"],
        ["resolved"],
        [],
        ["new"],
    ]


def test_two_stores_and_two_dumps(tmp_path):
    fixed, racy, broken = (kernel(racy=name == "racy").save(tmp_path / name) for name in ("fixed", "racy", "broken"))
    damage(broken)
    for dump in (fixed, racy):
        auditor.scan(dump, tmp_path / f"{dump.name}-store")
    assert cli("diff", tmp_path / "fixed-store", tmp_path / "racy-store").exit_code == 1
    for first, second, expected in (
        (racy, fixed, (0, "resolved")),
        (fixed, racy, (1, "new")),
        (racy, racy, (0, "unresolved")),
        (racy, broken, (3, "not_rechecked")),
        (tmp_path / "racy-store", fixed, (0, "resolved")),
    ):
        compared = auditor.diff(first, second)
        assert (compared.exit_code, *compared.causes["state"]) == expected
    assert "RESOLVED: 1 cause" in cli("diff", racy, fixed).stdout
    assert auditor.diff(EXAMPLES, EXAMPLES).totals["counts"]["unresolved"] == len(auditor.check(EXAMPLES).faults)


def test_the_gate_tells_what_is_new_then_open_fixed_and_missing(nights):
    nights.one_of_each_state()
    for _ in range(2):
        scanned = cli("scan", nights.corpus, "--out", nights.store, "--fail-on", "open", "--max-age", "36h")
        for printed in (scanned.stdout, cli("diff", nights.store).stdout):
            told = re.findall(r"(?m)^(new|open|fixed|missing) (?:error read-write-race in )?(\w+)", printed)
            assert told == [("new", "arrived"), ("open", "old"), ("fixed", "mended"), ("missing", "silent")]
            assert printed.startswith("NEW: 1 cause")
    document = json.loads(cli("diff", nights.store, "--json").stdout)
    assert (document["missing_cases"][0]["case"], document["open"][0]["seen"]) == ("silent", 2)


def test_a_fix_is_told_until_the_next_night(nights):
    for day, expected in ((1, [("demo", "new")]), (2, [("demo", "fixed")]), (3, [])):
        nights.dump(day, racy=day == 1)
        nights.scan()
        assert states(nights.store) == expected


def test_a_check_under_a_gate_fails_only_for_what_stands(nights):
    nights.dump(1)
    assert cli("check", nights.corpus, "--fail-on", "new").stdout.startswith("FAIL")
    nights.add(f"a/{output(2)}", kernel(racy=False))
    checked = cli("check", nights.corpus, "--fail-on", "open")
    assert (checked.exit_code, checked.stdout[:4]) == (0, "PASS")

from datetime import date

import pytest

import auditor
from auditor import AuditorError
from tests.support import EXAMPLES, REPOSITORY, comparable
from tests.triage.helpers import cli, damage, kernel, output_of, states


def test_editing_suppressions_needs_no_new_audit(nights):
    nights.add("a", kernel())
    plain = nights.scan()
    entry = {"fingerprint": plain.violations["fingerprint"][0], "reason": "known"}
    marked = nights.scan(suppress=[entry])
    assert (marked.manifest["audited"], marked.exit_code) == (0, 0)
    assert marked.traces["verdict", "errors"].rows() == [("clean", 0)]
    assert marked.violations["suppressed"].to_list() == ["known"]
    assert (marked.manifest["totals"]["findings"]["error"], marked.manifest["totals"]["suppressed"]) == (0, 1)
    assert states(nights.store) == [("demo", "suppressed")]
    assert comparable(marked) == comparable(auditor.check(nights.corpus, suppress=[entry]))

    again = nights.scan()
    assert (again.manifest["audited"], again.exit_code, comparable(again)) == (0, 1, comparable(plain))
    assert states(nights.store) == [("demo", "new")]


@pytest.mark.parametrize(
    ("selectors", "status"),
    [
        ({"rule": "read-write-race"}, "used"),
        ({"kernel": "de*", "tensor": "t.p"}, "used"),
        ({"kernel": "demo", "expires": date(2999, 1, 1)}, "used"),
        ({"kernel": "demo", "rule": "write-write-race"}, "unused"),
        ({"kernel": "dem"}, "unused"),
        ({"case": "test_sel*", "source": "kernels/demo.py:11"}, "used"),
        ({"source": "demo.py"}, "used"),
        ({"source": "demo.py:1"}, "unused"),
        ({"source": "emo.py"}, "unused"),
        ({"case": "other"}, "unused"),
        ({"tensor": "..*"}, "unused"),
        ({"kernel": "demo", "expires": date(2020, 1, 1)}, "expired"),
    ],
)
def test_selectors(tmp_path, selectors, status):
    results = auditor.check(kernel(tensor="t.p").save(tmp_path), suppress=[selectors | {"reason": "why"}])
    assert [entry["status"] for entry in results.manifest["suppressions"]] == [status]
    assert results.exit_code == (status != "used")


def test_a_suppressed_error_leaves_a_damaged_trace_incomplete():
    results = auditor.check(EXAMPLES / "gather_chain", suppress=[{"kernel": "*", "reason": "why"}])
    assert (results.traces["verdict"][-1], results.exit_code) == ("incomplete", 3)


def test_an_accepted_gap_passes_but_is_not_called_clean(nights):
    damage(nights.dump(1, racy=False))
    nights.dump(1, case="b")
    entry = {"case": "*", "gaps": True, "reason": "old release"}
    assert nights.gate(suppress=[entry]) == (1, "new")
    results = nights.scan(suppress=[entry, {"case": "b", "reason": "known"}])
    assert (results.exit_code, results.manifest["diff"]["exit_code"], results.manifest["totals"]["unchecked"]) == (
        0,
        0,
        0,
    )
    assert (results.traces["verdict"][0] != "clean", results.dumps["accepted"].to_list()) == (
        True,
        ["old release", None],
    )
    assert "<error" not in auditor.render_report(nights.store, "junit")
    assert nights.gate(suppress=[entry | {"expires": date(2020, 1, 1)}, {"case": "b", "reason": "known"}])[0] == 3


def test_a_retired_case_is_not_missed_but_counts_if_it_dumps_again(nights):
    settings = {"max_age": "36h", "suppress": [{"case": "a", "retired": True, "reason": "test removed"}]}
    nights.dump(1)
    damage(nights.dump(1, "030000"))
    assert nights.gate(**settings) == (1, "new")
    nights.add(f"b/{output_of(2)}", kernel(racy=False))
    assert [nights.gate(**settings), nights.gate(**settings)] == [(0, "suppressed")] * 2
    nights.add(f"a/{output_of(1)}", kernel())
    assert [nights.gate(**settings), nights.gate(**settings)] == [(1, "new")] * 2
    assert "Suppression unused (case a)" in cli("summary", nights.store).stdout


@pytest.mark.parametrize("selector", [{"case": "release-*"}, {"stream": "branch=release-*"}])
def test_a_retired_pattern_does_not_cover_a_new_branch(nights, selector):
    def gate(**settings):
        pattern = r"corpus/(?P<branch>[^/]+)/" if "stream" in selector else None
        return nights.gate(suppress=[selector | {"retired": True, "reason": "gone"}], label_pattern=pattern, **settings)

    nights.dump(1, case="release-1/a")
    nights.dump(1, case="release-1/b", racy=False)
    assert gate() == (1, "new")
    nights.dump(2, case="release-1/b", racy=False)
    assert gate() == (0, "suppressed")
    nights.add(f"release-2/a/{output_of(1)}", kernel())
    assert [gate(), gate(max_age="36h"), gate(max_age="1m")] == [(1, "suppressed", "new")] * 3


def test_a_retired_stream_that_has_ended_is_not_missed_but_its_faults_and_gaps_count(nights):
    def gate(*more):
        entries = [{"stream": "branch=old", "reason": "gone"} | entry for entry in ({"retired": True}, *more)]
        return nights.gate(suppress=entries, labels={"branch": "old"}, max_age="36h")

    nights.dump(1, racy=False)
    assert gate() == (0,)
    damage(nights.dump(1, case="b"))
    assert [gate(), gate({"gaps": True})] == [(3,), (0,)]
    nights.dump(1, case="c")
    assert [gate({"gaps": True}), gate({"gaps": True}, {})] == [(1, "new"), (0, "suppressed")]


def test_a_retired_pattern_does_not_cover_a_cut_archive_of_the_newest_build(nights):
    nights.dump(1, racy=False)
    (nights.corpus / "release-2.tar.gz").write_bytes(b"\x1f\x8b broken")
    assert nights.gate(suppress=[{"case": "release-*", "retired": True, "reason": "gone"}]) == (3,)


@pytest.mark.parametrize(
    ("stream", "is_fitting"),
    [
        *((one, True) for one in ("branch=dev,soc=950", "soc=950", "soc=9*, branch=dev", "dev", "*dev*")),
        *((one, False) for one in ("branch=de", "branch=dev,soc=910b", "oc=950", "main")),
    ],
)
def test_a_stream_is_selected_by_some_of_its_labels(tmp_path, stream, is_fitting):
    entries, labels = [{"stream": stream, "reason": "why"}], {"branch": "dev", "soc": "950", "commit": "main"}
    assert auditor.check(kernel().save(tmp_path), suppress=entries, labels=labels).exit_code == (not is_fitting)


def test_a_suppressed_deadlock_takes_its_gap_along():
    dump = REPOSITORY / "tests" / "snapshots" / "deadlock" / "dump"
    assert auditor.check(dump).exit_code == 1
    assert auditor.check(dump, suppress=[{"rule": "deadlock", "reason": "known"}]).exit_code == 0
    assert auditor.check(dump, ignore="deadlock", suppress=[{"kernel": "*", "reason": "known"}]).exit_code == 3


def test_unused_and_expired_entries_are_reported(tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text(
        '[[suppress]]\nkernel = "war_*"\nreason = "old"\nexpires = 2020-01-31\n'
        '[[suppress]]\ntensor = "q"\nreason = "idle"'
    )
    printed = cli("check", EXAMPLES / "war_buffer", "--config", config).stdout
    assert "Suppression expired on 2020-01-31 (kernel war_*)" in printed
    assert "Suppression unused (tensor q): idle" in printed


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ('kernel = "k"', "missing required field `reason`"),
        ('kernel = "k"\nreason = " "', "reason"),
        ('reason = "r"', "needs one of rule, kernel"),
        ('rule = "write-race"\nreason = "r"', "no rule 'write-race'"),
        ('fingerprint = "12"\nreason = "r"', "fingerprint"),
        ('rule = "deadlock"\ngaps = true\nreason = "r"', "selects by kernel, case, stream, not by rule"),
        ('retired = true\nreason = "r"', "needs one of case"),
        ('kernal = "k"\nreason = "r"', "unknown field `kernal`"),
        ('kernel = "k"\nreason = "r"\nexpires = "soon"', "expires"),
    ],
)
def test_a_bad_entry_is_named(tmp_path, entry, complaint):
    (tmp_path / "bad.toml").write_text(f"[[suppress]]\n{entry}")
    with pytest.raises(AuditorError, match=r"bad\.toml: .*suppress\[0\]") as raised:
        auditor.check(EXAMPLES, config=tmp_path / "bad.toml")
    assert complaint in str(raised.value)

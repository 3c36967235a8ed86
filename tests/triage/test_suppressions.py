from datetime import date

import pytest

import auditor
from auditor import AuditorError
from tests.support import EXAMPLES, comparable
from tests.triage.helpers import cli, kernel, states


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
        ('kernal = "k"\nreason = "r"', "unknown field `kernal`"),
        ('kernel = "k"\nreason = "r"\nexpires = "soon"', "expires"),
    ],
)
def test_a_bad_entry_is_named(tmp_path, entry, complaint):
    (tmp_path / "bad.toml").write_text(f"[[suppress]]\n{entry}")
    with pytest.raises(AuditorError, match=r"bad\.toml: .*suppress\[0\]") as raised:
        auditor.check(EXAMPLES, config=tmp_path / "bad.toml")
    assert complaint in str(raised.value)

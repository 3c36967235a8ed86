"""A change against the streams of a store."""

import json

import pytest

import auditor
from auditor import AuditorError
from tests.triage.helpers import Bucket, cli, damage, kernel


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """On main one kernel races, one is fixed, one is accepted, and one dump is damaged. On dev another races."""
    nights = Bucket(tmp_path_factory.mktemp("against"))
    for day in (1, 2):
        for name in ("open", "fixed", "accepted"):
            nights.dump(day, case=name, name=name, racy=name != "fixed" or day == 1)
    damage(nights.dump(2, case="torn", racy=False))
    nights.scan(labels={"branch": "main", "soc": "910b"})
    nights.dump(3, name="dev")
    nights.scan(
        labels={"branch": "dev", "soc": "910b"}, max_age="22h", suppress=[{"kernel": "accepted", "reason": "known"}]
    )
    return nights.store


@pytest.mark.parametrize(
    ("name", "labels", "code"),
    [
        *((name, ["branch=main"], code) for name, code in (("open", 0), ("accepted", 0), ("fixed", 1), ("dev", 1))),
        ("other", [], 1),
        ("dev", [], 0),
        ("dev", ["soc=910b", "commit=new", "job=12"], 0),
        ("open", ["branch=dev", "soc=910b"], 1),
    ],
)
def test_an_error_fails_unless_the_chosen_streams_have_it(store, tmp_path, name, labels, code):
    files = {path: path.stat().st_mtime_ns for path in store.rglob("*")}
    checked = cli("check", kernel(name).save(tmp_path), "--against", store, *(f"--label={label}" for label in labels))
    assert (checked.exit_code, checked.stdout[:4]) == (code, "FAIL" if code else "PASS")
    assert f"Left out: {1 - code} cause" in checked.stdout
    assert {path: path.stat().st_mtime_ns for path in store.rglob("*")} == files


@pytest.mark.parametrize("labels", [{"branch": "mian"}, {"brnch": "main"}, {"branch": "main", "soc": "950"}])
def test_labels_that_match_no_stream_are_refused_before_the_command_runs(store, labels):
    with pytest.raises(AuditorError, match=r"no stream has the labels .*; it has branch=dev,soc=910b"):
        auditor.run(["no such command"], against=store, labels=labels)


@pytest.mark.parametrize("fail_on", ["error", "open", "new"])
def test_only_the_given_dumps_can_be_incomplete(store, nights, fail_on):
    nights.dump(1, name="open")
    assert auditor.check(nights.corpus, against=store, fail_on=fail_on, max_age="22h").exit_code == 0
    damage(nights.dump(1, case="b", racy=False))
    assert auditor.check(nights.corpus, against=store, fail_on=fail_on).exit_code == 3


def test_the_outcome_as_markdown_and_sarif(store, nights, tmp_path):
    for name in ("open", "added"):
        nights.dump(1, case=name, name=name)
    files = tmp_path / "a.md", tmp_path / "a.sarif"
    checked = cli("check", nights.corpus, "--against", store, "--markdown", files[0], "--sarif", files[1], "--json")
    markdown, [result] = files[0].read_text(), json.loads(files[1].read_text())["runs"][0]["results"]
    assert markdown.startswith("**Audit failed** (2 traces)\n\n1 error, 0 warnings. Left out: 1 cause already in")
    assert ("in `added`" in markdown, "in `open`" in markdown, result["properties"]["kernel"]) == (True, False, "added")
    reasons = {row["kernel"]: row["suppressed"] for row in json.loads(checked.stdout)["violations"]}
    assert reasons == {"added": None, "open": "already open in open of branch=main,soc=910b since 2026-01-01"}

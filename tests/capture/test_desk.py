"""`check --latest`, `--html`, and how causes are counted."""

import shutil

import pytest
from typer.testing import CliRunner

import auditor
from auditor.jobs.app import app
from tests.support import EXAMPLES, SNAPSHOTS

WAR = EXAMPLES / "war_buffer"


def check(*arguments):
    return CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)


def test_one_bug_in_many_traces_is_counted_once(tmp_path):
    for name in "abc":
        shutil.copytree(WAR, tmp_path / name)
    text = check(tmp_path).stdout
    assert text.startswith("FAIL: 3 issue(s)") and "\n1 error, 0 warnings.\n" in text and "and 2 more traces" in text
    assert not any(word in text for word in ("occurrence", "finding", " cause"))


def test_one_bug_in_many_cases_is_counted_once_by_every_command(tmp_path):
    for name in "abc":
        shutil.copytree(WAR, tmp_path / "dumps" / name)
    store = str(tmp_path / "store")
    auditor.scan(tmp_path / "dumps", store, workers=1, fail_on="new")
    summary, diff = (CliRunner().invoke(app, [command, store]).stdout for command in ("summary", "diff"))
    assert all("NEW: 1 cause " in text and "Causes: 1 new, 0 open" in text for text in (summary, diff))
    assert "\n1 error, 0 warnings.\n" in summary and ": 1 new error.\n" in diff
    assert "<h1>1 new error</h1>" in auditor.render_report(store)
    assert "Causes: 1 new, 0 open" in auditor.render_report(store, "markdown")


def test_a_pass_with_warnings_says_so():
    dump = SNAPSHOTS / "log-mismatch" / "dump"
    assert check(dump, "--select", "log-mismatch").stdout.startswith("PASS\nIt passes with 1 warning.\n")
    assert check(EXAMPLES / "atomic_add").stdout.startswith("PASS\n\n")


def test_latest_takes_the_kernels_of_the_last_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TILE_FWK_OUTPUT_DIR", raising=False)
    with pytest.raises(auditor.AuditorError, match="output is no local folder"):
        check("--latest")
    (tmp_path / "output" / "output_20270109_000000_000000_9_host").mkdir(parents=True)
    with pytest.raises(auditor.AuditorError, match="holds no run"):
        check("--latest")

    def after(example, name):
        shutil.copytree(EXAMPLES / example, f"output/output_2027{name}_host")
        return check("--latest").exit_code

    assert after("war_buffer", "0102_100000_000001_7") == 1
    assert after("atomic_add", "0102_100005_000001_7") == 1
    assert after("atomic_add", "0102_100100_000001_8") == 0
    assert after("war_buffer", "0101_100100_000001_8") == 0
    assert check("--latest", tmp_path / "output").stdout.startswith("PASS\n\n2 traces")


def test_the_page_of_a_check(tmp_path):
    done = check(WAR, "--html", tmp_path / "pages" / "check.html")
    assert (done.exit_code, done.stdout) == (1, check(WAR).stdout)
    assert "read-write-race" in (tmp_path / "pages" / "check.html").read_text()


@pytest.mark.parametrize(("option", "name"), [("--html", "a.xml"), ("--html", "a.CSV"), ("--report", "a.html")])
def test_a_suffix_that_contradicts_the_option_is_refused(tmp_path, option, name):
    with pytest.raises(auditor.AuditorError, match="but the format is"):
        check(WAR, option, tmp_path / name)
    assert not list(tmp_path.iterdir())

"""`check --latest`, `--html`, and findings that show the kernel's lines."""

import os
import shutil
from datetime import datetime

import pytest
from typer.testing import CliRunner

import auditor
from auditor.core.evidence import Evidence
from auditor.core.figures import Group, Party
from auditor.jobs.app import app
from auditor.report.excerpts import excerpts
from auditor.report.source_files import SourceRoot
from tests.support import EXAMPLES, SNAPSHOTS

WAR = EXAMPLES / "war_buffer"


def check(*arguments):
    return CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)


def save(path, lines=210, first="import pypto", end="\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(end.join([first, *(f"\tline{number}()" for number in range(2, lines + 1))]).encode())
    return path


@pytest.mark.parametrize(("first", "end"), [("import pypto", "\n"), ("\ufeffimport os, pypto  # \f \u2028", "\r\n")])
def test_both_lines_are_shown_and_tasks_come_last(tmp_path, monkeypatch, first, end):
    save(tmp_path / "src" / "kernels.py", first=first, end=end)
    monkeypatch.chdir(tmp_path)
    text = check(WAR).stdout
    frame = """
    --> src/kernels.py:64
  62 |     line62()
  63 |     line63()
  64 |     line64()
     |     ^^^^^^^^ the write
  65 |     line65()
  66 |     line66()
     |     ^^^^^^^^ the read
  67 |     line67()
  68 |     line68()
"""
    assert text.startswith("FAIL: 1 issue(s) detected.\n")
    assert text.index(frame) < text.index("Remedy:") < text.index("131072") < text.index("hiddenfunc")


def test_two_writes_on_one_line_and_a_file_that_is_not_at_hand(tmp_path):
    assert "--> src/kernels.py:202: both writes" in check(EXAMPLES / "race_output_only").stdout
    save(tmp_path / "src" / "kernels.py")
    assert "^ both writes" in check(EXAMPLES / "race_output_only", "--source-root", tmp_path).stdout
    assert check(WAR, "--source-root", tmp_path / "none").exit_code == 2


def shown(root, source, kernel="k"):
    evidence = Evidence(problem="", figure=Group(parties=[Party(label="", source=source, access="read")]))
    return [excerpt.path for excerpt in excerpts(evidence, source, kernel, "", SourceRoot(root)) if excerpt.lines]


@pytest.mark.parametrize(
    ("source", "path"),
    [
        ("ops/k.py:9", "ops/k.py"),
        ("./ops/../k.py:9", "k.py"),
        ("{root}/ops/k.py:9", "ops/k.py"),
        ("/ci/build/ops/k.py:9", "ops/k.py"),
        ("/ci/project/k.py:9", "k.py"),
        ("project/k.py:9", "k.py"),
        ("/ci/build/defines.py:9", "defines.py"),
        ("/ci/other/k.py:9", None),
        ("other/k.py:9", None),
        ("vendor/ops/k.py:9", None),
        ("{root}/gone/ops/k.py:9", None),
        ("../outside/ops/k.py:9", None),
        ("{root}/../outside/ops/k.py:9", None),
        ("{root.parent}/outside/ops/k.py:9", None),
        ("link.py:9", None),
        (".env:9", None),
        ("ops:9", None),
        ("ops/k.py:211", None),
        ("ops/k.py:0", None),
        ("ops/\0.py:9", None),
        ("ops/k.py", None),
    ],
)
def test_only_the_right_file_is_shown(tmp_path, source, path):
    root = tmp_path / "project"
    for name in ("ops/k.py", "k.py", ".env"):
        save(root / name)
    save(root / "defines.py", first="from pypto import jit\ndef k(x):")
    (root / "link.py").symlink_to(save(tmp_path / "outside" / "ops" / "k.py"))
    assert shown(root, source.format(root=root)) == ([path] if path else [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("settings.py", "# what pypto's nightly needs\nKEY = SECRET\nURL = 'https://pypto.example'"),
        ("vault.py", "def k():\n    return 'SECRET'"),
        ("conftest.py", "import pypto\ndef login():\n    return 'SECRET'\n\ndef k():\n    run()"),
        ("keys.h", "import pypto\n#define KEY SECRET"),
        ("credentials", "import pypto\nSECRET"),
        ("conftest.py", "import pypto\nKEYS: dict = {\n    1: 'SECRET',\n}\ndef k():\n    run()"),
        ("conftest.py", "import pypto\nos.environ['K'] = '''\nSECRET\n'''\n@pypto.jit\ndef k():\n    run()"),
    ],
)
def test_no_line_that_a_dump_names_shows_a_secret(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    (tmp_path / "link.py").symlink_to(name)
    for source in (f"{file}:{line}" for file in (name, "link.py") for line in range(1, 8)):
        assert "SECRET" not in str(excerpts(Evidence(problem=""), source, "k", "", SourceRoot(tmp_path)))
    assert bool(shown(tmp_path, f"{name}:6")) == (name == "conftest.py")


@pytest.mark.parametrize(
    "text",
    [
        "from .common import *\n\ndef helper(x, y):\n    y[:] = x",
        "import pypto as pto\n\ndef k():\n    y[:] = pto.cast(x, 'f')",
        "from pypto import (\n    cast)\ndef k():\n    y[:] = cast(x, 'f')",
        "import pypto\n@pypto.frontend.jit\ndef k():\n    y[:] = x  # it's a copy",
        "import pypto\n\nwith pypto.function('k'):\n    y[:] = x",
    ],
)
def test_a_kernel_with_strings_is_shown(tmp_path, text):
    (tmp_path / "k.py").write_text(text)
    assert shown(tmp_path, "k.py:4") == ["k.py"]


@pytest.mark.parametrize(("second", "is_newer"), [(4, False), (5, False), (6, True)])
def test_a_file_that_was_saved_since_the_dump_says_so(tmp_path, second, is_newer):
    dump = shutil.copytree(WAR, tmp_path / "output" / "output_20260102_100005_000001_7_host")
    saved = datetime(2026, 1, 2, 10, 0, second).timestamp()
    os.utime(save(tmp_path / "src" / "kernels.py"), (saved, saved))
    for source in (dump, dump.parent):
        text = check(source, "--source-root", tmp_path, "--html", tmp_path / "page.html").stdout
        assert ["newer than the dump" in one for one in (text, (tmp_path / "page.html").read_text())] == [is_newer] * 2


def test_a_kernels_text_stays_text(tmp_path):
    file = save(tmp_path / "src" / "kernels.py")
    file.write_bytes(file.read_bytes().replace(b"line64", b"\x1b[2J\xff" + b"x" * 10_000))
    text = check(WAR, "--source-root", tmp_path).stdout
    assert "\\x1b[2J" in text and len(text) < 4000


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
    assert check("--latest", tmp_path / "output").stdout.startswith("PASS\n\n1 trace")


def test_the_page_of_a_check(tmp_path):
    done = check(WAR, "--html", tmp_path / "pages" / "check.html")
    assert (done.exit_code, done.stdout) == (1, check(WAR).stdout)
    assert "read-write-race" in (tmp_path / "pages" / "check.html").read_text()


@pytest.mark.parametrize(("option", "name"), [("--html", "a.xml"), ("--html", "a.CSV"), ("--report", "a.html")])
def test_a_suffix_that_contradicts_the_option_is_refused(tmp_path, option, name):
    with pytest.raises(auditor.AuditorError, match="but the format is"):
        check(WAR, option, tmp_path / name)
    assert not list(tmp_path.iterdir())

"""Findings show the kernel's lines, and no others."""

import os
import shutil
from datetime import datetime

import pytest
from typer.testing import CliRunner

from auditor.core.evidence import Evidence
from auditor.core.figures import Group, Party
from auditor.jobs.app import app
from auditor.report.excerpts import excerpts
from auditor.report.source_files import SourceRoot
from tests.support import EXAMPLES

WAR = EXAMPLES / "war_buffer"


def check(*arguments):
    return CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)


def save(path, lines=210, first="import pypto", end="\n", name="other"):
    path.parent.mkdir(parents=True, exist_ok=True)
    body = [f"\tline{number}()" for number in range(4, lines + 1)]
    path.write_bytes(end.join([first, "@pypto.jit", f"def {name}(x):", *body]).encode())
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
     |     ^^^^^^^^ computes what is written
  65 |     line65()
  66 |     line66()
     |     ^^^^^^^^ uses what is read
  67 |     line67()
  68 |     line68()
"""
    assert text.startswith("FAIL: 1 issue(s) detected.\n")
    assert text.index(frame) < text.index("Remedy:") < text.index("131072") < text.index("hiddenfunc")


def test_two_writes_on_one_line_and_a_file_that_is_not_at_hand(tmp_path):
    assert "--> src/kernels.py:202: computes what both write" in check(EXAMPLES / "race_output_only").stdout
    save(tmp_path / "src" / "kernels.py")
    assert "^ computes what both write" in check(EXAMPLES / "race_output_only", "--source-root", tmp_path).stdout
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
    save(root / "defines.py", name="k")
    (root / "link.py").symlink_to(save(tmp_path / "outside" / "ops" / "k.py"))
    assert shown(root, source.format(root=root)) == ([path] if path else [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("settings.py", "# what pypto's nightly needs\nKEY = SECRET\nURL = 'https://pypto.example'"),
        ("vault.py", "def k():\n    return 'SECRET'"),
        ("conftest.py", "import pypto\ndef login():\n    return 'SECRET'\n\ndef k():\n    run()"),
        ("k.py", "import pypto\n@pypto.jit\ndef k():\n    run()\ntry:\n    T = 'SECRET'\nfinally:\n    pass"),
        ("k.py", "import pypto\nlogin('SECRET')\n@pypto.jit\ndef k():\n    run()\n# SECRET\nlogin('SECRET')"),
        ("k.py", "import pypto\n@pypto.jit\ndef k():\n    run(\nlogin('SECRET')"),
        ("k.py", "import pypto\nT = 'SECRET' + " + "-" * 100_000 + "1"),
        ("keys.h", "import pypto\n#define KEY SECRET"),
        ("credentials", "import pypto\nSECRET"),
        ("conftest.py", "import pypto\nKEYS: dict = {\n    1: 'SECRET',\n}\ndef k():\n    run()"),
        ("conftest.py", "import pypto\nos.environ['K'] = '''\nSECRET\n'''\n@pypto.jit\ndef k():\n    run()"),
    ],
    ids=lambda text: text[:20],
)
def test_no_line_that_a_dump_names_shows_a_secret(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    (tmp_path / "link.py").symlink_to(name)
    for source in (f"{file}:{line}" for file in (name, "link.py") for line in range(1, 8)):
        assert "SECRET" not in str(excerpts(Evidence(problem=""), source, "k", "", SourceRoot(tmp_path)))


@pytest.mark.parametrize(
    "text",
    [
        "from .common import *\n\ndef helper(x, y):\n    y[:] = pypto.exp(x)",
        "import pypto\n\ndef helper(x, y):\n    y[:] = x\n@pypto.jit\ndef k(x, y):\n    helper(x, y)",
        "import pypto\n@pypto.jit\ndef k():\n    y[:] = find('\\d')",
        "import pypto as pto\n\ndef k():\n    y[:] = pto.cast(x, 'f')",
        "from pypto import (\n    cast)\ndef k():\n    y[:] = cast(x, 'f')",
        "import pypto\n@pypto.frontend.jit\ndef k():\n    y[:] = x  # it's a copy",
        "import pypto\n\nwith pypto.function('k'):\n    y[:] = x",
    ],
)
def test_a_kernel_is_shown_however_it_uses_pypto(tmp_path, text):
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
    file.write_bytes(file.read_bytes().replace(b"line64()", b"f() # \x1b[2J" + b"x" * 10_000))
    text = check(WAR, "--source-root", tmp_path).stdout
    assert "\\x1b[2J" in text and len(text) < 4000


def test_the_context_ends_with_the_innermost_function(tmp_path):
    lines = ["import pypto", "def test():", "  T = 'SECRET'", "  @pypto.jit", "  def k():", "    y[:] = x", "  log(T)"]
    (tmp_path / "k.py").write_text("\n".join(lines))
    [excerpt] = excerpts(Evidence(problem=""), "k.py:6", "k", "", SourceRoot(tmp_path))
    assert [line.number for line in excerpt.lines] == [5, 6]


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("@login('SECRET')\n@pypto.jit\ndef k(x):\n  y[:] = x", [4, 5]),
        ("\n@pypto.jit\ndef k(x, token='SECRET'):\n  y[:] = x", [5]),
        ("@pypto.jit\ndef k(x, *,\n    token='SECRET'):\n  y[:] = x", [5]),
        ("\n@pypto.jit\ndef k(x):\n  y[:] = x\n  @login('SECRET')\n  def log(): 'SECRET'", [4, 5]),
        # The kernel has moved down since the dump.
        ("\ndef test():\n  T = 'SECRET'\n  log(T)\n  @pypto.jit\n  def k(): pass", []),
        ("def test():\n  pypto.init()\n  T = 'SECRET'\n  @pypto.jit\n  def k(): pass", []),
    ],
)
def test_what_only_stands_around_a_kernel_is_not_shown(tmp_path, text, numbers):
    (tmp_path / "k.py").write_text(f"import pypto\n{text}")
    [excerpt] = excerpts(Evidence(problem=""), "k.py:5", "k", "", SourceRoot(tmp_path))
    assert [line.number for line in excerpt.lines] == numbers

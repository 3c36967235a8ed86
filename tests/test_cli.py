import csv
import json
import os
import pty
import subprocess
import sys

import pytest

import auditor
from auditor.kinds.registry import RULES
from auditor.settings import load_settings
from tests.runtime.builder import TEMP, Builder, read
from tests.runtime.helpers import check, copy_of, edit, replace_in
from tests.support import COMMAND, EXAMPLES, REPOSITORY, run_cli


@pytest.mark.parametrize(
    ("example", "code", "first_line"),
    [
        ("atomic_add", 0, "PASS"),
        ("war_buffer", 1, "FAIL: 1 issue(s) detected."),
        ("killed_before_flush", 3, "INCOMPLETE: dyn_stitch_edges.csv is empty; "),
    ],
)
def test_check_gives_upstreams_first_line_and_changes_nothing(tmp_path, example, code, first_line):
    before = sorted(copy_of(example, tmp_path).rglob("*"))
    done = run_cli("check", tmp_path, "--ignore", "program")
    assert (done.returncode, done.stderr) == (code, "")
    assert done.stdout.startswith(first_line + "\n" * (code != 3))
    assert ("not bytes or other ranks" in done.stdout) == (code == 0)
    assert sorted(tmp_path.rglob("*")) == before


def test_the_report_has_upstreams_layout(tmp_path):
    folder = copy_of("race_in_root_with_reader", tmp_path / "dump")
    replace_in(folder, "dyn_stitch_edges.csv", "default,0", "default,9")
    edit(folder, "static_topo.csv", lambda lines: [lines[0], lines[1] + ",1", *lines[2:]])
    done = run_cli("check", folder, "--ignore", "memory", "--report", tmp_path / "new" / "report.csv")
    data = (tmp_path / "new" / "report.csv").read_bytes()
    assert data.startswith(b"\xef\xbb\xbfcategory,rule,slot,tensor,func,cell,message\r\n")
    rows = list(csv.reader(data.decode("utf-8-sig").splitlines()))[1:]
    assert [(*row[:3], row[5]) for row in rows] == [
        ("ConcurrentWriteOverlap", "rule_cell_write_conflict", "0", "0"),
        ("ConcurrentWriteOverlap", "rule_cell_write_conflict", "0", "2"),
        ("MissingDependency", "rule_static_integrity", "", ""),
        ("IllegalReadWriteLinkage", "rule_stitch_legality", "9", ""),
    ]
    assert done.stdout.startswith("FAIL: 4 issue(s) detected.\n")
    run_cli("check", EXAMPLES / "atomic_add", "--report", tmp_path / "pass.csv")
    assert (tmp_path / "pass.csv").read_bytes().count(b"\n") == 1


def test_names_from_a_dump_stay_text(tmp_path):
    folder = copy_of("war_buffer", tmp_path / "a\nPASS")
    replace_in(folder, "slot_mapping.csv", '91,0,INPUT,""', '91,0,INPUT,"=cmd()\x1b[2J[red]{0}"')
    done = run_cli("check", folder, "--report", tmp_path / "report.csv")
    assert "=cmd()\\x1b[2J[red]{0}" in done.stdout
    assert "\nPASS" not in done.stdout
    assert ",'=cmd()\\x1b" in (tmp_path / "report.csv").read_text()


def test_scan_and_summary_tell_the_same(tmp_path):
    scan = run_cli("scan", EXAMPLES, "--out", tmp_path, "--top", 10)
    summary = run_cli("summary", tmp_path)
    assert (scan.returncode, scan.stdout) == (summary.returncode, summary.stdout)
    assert "killed_before_flush (incomplete): dyn_stitch_edges.csv is empty" in summary.stdout
    assert "100%" in scan.stderr
    assert "\x1b" not in scan.stdout + scan.stderr
    document = json.loads(run_cli("summary", tmp_path, "--json", "--top", 1).stdout)
    assert (document["exit_code"], document["verdicts"]["incomplete"], len(document["causes"])) == (1, 1, 1)


def test_a_terminal_gets_a_bar(tmp_path):
    screen, terminal = pty.openpty()
    command = [*COMMAND, "scan", EXAMPLES, "--out", tmp_path]
    subprocess.run(
        command, cwd=REPOSITORY, stdout=subprocess.DEVNULL, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    assert "━" in os.read(screen, 1 << 16).decode(errors="ignore")


def test_a_closed_pipe_does_not_change_the_exit_code():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*COMMAND, "check", EXAMPLES / "atomic_add"], cwd=REPOSITORY, stdout=writer, stderr=subprocess.PIPE
    )
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(("source", "code"), [("atomic_add", 0), ("nowhere", 2)])
def test_nor_does_a_closed_log(tmp_path, source, code):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "scan", EXAMPLES / source, "--out", tmp_path]
    assert subprocess.run(command, cwd=REPOSITORY, stdout=writer, stderr=writer).returncode == code


def test_errors_are_never_headed_pass():
    done = run_cli("check", EXAMPLES / "war_buffer", "--fail-on", "never")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "FAIL: 1 issue(s) detected.")


def test_only_errors_fail_unless_told_otherwise(tmp_path):
    dump = Builder()
    dump.task(read(TEMP))
    assert [check(dump.save(tmp_path), fail_on=level).exit_code for level in (None, "warning")] == [0, 1]
    assert auditor.check(EXAMPLES, fail_on="never").exit_code == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["check", "nowhere"], "ERROR: nowhere: no such file"),
        (["check", "examples", "--select", "static-integrty"], "did you mean 'static-integrity'?"),
        (["check", "examples", "--report", "README.md/report.csv"], "ERROR: README.md"),
        (["check", "nothing://here"], "Protocol not known"),
        (["scan", "examples"], "Missing option '--out'"),
        (["scan", "examples", "--out", "README.md"], "ERROR: cannot"),
        (["summary", "examples"], "holds no finished run"),
        (["rules", "races"], "there is no rule 'races'"),
    ],
)
def test_wrong_usage_exits_2(arguments, cause):
    done = run_cli(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_a_crash_exits_2_and_not_1():
    code = "import auditor.api, auditor.jobs.main as m; auditor.api.check = None; m.main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "check", "examples"], cwd=REPOSITORY, capture_output=True, text=True
    )
    assert (done.returncode, "the auditor crashed" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("worker = 2", "unknown setting 'worker' \\(did you mean 'workers'"),
        ("[scan]\nworkers = 2", "unknown setting 'scan'"),
        ("workers = 0", "Expected `int` >= 1 - at `workers`"),
        ("fail_on = 'errors'", "fail_on must be error, warning"),
        ("select = [", "Invalid value"),
        ("case_pattern = '('", "no regular expression"),
        ("since = '01/02/2027'", "give an age such as"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, cause):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(auditor.AuditorError, match=cause):
        load_settings(tmp_path / "settings.toml")


def test_flags_override_the_file(tmp_path):
    (tmp_path / "settings.toml").write_text("\ufeffworkers = 3\r\nselect = ['wrap-deadlock']\r\nsince = 2027-01-01")
    settings = load_settings(
        tmp_path / "settings.toml", select=["static-integrity, unwritten-read"], ignore="unwritten-read"
    )
    assert (settings.workers, settings.rules, settings.earliest()) == (3, ["static-integrity"], 1798761600)


def test_rules_come_with_their_documentation():
    assert [line.split()[0] for line in run_cli("rules").stdout.splitlines()] == list(RULES)
    assert "Can miss: an edge that the compiler itself left out" in run_cli("rules", "static-integrity").stdout


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        (["--help"], {"polars", "numpy", "dask", "numba"}),
        (
            ["check", "examples/war_buffer"],
            {"dask", "numba", "pyarrow", "jinja2", "pydantic", "auditor.kinds.graph.rule", "auditor.triage.diff"},
        ),
        (["diff", "tests/fixtures/store-format-2"], {"dask", "numba", "jinja2", "auditor.kinds.registry"}),
    ],
)
def test_heavy_libraries_load_only_when_needed(arguments, absent):
    imports = run_cli(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not absent & loaded

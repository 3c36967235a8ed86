"""Launches on a device, over the stand-in: each gets a whole dump, or the run has a gap."""

import shutil
import subprocess
from pathlib import Path

import pytest

import auditor
from auditor.core.records import ONLY_COMPILED
from tests.capture.conftest import GOOD, RACY, STAND_IN, verdicts
from tests.support import run_cli


def run(python, *arguments):
    return auditor.run([python, *(arguments or ["model.py"])])


def test_a_decorator_that_spells_out_mode_0_dumps_all_of_its_launch(write, python):
    write("model.py", 'pypto.jit("war_buffer", {"runtime_debug_mode": 0}, cached="producer_consumer")()')
    assert verdicts(run(python)) == [("model.py", "violations")]


@pytest.mark.parametrize("is_dynamic", [True, False])
def test_a_kernel_that_comes_back_with_new_shapes_keeps_out_of_another_kernels_dump(write, python, is_dynamic):
    write(
        "model.py",
        f"""
        a, b = pypto.jit("war_buffer", is_dynamic={is_dynamic}), pypto.jit("producer_consumer")
        for size in 8, 16, 8, 16, 8:
            a(pypto.Tensor(size)), b()
        """,
    )
    ran = run(python)
    assert (ran.gaps, verdicts(ran)) == ([], [("model.py", one) for one in ("clean", "violations", "violations")])


def test_launches_of_one_kernel_share_a_dump(write, python):
    write("model.py", 'for size in 8, 16, 16: pypto.jit("producer_consumer")(pypto.Tensor(size))')
    ran = run(python)
    assert (ran.exit_code, ran.results.traces.filter(kind="runtime")["sequences"].to_list()) == (0, [2])


def test_a_kernel_that_was_only_compiled_is_no_gap(write, python):
    write("test_k.py", f'def test_a(): pypto.jit("war_buffer", compile_stage=1)()\ndef test_b(): {GOOD}')
    ran = run(python, "-m", "pytest")
    assert (ran.exit_code, verdicts(ran), ran.tests_without_dump) == (0, [("test_k.py::test_b", "clean")], [])
    [marker] = ran.dumps.rglob(ONLY_COMPILED)
    assert (marker.parent / "program.json").exists()


def test_a_fork_launches_what_its_parent_compiled(write, python):
    write(
        "test_k.py",
        """
        kernel = pypto.jit("producer_consumer")
        kernel(pypto.Tensor(8))
        def test_same(): kernel(pypto.Tensor(8))
        def test_new(): kernel(pypto.Tensor(16))
        """,
    )
    ran = run(python, "-m", "pytest", "--forked")
    assert (ran.exit_code, verdicts(ran)) == (0, [("test_k.py", "clean"), ("test_k.py::test_new", "clean")])


def test_another_mode_is_a_gap_even_where_its_dump_looks_whole(write, python):
    write("model.py", f'{GOOD}; pypto.jit("war_buffer", {{"runtime_debug_mode": 2}}, cached="atomic_add")()')
    ran = run(python)
    assert (ran.exit_code, "runtime_debug_mode" in ran.gaps[0]) == (3, True)


@pytest.mark.parametrize("options", [{}, {"select": "program"}, {"out": "store", "fail_on": "new"}])
def test_a_launch_that_silently_does_nothing_is_a_gap(write, python, options):
    write("model.py", f"{GOOD}; pypto.pypto_impl.LaunchKernelTorch = print; {RACY}")
    ran = auditor.run([python, "model.py"], **options)
    assert (ran.exit_code, ran.gaps) == (3, ["model.py launched a kernel, and PyPTO wrote no task graph"])


@pytest.mark.parametrize(
    ("file", "name"), [("frontend/parser/entry.py", "_execute_kernel"), ("pypto_impl.py", "LogTopFolder")]
)
def test_a_name_that_has_gone_is_a_gap(write, python, file, name):
    path = shutil.copytree(STAND_IN / "pypto", Path("pypto")) / file
    path.write_text(path.read_text().replace(name, "renamed"))
    write("model.py", GOOD)
    ran = run(python)
    assert (ran.command_exit_code, ran.exit_code, name in ran.gaps[0]) == (0, 3, True)


def test_a_pytest_that_was_not_followed_is_a_gap(write, python):
    write("test_k.py", f"def test_k(): {GOOD}")
    write("conftest.py", 'def pytest_configure(config): config.pluginmanager.unregister(name="auditor-run")')
    ran = run(python, "-m", "pytest")
    assert (ran.exit_code, ran.gaps) == (3, ["the auditor could not follow this pytest, so its tests share one case"])


@pytest.mark.parametrize("escape", ["", "env -u TILE_FWK_OUTPUT_DIR"])
def test_a_step_that_escapes_is_a_gap(write, python, escape):
    write("good.py", GOOD)
    write("racy.py", RACY)
    ran = auditor.run(["sh", "-c", f"{python} good.py; PYTHONPATH={STAND_IN} {escape} {python} racy.py"])
    assert (ran.exit_code, "out of the auditor's reach" in ran.gaps[0]) == (3, True)


@pytest.mark.parametrize(("name", "code"), [("output_{time}_host_{pid:010}", 0), ("output_{time}_anonymous", 3)])
def test_the_names_of_later_releases(write, python, monkeypatch, name, code):
    monkeypatch.setenv("STAND_IN_FOLDER", name)
    write("test_k.py", f"def test_k(): {GOOD}")
    assert run(python, "-m", "pytest", "--forked").exit_code == code


@pytest.mark.parametrize(
    ("cleaning", "code"), [("git clean -qfd", 1), ("git clean -qfdx", 3), ('rm -r "$AUDITOR_RUN_JOURNALS"', 1)]
)
def test_cleaning_up_between_two_steps_is_no_pass(write, python, cleaning, code):
    write("racy.py", RACY)
    write("good.py", GOOD)
    subprocess.run("git init -q && git add .", shell=True, check=True)
    ran = auditor.run(["sh", "-c", f"{python} racy.py; {cleaning}; {python} good.py"])
    assert (ran.exit_code, bool(ran.gaps)) == (code, cleaning != "git clean -qfd")


def test_after_a_run_is_killed_the_one_before_is_not_the_latest(write, python, tmp_path):
    write("model.py", GOOD)
    assert run(python).exit_code == 0
    assert run_cli("run", "sh", "-c", "kill -9 $PPID", cwd=tmp_path).returncode == -9
    assert run_cli("check", "--latest", cwd=tmp_path).returncode == 3

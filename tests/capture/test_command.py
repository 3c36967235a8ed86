"""`run` over scripts, and as a process among others."""

import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

import auditor
from auditor.core.case_folders import case_folder, stated_case
from tests.capture.conftest import GOOD, RACY, STAND_IN, verdicts
from tests.support import COMMAND, EXAMPLES, run_cli


def test_only_this_commands_dumps_are_audited(write, python):
    write("models/model.py", RACY)
    assert verdicts(auditor.run([python, "models/model.py", "--day", "1"])) == [("models/model.py", "violations")]
    write("models/model.py", GOOD)
    ran = auditor.run([python, "models/model.py", "--day", "2"], "store")
    assert (ran.exit_code, verdicts(ran)) == (0, [("models/model.py", "clean")])
    assert auditor.check("output").traces["case"].to_list() == ["models/model.py"] * 4
    assert auditor.api.latest() == [ran.dumps]


def test_a_finding_can_be_explained_from_the_store(write, python):
    write("models/model.py", RACY)
    ran = auditor.run([python, "-m", "models.model"], "store")
    assert verdicts(ran) == [("models.model", "violations")]
    write("test_k.py", f"def test_k(): {RACY}")
    [trace] = auditor.run([python, "-m", "pytest", "test_k.py"], "store").results.traces["trace"].unique()
    assert auditor.check(trace).exit_code == 1


def test_unittest_names_its_tests(write, python):
    write("test_k.py", f"import unittest\nclass K(unittest.TestCase):\n def test_a(_): {GOOD}\n def test_b(_): pass")
    write("test_s.py", "import unittest\nclass S(unittest.TestCase):\n def test_a(self): self.skipTest('')")
    ran = auditor.run([python, "-m", "unittest"])
    assert (verdicts(ran), ran.tests_without_dump) == ([("test_k.K.test_a", "clean")], ["test_k.K.test_b"])


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_ranks_of_a_script(write, python, method):
    write(
        "model.py",
        f"""
        import multiprocessing
        def rank(): pypto.jit("producer_consumer")(pypto.Tensor(8)); sys.exit(7)
        if __name__ == "__main__":
            pypto.jit("producer_consumer")(pypto.Tensor(4))
            ranks = [multiprocessing.get_context("{method}").Process(target=rank) for _ in range(2)]
            [rank.start() for rank in ranks], [rank.join() for rank in ranks]
            assert [rank.exitcode for rank in ranks] == [7, 7]
        """,
    )
    ran = auditor.run([python, "model.py"])
    assert (ran.exit_code, verdicts(ran)) == (0, [("model.py", "clean")] * 3)


@pytest.mark.parametrize(
    ("ending", "code", "verdict"),
    [("sys.exit(5)", 5, "clean"), ("os._exit(6)", 6, "clean"), ("os.kill(os.getpid(), 9)", 137, "incomplete")],
)
def test_a_failed_command_gives_its_code_and_is_audited(write, python, ending, code, verdict):
    write("model.py", f"{GOOD}; {ending}")
    ran = auditor.run([python, "model.py"])
    assert (ran.exit_code, verdicts(ran)) == (code, [("model.py", verdict)])


@pytest.mark.parametrize(
    ("arguments", "code", "why"),
    [
        (["-c", "pass"], 2, "did not import pypto"),
        (["-c", "raise SystemExit(9)"], 9, "did not import pypto"),
        (["-I", "-c", "pass"], 2, "PYTHONPATH"),
        (["-c", "import pypto"], 2, "compiled no kernel"),
    ],
)
def test_no_dump_is_no_pass(write, python, arguments, code, why):
    ran = auditor.run([python, *arguments], "store")
    assert (ran.exit_code, ran.results) == (code, None)
    assert why in ran.failure
    with pytest.raises(auditor.AuditorError, match="no trace found"):
        auditor.check(auditor.api.latest())


def test_clean_compiler_graphs_of_an_unknown_process_are_no_pass(write, python):
    passes = EXAMPLES / "gather_chain" / "Pass_08_SplitLargeFanoutTensor"
    write(
        "model.py",
        f'import shutil; shutil.copytree("{passes}", os.environ["TILE_FWK_OUTPUT_DIR"] + "/output_1/{passes.name}")',
    )
    ran = auditor.run([python, "model.py"])
    assert ran.exit_code == 3


def test_a_pypto_that_refuses_the_mode_still_runs(write, python):
    Path("pypto.py").write_text("def set_debug_options(**_): raise ValueError('out of range')\nreset_options = None")
    ran = auditor.run([python, "-c", "import pypto"])
    assert (ran.command_exit_code, ran.exit_code, "out of range" in ran.failure) == (0, 3, True)


def test_the_users_sitecustomize_path_and_output_folder(write, python, monkeypatch, tmp_path):
    write("site/sitecustomize.py", "MINE = True")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path / 'site'}:{STAND_IN}")
    monkeypatch.setenv("TILE_FWK_OUTPUT_DIR", "big/disk")
    write(
        "model.py",
        f"import sitecustomize; assert sitecustomize.MINE and 'capture/startup' not in str(sys.path); {GOOD}",
    )
    ran = auditor.run([python, "model.py"])
    assert (ran.exit_code, ran.dumps.parent) == (0, Path("big/disk"))


def test_a_command_may_clear_the_output_folder(write, python):
    write("model.py", GOOD)
    assert auditor.run(["sh", "-c", f"rm -rf output; {python} model.py"]).exit_code == 0


@pytest.mark.parametrize(("command", "why"), [(["no-such"], "no such command"), (["."], "cannot run"), ([], "give")])
def test_a_command_that_cannot_start(write, command, why):
    with pytest.raises(auditor.AuditorError, match=why):
        auditor.run(command)
    assert os.listdir() == []


def test_bad_settings_are_refused_before_the_command_starts(write):
    with pytest.raises(auditor.AuditorError, match="no rule"):
        auditor.run(["touch", "started"], select="nothing")
    assert os.listdir() == []


def test_the_command_line(write, python, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    write("test_k.py", f"def test_a(): {RACY}\ndef test_b(): assert 'OPENBLAS_NUM_THREADS' not in os.environ")
    done = run_cli("run", "--", python, "-m", "pytest", "-q", cwd=tmp_path)
    assert done.returncode == 1
    for text in ("2 passed", "\nFAIL: 1 ", "Seen in test_k.py::test_a", "1 dumped nothing:\n  test_k.py::test_b\n"):
        assert text in done.stdout
    done = run_cli("run", "--json", "--out", "store", python, "-m", "pytest", "-k", "test_b", cwd=tmp_path)
    document = json.loads(done.stdout)
    assert (done.returncode, document["tests_without_dump"]) == (2, ["test_k.py::test_b"])
    assert "1 passed" in done.stderr and "ERROR: the command dumped no task graph" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_whole_command_and_stores_nothing(write, python, number):
    write("model.py", f"import time; {GOOD}; print(os.getpid(), flush=True); time.sleep(60)")
    command = [*COMMAND, "run", "--out", "store", "--", "sh", "-c", f"{python} model.py; true"]
    options = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        model = psutil.Process(int(process.stdout.readline()))
        process.send_signal(number)
        process.communicate(timeout=30)  # the pipe stays open while the model lives
    assert process.returncode == 130
    assert not model.is_running() or model.status() == psutil.STATUS_ZOMBIE
    assert sorted(os.listdir()) == ["model.py", "output"]


def test_case_folders_are_distinct_and_fit():
    cases = ["a/b", "a%2Fb", "..", "t[测试]", "t[*?:!\n]", *(f"t[{'é/' * 300}{end}]" for end in "12")]
    folders = list(map(case_folder, cases))
    assert list(map(stated_case, folders[:5])) == cases[:5]
    assert len(set(map(stated_case, folders))) == len(cases)
    assert all(len(folder.encode()) <= 255 and not set(folder) & set("/:*?[!\n") for folder in folders)


@pytest.mark.parametrize("out", ["file", "file/store", "nowhere://store", "newer"])
def test_a_bad_store_is_refused_before_the_command_starts(write, out):
    write("file", "")
    os.makedirs("newer/runs")
    with open("newer/runs/20270101T000000Z-1.json", "w") as manifest:
        manifest.write('{"format_version": 99}')
    with pytest.raises(auditor.AuditorError, match=out.partition("/")[0]):
        auditor.run(["touch", "started"], out)
    assert sorted(os.listdir()) == ["file", "newer"]

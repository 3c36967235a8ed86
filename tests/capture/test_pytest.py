"""`run` over real pytest, pytest-forked and xdist."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import auditor
from tests.capture.conftest import STAND_IN, user_python, verdicts
from tests.support import EXAMPLES, require
from tests.triage.helpers import kernel

SUITE = """
    import pytest

    @pytest.mark.parametrize("size", [20270101, 20270102, "a/b c", "deadbeef1234"])
    def test_good(size):
        pypto.jit("producer_consumer", debug_options={"runtime_debug_mode": 0})()

    def test_plain(): pass

    @pytest.mark.skip
    def test_skipped(): pass

    class TestBuffer:
        @pytest.mark.xdist_group("chip")
        def test_racy(self):
            pypto.reset_options()
            pypto.jit("atomic_add")()
            pypto.jit("war_buffer")()
"""
VERDICTS = [
    ("tests/test_k.py::TestBuffer::test_racy", "clean"),
    ("tests/test_k.py::TestBuffer::test_racy", "violations"),
    *((f"tests/test_k.py::test_good[{size}]", "clean") for size in (20270101, 20270102, "a/b c", "deadbeef1234")),
]


@pytest.mark.parametrize(
    ("environment", "options"),
    [
        (None, ""),
        ("user-python", "--forked"),
        ("user-python", "-n 2 --dist loadgroup"),
        ("user-python3.9", "--forked -W error::ImportWarning"),
        ("user-python3.9", "-n 2 --forked"),
    ],
)
def test_each_dump_is_whole_and_named_after_its_test(write, environment, options):
    write("tests/test_k.py", SUITE)
    python = user_python(environment) if environment else sys.executable  # ours has the newest pytest
    ran = auditor.run([python, "-m", "pytest", "tests", *options.split()])
    assert (ran.command_exit_code, ran.exit_code, verdicts(ran)) == (0, 1, VERDICTS)
    assert (len(ran.tests), ran.tests_without_dump) == (6, ["tests/test_k.py::test_plain"])
    assert ran.results.manifest["totals"]["unchecked"] == 0
    assert not list(Path().glob(".auditor*"))


def test_the_stand_in_loses_its_tables_under_forked_alone(write, python):
    write("test_k.py", 'def test_k(): pypto.jit("producer_consumer", {"runtime_debug_mode": 3})()')
    subprocess.run([python, "-m", "pytest", "--forked"], check=True)
    assert auditor.check("output").exit_code == 3


def test_a_fork_flushes_its_own_cpp_streams_and_not_its_parents(write, python, monkeypatch, tmp_path):
    require(shutil.which("g++"), "no g++")
    subprocess.run(["g++", "-std=c++17", "-shared", "-fPIC", "-o", "s.so", STAND_IN / "streams.cpp"], check=True)
    monkeypatch.setenv("STAND_IN_STREAMS", str(tmp_path / "s.so"))
    write(
        "test_k.py",
        """
        import pytest
        def test_parent(): pypto.jit("producer_consumer")(pypto.Tensor(8))
        @pytest.mark.forked
        def test_child(): pypto.jit("producer_consumer")(pypto.Tensor(16))
        """,
    )
    ran = auditor.run([python, "-m", "pytest"])
    assert ran.exit_code == 0
    assert verdicts(ran) == [("test_k.py::test_child", "clean"), ("test_k.py::test_parent", "clean")]
    for test in ("parent", "child"):
        [table] = ran.dumps.glob(f"*{test}/*/dep_verify_dump/mem_workspace_range.csv")
        assert table.read_bytes() == (EXAMPLES / "producer_consumer" / "dep_verify_dump" / table.name).read_bytes()


@pytest.mark.parametrize("options", ["--forked", "-n 1"])
def test_a_test_that_crashes_keeps_its_name(write, python, options):
    write("test_k.py", 'def test_k(): pypto.jit("producer_consumer")(); os.kill(os.getpid(), 9)')
    ran = auditor.run([python, "-m", "pytest", *options.split()])
    assert (ran.exit_code, verdicts(ran)) == (1, [("test_k.py::test_k", "incomplete")])


@pytest.mark.parametrize("options", [[], ["--forked"]])
def test_kernels_of_modules_fixtures_subprocesses_and_other_folders(write, python, options):
    write("rank.py", 'pypto.jit("atomic_add")()')
    write("test_z.py", 'pypto.jit("atomic_add")()' if not options else "")
    write(
        "test_k.py",
        """
        import pytest, subprocess
        @pytest.fixture(scope="module")
        def warm(): pypto.jit("producer_consumer")()
        def test_user(warm): pass
        def test_ranks(): subprocess.run([sys.executable, "rank.py"], check=True)
        def test_own_folder(monkeypatch):
            monkeypatch.setenv("TILE_FWK_OUTPUT_DIR", "mine")
            pypto.jit("war_buffer")()
        """,
    )
    ran = auditor.run([python, "-m", "pytest", *options])
    assert verdicts(ran) == [
        ("test_k.py::test_own_folder", "violations"),
        ("test_k.py::test_ranks", "clean"),
        ("test_k.py::warm", "clean"),
        *([] if options else [("test_z.py", "clean")]),
    ]
    assert len(list(Path().glob("mine/*/dyn_topo.txt"))) == len(options)


def test_the_users_plugins_and_output_are_untouched(write, python, monkeypatch, capfd):
    write("mine.py", 'def pytest_report_header(): return "my plugin"')
    write("test_k.py", 'def test_k(): pypto.jit("atomic_add")(); print("said"); assert 1 == 2')
    monkeypatch.setenv("PYTEST_PLUGINS", "mine")
    command = [python, "-m", "pytest", "--forked"]
    alone = subprocess.run(command, capture_output=True, text=True)
    ran = auditor.run(command)
    out, err = capfd.readouterr()
    assert "my plugin" in out
    assert (out.splitlines()[:-1], err, ran.exit_code) == (alone.stdout.splitlines()[:-1], alone.stderr, 1)


def test_a_test_may_mock_the_file_system(write, python):
    write(
        "test_k.py",
        """
        import pytest
        from unittest import mock
        @pytest.fixture
        def patches():
            with mock.patch("builtins.open") as opened, mock.patch("os.listdir"), mock.patch("os.stat"):
                yield
            opened.assert_not_called()
        def test_a(request):
            pypto.jit("atomic_add")()
            request.getfixturevalue("patches")
        """,
    )
    ran = auditor.run([python, "-m", "pytest"])
    assert (ran.exit_code, verdicts(ran)) == (0, [("test_k.py::test_a", "clean")])


def test_deleted_dumps_are_no_pass(write, python):
    write(
        "test_k.py",
        """
        import shutil
        def test_a(): pypto.jit("war_buffer")()
        def test_b(): shutil.rmtree(os.environ["TILE_FWK_OUTPUT_DIR"]); pypto.jit("atomic_add")()
        """,
    )
    ran = auditor.run([python, "-m", "pytest"])
    assert (ran.exit_code, ran.gaps) == (3, ["the command deleted dumps of test_k.py::test_a"])


def test_a_test_that_needs_another_mode_keeps_it_and_is_no_pass(write, python):
    write(
        "test_k.py",
        """
        def test_a(): pypto.jit("atomic_add")()
        def test_b():
            pypto.jit("war_buffer", {"runtime_debug_mode": 4})()
            assert pypto.get_debug_options()["runtime_debug_mode"] == 4
        """,
    )
    ran = auditor.run([python, "-m", "pytest", "--forked"])
    assert (ran.command_exit_code, ran.exit_code, "test_b asked for" in ran.gaps[0]) == (0, 3, True)


def test_the_gate_follows_each_parameter_of_a_test_from_night_to_night(write, python, tmp_path):
    racy, good = (str(kernel(racy=racy).save(tmp_path / f"example_{racy}")) for racy in (True, False))

    def night(first, *options):
        write(
            "test_k.py",
            f"""
            import pytest
            @pytest.mark.parametrize("seed", [1234567, 7654321])
            def test_k(seed): pypto.jit({first!r} if seed == 1234567 else {good!r})()
            """,
        )
        ran = auditor.run([python, "-B", "-m", "pytest", *options], "store", fail_on="open", ignore="program")
        return ran.exit_code, *ran.results.faults["case", "state"].rows()

    case = "test_k.py::test_k[1234567]"
    assert night(racy, "--forked") == (1, (case, "open"))
    assert night(good, "-k", "7654321") == (1, (case, "open"))
    assert night(good) == (0, (case, "fixed"))

"""`run --no-device` over the PyPTO on PyPI, with the CPU build of torch."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

import auditor
from auditor.core.records import DUMP_RECORD, ONLY_COMPILED
from tests.capture.conftest import records, user_python
from tests.support import EXAMPLES, REPOSITORY, run_cli

SUITE = """
    import numpy as np, pytest, resource, torch, torch_npu
    from numpy.testing import assert_allclose
    T, F = pypto.Tensor, pypto.DT_FP32

    @pypto.frontend.jit(runtime_options={"run_mode": pypto.RunMode.NPU}, debug_options={"runtime_debug_mode": 1})
    def double(x: T([16, 64], F), out: T([16, 64], F)):
        pypto.set_vec_tile_shapes(16, 64)
        out[:] = x * 2.0

    def build():
        pypto.runtime._device_init()
        x, out = (pypto.tensor([4, 8], pypto.DT_FP32) for _ in range(2))
        with pypto.function("EXP", x, out):
            for _ in pypto.loop(1, name="L", idx_name="i"):
                pypto.set_vec_tile_shapes(4, 8)
                out.move(pypto.exp(x))

    @pytest.mark.skipif(not torch.npu.is_available(), reason="needs a device")
    def test_copies():
        device, host = torch.device("npu:0"), torch.ones(16, 64)
        x, out = host.to(device), host.to(device)
        for _ in range(3):
            double(x + 1, out)
        torch.npu.synchronize()
        assert torch.allclose(out.cpu(), host * 2) and out.equal(host * 2) and np.isclose(out.numpy(), 2).all()
        assert_allclose(out.cpu().numpy(), 2)

    def test_memory_is_given_back():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        double(torch.ones(16, 64).npu(), torch.ones(16, 64).npu())
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100_000  # KiB

    def test_in_place():
        rows = torch.ones(24, 64, device="npu")
        double(rows[8:].npu(), rows[:16])

    def test_without_a_kernel():
        assert not torch.equal(torch.zeros(1), torch.ones(1))
        x = torch.ones(4).npu()
        assert x.data_ptr() not in (x.cpu().npu().data_ptr(), x.to("cpu").data_ptr())
        blocked = torch_npu.npu_format_cast(torch.ones(16, 64).npu(), torch_npu.Format.FRACTAL_NZ)
        assert pypto.from_torch(blocked).format == pypto.TileOpFormat.TILEOP_NZ

    def test_function():
        build()
        pypto.runtime._device_run_once_data_from_host(*(pypto.from_torch(torch.ones(4, 8)) for _ in range(2)))

    def test_compiled():
        build()

    @pytest.mark.xfail
    def test_known_fault():
        torch_npu.npu_rms_norm

    @pytest.mark.skipif(torch.npu.device_count() < 2, reason="needs two devices")
    def test_ranks():
        pass

    def test_own_comparison():
        out = torch.zeros(16, 64).npu()
        double(torch.ones(16, 64).npu(), out)
        assert (out - 2).abs().max() < 0.1
"""

STEERED = """
    import pytest, torch, torch_npu
    T, F, I = pypto.Tensor, pypto.DT_FP32, pypto.DT_INT32

    @pypto.frontend.jit
    def plan(sizes: T([8], I), counts: T([8], I)):
        pypto.set_vec_tile_shapes(8)
        counts[:] = sizes + 1

    @pypto.frontend.jit
    def fill(x: T([16, 64], F), counts: T([8], I), out: T([64, 64], F)):
        pypto.set_vec_tile_shapes(16, 64)
        for i in pypto.loop(counts[0]):
            pypto.assemble(x + 1.0, [i * 16, 0], out)

    def ones():
        return torch.ones(8, dtype=torch.int32, device="npu")

    @pytest.fixture(scope="module")
    def planned():
        sizes, counts = ones(), ones()
        plan(sizes, counts)
        return sizes, counts

    def launch(counts):
        fill(torch.ones(16, 64).npu(), counts, torch.empty(64, 64, device="npu"))

    def test_input(planned):
        launch(planned[0]), launch(torch.ones_like(planned[1]))

    def test_result(planned):
        launch(ones()), launch(planned[1])

    def test_made_of_a_result(planned):
        counts = ones()
        counts[:4] = planned[1].float().cpu()[:4].int().npu()
        launch(counts)

    def test_through_python(planned):
        launch(torch.tensor(planned[1].tolist(), dtype=torch.int32))
"""


@pytest.fixture(autouse=True)
def without_stand_in(write, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")


def pytest_of(environment):
    return str(Path(user_python(environment)).with_name("pytest"))


# pytest-forked fails every test under pytest 9.2.
@pytest.mark.parametrize(
    ("environment", "options"),
    [("pypto", ""), ("pypto", "-n 1"), *(("pypto-pytest8", options) for options in ("", "-n 1", "--forked"))],
)
def test_the_readme_shows_the_scatter_fault_with_its_test_and_line(environment, options, tmp_path):
    shutil.copytree(EXAMPLES / "no_device", tmp_path / "examples" / "no_device")
    done = run_cli("run", "--no-device", "--", pytest_of(environment), *options.split(), cwd=tmp_path)
    assert (done.returncode, "1 passed" in done.stdout) == (1, True)
    shown = re.search(r"(?s)```text\n(FAIL.*?)```", (REPOSITORY / "README.md").read_text())[1]
    assert "test_scatter.py:16" in shown and "::test_change_by_masking" in shown
    assert re.search(".*?".join(map(re.escape, re.split(r" ?\.\.\. ?", shown))), done.stdout)
    assert "no number was checked" in done.stdout


def test_a_suite_that_was_written_for_a_device(write):
    write("test_k.py", SUITE)
    ran = auditor.run([pytest_of("pypto")], no_device=True, select="program")
    assert (ran.command_exit_code, ran.exit_code) == (1, 3)
    failed = "test_k.py::test_known_fault, test_k.py::test_own_comparison"
    assert ran.gaps == [f"{failed} failed with no device, and so was not fully run"]
    assert ran.tests_without_dump == ["test_k.py::test_known_fault", "test_k.py::test_without_a_kernel"]
    assert ran.tests_skipped == ["test_k.py::test_ranks"]
    assert ran.results.traces.filter(kind="program")["verdict"].to_list() == ["clean"] * 6

    dumps = {record.test.case.removeprefix("test_k.py::"): record for record in records(ran)}
    [shared] = dumps["test_in_place"].shared
    assert (shared.name, shared.owner_name, shared.offset) == ("x", "out", 8 * 64 * 4)
    assert (dumps["test_copies"].shared, dumps["test_copies"].run.labels["pypto"]) == ([], "0.2.0")
    [compiled] = (marker.parent for marker in ran.dumps.rglob(ONLY_COMPILED))
    assert "test_compiled" in (compiled / DUMP_RECORD).read_text()
    assert auditor.check(compiled).traces["kind", "verdict"].rows() == [("program", "clean")]
    assert len(list(ran.dumps.rglob("dyn_topo.txt"))) == 5


def test_a_launch_that_results_would_steer_is_a_gap(write):
    write("test_k.py", STEERED)
    ran = auditor.run([pytest_of("pypto")], no_device=True, ignore="memory")
    assert (ran.command_exit_code, ran.exit_code) == (0, 3)
    [gap] = ran.gaps
    assert re.findall(r"::test_(\w+)", gap) == ["made_of_a_result", "result", "through_python"]
    assert "read counts," in gap
    simulated = sorted(file.parts[-3].rpartition("%3A")[2] for file in ran.dumps.rglob("dyn_topo.txt"))
    assert simulated == ["planned", "test_input", "test_result"]


def test_the_workspace_is_sized_for_dynamic_temporaries_before_the_simulator_allocates_it(write):
    write(
        "model.py",
        """
        import torch
        T, D, F, size_of = pypto.Tensor, pypto.DYNAMIC, pypto.DT_FP32, pypto.pypto_impl.GetWorkSpaceSize
        pypto.pypto_impl.GetWorkSpaceSize = lambda *given: os.write(1, b"%d bytes" % size_of(*given))

        @pypto.frontend.jit
        def copy(x: T([D, 4096], F), out: T([D, 4096], F)):
            pypto.set_vec_tile_shapes(1, 4096)
            between = pypto.tensor([x.shape[0], 4096], F, "between")
            for i in pypto.loop(1):
                pypto.assemble(pypto.view(x, [1, 4096], [i, 0]) + 1.0, [i, 0], between)
            for j in pypto.loop(1):
                pypto.assemble(pypto.view(between, [1, 4096], [j, 0]) + 1.0, [j, 0], out)

        copy(torch.ones(1024, 4096), torch.ones(1024, 4096))
        """,
    )
    done = run_cli("run", "--no-device", "--select", "program", user_python("pypto"), "model.py", cwd=Path.cwd())
    assert done.returncode == 0
    assert int(re.match(r"(\d+) bytes", done.stdout)[1]) >= 1024 * 4096 * 4


def test_steps_of_a_script_that_escape_fail_or_are_left_running_are_gaps(write):
    write("escaped.py", "import time; time.sleep(1)")
    write("failing.py", "import torch_npu; torch_npu.npu_rms_norm")
    write("left.py", "import time; open('pid', 'w').write(str(os.getpid())); time.sleep(60)")
    python = user_python("pypto")
    steps = f"{python} left.py & env -i {python} escaped.py; {python} failing.py; until [ -s pid ]; do sleep 1; done"
    try:
        ran = auditor.run(["sh", "-c", steps], no_device=True)
    finally:
        os.kill(int(Path("pid").read_text()), signal.SIGKILL)
    failed, escaped, left = ran.gaps
    assert (ran.exit_code, failed) == (3, "failing.py failed with no device, and so was not fully run")
    assert "out of the auditor's reach" in escaped and "left a process with PyPTO running" in left


def test_without_the_flag_nothing_is_faked_and_it_is_suggested(write, tmp_path):
    write(
        "model.py",
        """
        import importlib.util, torch
        T, F = pypto.Tensor, pypto.DT_FP32

        @pypto.frontend.jit(runtime_options={"run_mode": pypto.RunMode.NPU})
        def double(x: T([16, 64], F), out: T([16, 64], F)):
            out[:] = x * 2.0

        assert not importlib.util.find_spec("torch_npu") and pypto.get_debug_options()["runtime_debug_mode"] == 0
        double(torch.ones(16, 64), torch.ones(16, 64))
        """,
    )
    done = run_cli("run", user_python("pypto"), "model.py", cwd=tmp_path)
    assert (done.returncode, "`auditor run --no-device`" in done.stdout) == (1, True)
    assert "RuntimeError: Not npu device" in done.stderr

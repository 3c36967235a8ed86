"""Jobs without a cluster: many tiny traces in child processes, and large ones on threads."""

import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import psutil
import pytest

import auditor
from auditor.errors import AuditorError
from auditor.io.watchdog import LostWorkError
from auditor.kinds import registry
from auditor.scanning import driver, pools, shards
from auditor.scanning.executors import processes
from auditor.scanning.executors.cluster import ClusterPool
from auditor.scanning.executors.processes import ProcessPool
from tests.runtime.helpers import copy_of
from tests.scanning.servers import HOOKS, stop, wait_for
from tests.support import REPOSITORY, comparable
from tests.triage.helpers import cli


@pytest.fixture
def children():
    """A pool whose own process is kept busy, so that all steps go to its child."""
    is_busy, is_over = threading.Event(), threading.Event()
    with closing(ProcessPool(2, timeout=1)) as pool:
        pool.submit(lambda: (is_busy.set(), is_over.wait()), watch=False)
        assert is_busy.wait(30)
        yield pool
        is_over.set()


@pytest.fixture
def tiny(tmp_path):
    for number, case in enumerate(["war_buffer", "producer_consumer"] * 3):
        copy_of(case, tmp_path / "tiny" / f"{case}_{number}")
    return tmp_path / "tiny"


def run(pool, function, *arguments, **options):
    return pool.result(pool.submit(function, *arguments, **options))


def test_a_child_takes_steps_with_their_inputs_errors_and_hosts(children):
    assert run(children, os.getpid) != os.getpid()
    assert run(children, pow, 2, after=(children.submit(abs, -5),)) == 32
    with pytest.raises(AuditorError, match="nowhere"):
        run(children, auditor.check, "/nowhere", watch=False)
    with children.host(lambda: itertools.count().__next__) as hosted:
        assert [run(children, hosted), hosted(), run(children, hosted)] == [0, 1, 2]


def test_a_child_that_lacks_a_rule_takes_no_step(monkeypatch):
    monkeypatch.setitem(registry.RULES, "added-at-run-time", None)
    with closing(ProcessPool(2, timeout=1)) as pool:
        wait_for(lambda: pool._children and pool._children[0]._process.returncode is not None)
        assert {run(pool, os.getpid) for _ in range(4)} == {os.getpid()}


@pytest.mark.parametrize("poison", [(os._exit, 1), (time.sleep, 600)])
def test_a_child_that_dies_or_hangs_is_replaced(children, poison):
    first = run(children, os.getpid)
    with pytest.raises(LostWorkError):
        run(children, *poison)
    assert not psutil.pid_exists(first)
    assert run(children, os.getpid) not in (first, os.getpid())


@pytest.mark.parametrize(("seconds", "workers", "started"), [(1e-9, 3, [3, 3]), (1e-9, 1, []), (0.5, 3, [])])
def test_processes_follow_workers_and_change_no_row(tiny, tmp_path, monkeypatch, seconds, workers, started):
    expected, before, counts = comparable(auditor.check(tiny), "trace"), psutil.Process().children(), []
    monkeypatch.setattr(pools, "CHILD_SECONDS", seconds)
    monkeypatch.setattr(
        processes, "ProcessPool", lambda count, limit: counts.append(count) or ProcessPool(count, limit)
    )
    assert comparable(auditor.check(tiny, workers=workers), "trace") == expected
    assert comparable(auditor.scan(tiny, tmp_path / "store", workers=workers), "trace") == expected
    assert counts == started
    assert set(psutil.Process().children()) <= set(before)


@pytest.mark.parametrize(("seconds", "started"), [(1, [3]), (0.1, [])])
def test_large_dumps_are_shared_among_processes_once_that_pays(tiny, monkeypatch, seconds, started):
    expected, counts = comparable(auditor.check(tiny), "trace"), []
    monkeypatch.setattr(shards, "LARGE_TRACE_BYTES", 0)
    monkeypatch.setattr(shards, "_seconds_for", lambda item, size: seconds)
    monkeypatch.setattr(
        processes, "ProcessPool", lambda count, limit: counts.append(count) or ProcessPool(count, limit)
    )
    assert comparable(auditor.check(tiny, workers=3), "trace") == expected
    assert counts == started


@pytest.mark.parametrize(("limit", "started"), [("max", [4]), (1300 << 20, [2]), (500 << 20, [])])
def test_a_container_gets_the_processes_that_fit_its_memory(tiny, tmp_path, monkeypatch, limit, started):
    (file := tmp_path / "memory.max").write_text(f"{limit}\n")
    counts = []
    for name, value in {"CHILD_SECONDS": 1e-9, "_cores": lambda: 4, "_CONTAINER_LIMITS": [file]}.items():
        monkeypatch.setattr(pools, name, value)
    monkeypatch.setattr(processes, "ProcessPool", lambda count, limit: counts.append(count) or ProcessPool(1, limit))
    auditor.check(tiny)
    assert counts == started


def test_a_job_that_outgrows_its_start_moves_to_a_cluster(tiny, tmp_path, monkeypatch, capsys):
    expected = comparable(auditor.check(tiny), "trace")
    monkeypatch.setattr(pools, "CHILD_SECONDS", 1e-9)
    monkeypatch.setattr(pools, "_OUTGROWN_SECONDS", 0)
    assert comparable(auditor.scan(tiny, tmp_path / "store", workers=2, progress=True), "trace") == expected
    assert "Starting a local cluster" in capsys.readouterr().err


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_children_end_with_a_script_that_has_no_main_guard(tiny, tmp_path, ending):
    (tmp_path / "script.py").write_text(
        "import signal, auditor, auditor.scanning.pools\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "print('started', flush=True)\n"
        "auditor.scanning.pools.CHILD_SECONDS = 1e-9\n"
        f"try: auditor.check('faulty://{tiny}', workers=2)\n"
        "except KeyboardInterrupt: pass\n"
    )
    log, path = tmp_path / "reads", os.pathsep.join([HOOKS["PYTHONPATH"], str(REPOSITORY)])
    env = os.environ | {"PYTHONPATH": path, "READ_LOG": str(log), "READ_SECONDS": "0.05"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    script = subprocess.Popen([sys.executable, tmp_path / "script.py"], env=env, start_new_session=True, **pipes)
    try:
        wait_for(lambda: log.exists() and psutil.Process(script.pid).children())
        os.killpg(script.pid, ending)
        # The child holds the same standard error, so this also waits for the child.
        assert script.communicate(timeout=60) == (b"started\n", b"")
    finally:
        stop(script)


@pytest.mark.parametrize(("workers", "most"), [(3, 1), (4, 2)])
def test_threads_hold_few_large_traces_at_a_time(tiny, monkeypatch, workers, most):
    expected, spread, held, counts = comparable(auditor.check(tiny), "trace"), driver._spread, set(), []

    def counting(pool, job, ticket, trace):
        held.add(trace.url)
        counts.append(len(held))
        time.sleep(0.05)
        receipt = spread(pool, job, ticket, trace)
        held.remove(trace.url)
        return receipt

    monkeypatch.setattr(driver, "_spread", counting)
    monkeypatch.setattr(shards, "LARGE_TRACE_BYTES", 0)
    monkeypatch.setattr(shards, "SECONDS_PER_TRACE", 0)
    assert comparable(auditor.check(tiny, workers=workers), "trace") == expected
    assert len(counts) == 6
    assert max(counts) <= most


def test_a_cluster_forgets_a_result_once_it_is_taken():
    with closing(ClusterPool(1, None, None, timeout=60, patience=60)) as pool:
        handle = pool.submit(abs, -5)
        assert pool.result(handle) == 5
        deadline = time.monotonic() + 30
        while (held := pool._client.who_has()) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert handle.key not in held


def test_the_check_command_takes_workers(tiny, monkeypatch):
    sizes = []
    monkeypatch.setattr(pools, "CHILD_SECONDS", 1e-9)
    monkeypatch.setattr(processes, "ProcessPool", lambda *given: sizes.append(given[0]) or ProcessPool(*given))
    assert [cli("check", tiny, "--workers", count).exit_code for count in (1, 3)] == [1, 1]
    assert sizes == [3]

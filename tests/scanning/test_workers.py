"""Jobs without a cluster: worker processes where they pay, and else threads."""

import gc
import gzip
import multiprocessing
import os
import signal
import subprocess
import sys
import time
import tracemalloc
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

import auditor
from auditor.errors import AuditorError
from auditor.io.compression import Compressed
from auditor.io.watchdog import LostWorkError
from auditor.scanning import audit, batches, shards
from auditor.scanning.executors import choice, process
from auditor.scanning.executors.base import Step, run_chains
from auditor.scanning.executors.local import LocalExecutor
from auditor.scanning.progress import Tally
from auditor.settings import Settings, load_settings
from tests.runtime.helpers import copy_of
from tests.scanning.servers import HOOKS, stop, wait_for
from tests.support import COMMAND, REPOSITORY, comparable
from tests.triage.helpers import cli


@pytest.fixture(scope="module")
def worker():
    with closing(LocalExecutor(0, 1, load_settings(trace_timeout=3))) as executor:
        yield executor


@pytest.fixture
def tiny(tmp_path):
    for number, case in enumerate(["war_buffer", "producer_consumer"] * 3):
        copy_of(case, tmp_path / "tiny" / f"{case}_{number}")
    return tmp_path / "tiny"


@pytest.fixture
def chosen(monkeypatch):
    """The threads and processes of each job. Any work pays for a process, and only threads are really started."""
    counts = []

    def executor(threads, processes, settings):
        counts.append((threads, processes))
        return LocalExecutor(threads + processes, 0, settings)

    monkeypatch.setattr(choice, "LocalExecutor", executor)
    monkeypatch.setattr(choice, "PROCESS_SECONDS", 1e-9)
    monkeypatch.setattr(shards, "SHARD_SECONDS", (0, 0))
    return counts


def run(executor, function, *arguments):
    results = []

    def chain():
        results.extend((yield [Step(function, arguments)]))

    chains = iter([chain()])
    run_chains(executor, lambda: next(chains, None))
    return results[0]


def test_a_worker_takes_steps_and_raises_their_errors():
    with closing(LocalExecutor(0, 1, load_settings())) as executor:
        pid = run(executor, os.getpid)
        with pytest.raises(AuditorError, match="nowhere"):
            run(executor, auditor.check, "/nowhere")
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize("poison", [(os._exit, 1), (time.sleep, 600), (signal.raise_signal, signal.SIGSTOP)])
def test_a_worker_that_dies_hangs_or_freezes_is_replaced(worker, poison):
    first = run(worker, os.getpid)
    with pytest.raises(LostWorkError):
        run(worker, *poison)
    wait_for(lambda: not psutil.pid_exists(first))
    assert run(worker, os.getpid) not in (first, os.getpid())


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP])
def test_a_worker_that_is_lost_while_idle_is_replaced(worker, ending):
    os.kill(first := run(worker, os.getpid), ending)
    with pytest.raises(LostWorkError):
        run(worker, os.getpid)
    assert run(worker, os.getpid) != first


def test_a_thread_stands_in_where_no_process_can_start(monkeypatch):
    def refuse(*_, **__):
        raise OSError("there is no shared memory")

    monkeypatch.setattr(process, "ProcessPoolExecutor", refuse)
    with closing(LocalExecutor(0, 2, load_settings())) as executor:
        assert (run(executor, os.getpid), executor.workers) == (os.getpid(), 1)


def test_workers_start_in_a_worker_of_the_callers_own_pool(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    with closing(LocalExecutor(0, 1, load_settings())) as executor:
        assert run(executor, os.getpid) != os.getpid()
    assert multiprocessing.current_process().daemon


def test_processes_change_no_row(tiny, tmp_path, monkeypatch):
    expected = comparable(auditor.check(tiny), "trace")
    monkeypatch.setattr(choice, "PROCESS_SECONDS", 1e-9)
    monkeypatch.setattr(choice, "LONG_SECONDS", 0)
    monkeypatch.setattr(shards, "SHARD_SECONDS", (0, 0))
    monkeypatch.setattr(shards, "LARGE_TRACE_BYTES", 0)
    monkeypatch.setattr(shards, "_likely_bytes", lambda files: 0)  # so that the extras are no reason not to divide
    assert comparable(auditor.check(tiny, workers=2), "trace") == expected


def test_a_worker_that_lacks_a_rule_fails_the_job():
    with pytest.raises(AuditorError, match="does not know the rule added-at-run-time"):
        next(audit.audit_shard(shards.Shard([]), ["added-at-run-time"]))


def test_processes_follow_workers_and_the_size_of_the_job(tiny, chosen, monkeypatch):
    assert [cli("check", tiny, "--workers", count).exit_code for count in (1, 3, 50)] == [1, 1, 1]
    monkeypatch.setattr(choice, "LONG_SECONDS", 0)
    auditor.check(tiny, workers=3)
    assert chosen == [(1, 0), (1, 2), (1, 5), (0, 3)]


@pytest.mark.parametrize(("limit", "processes"), [("max", 3), (2 << 30, 1), (500 << 20, 0)])
def test_a_container_gets_the_processes_that_fit_its_memory(tiny, tmp_path, chosen, monkeypatch, limit, processes):
    (file := tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(choice, "_CONTAINER_LIMITS", [file])
    monkeypatch.setattr(choice.pl, "thread_pool_size", lambda: 4)
    auditor.check(tiny)
    assert chosen[0][1] == processes


@pytest.mark.parametrize(("soft", "hard", "allowed"), [(64, 4096, 92), (64, 200, 6), (64, 64, 0)])
def test_the_limit_on_open_files_is_raised_or_heeded(soft, hard, allowed):
    script = (
        "import resource as r; from auditor.scanning.executors.process import within_open_files;"
        f"r.setrlimit(r.RLIMIT_NOFILE, ({soft}, {hard})); print(within_open_files(92), r.getrlimit(r.RLIMIT_NOFILE)[0])"
    )
    count, limit = map(int, subprocess.check_output([sys.executable, "-c", script], cwd=REPOSITORY).split())
    assert (count, limit > 12 * count) == (allowed, True)


@pytest.mark.parametrize(
    ("ending", "is_working"), [(signal.SIGINT, False), (signal.SIGINT, True), (signal.SIGKILL, True)]
)
def test_workers_end_with_a_script_that_has_no_main_guard(tiny, tmp_path, ending, is_working):
    (tmp_path / "script.py").write_text(
        "import signal, auditor, auditor.scanning.executors.choice as choice\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "print('started', flush=True)\n"
        "choice.LONG_SECONDS = 0\n"
        f"try: auditor.scan('faulty://{tiny}', '{tmp_path}/store')\n"
        "except KeyboardInterrupt: pass\n"
    )
    log, path = tmp_path / "reads", os.pathsep.join([HOOKS["PYTHONPATH"], str(REPOSITORY)])
    (temporary := tmp_path / "tmp").mkdir()
    env = os.environ | {"PYTHONPATH": path, "READ_LOG": str(log), "READ_SECONDS": "9", "TMPDIR": str(temporary)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    (tiny / "random.py").write_text("print('a file of the current folder was run')")
    command = [sys.executable, tmp_path / "script.py"]
    script = subprocess.Popen(command, cwd=tiny, env=env, start_new_session=True, **pipes)
    try:
        wait_for(log.exists if is_working else lambda: len(psutil.Process(script.pid).children()) > 2)
        (os.kill if ending == signal.SIGKILL else os.killpg)(script.pid, ending)
        # The workers hold the same standard error, so this also waits for them.
        printed, complaints = script.communicate(timeout=60)
        assert (printed, complaints) == (b"started\n", b"")
        assert list(temporary.iterdir()) == []
    finally:
        stop(script)


@pytest.mark.parametrize("name", ["program.json", "dyn_topo.txt"])
def test_what_is_unpacked_goes_with_its_batch(tiny, monkeypatch, name):
    expected, held, outcomes = comparable(auditor.check(tiny), "trace", "bytes"), [], audit._outcomes
    for path in list(tiny.rglob(name)):
        path.with_name(f"{name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()

    def counting(*arguments):
        files = [one for one in gc.get_objects() if type(one) is Compressed]
        held.append(sum(file.size != file.packed.size for file in files))
        return outcomes(*arguments)

    gc.collect()
    monkeypatch.setattr(batches, "BATCH_SECONDS", 0)
    monkeypatch.setattr(audit, "_outcomes", counting)
    assert comparable(auditor.check(tiny, workers=1), "trace", "bytes") == expected
    assert (len(held) >= 6, max(held) <= 1) == (True, True)


def test_a_store_in_memory_keeps_the_job_in_this_process(tiny, chosen):
    assert len(auditor.scan(tiny, f"memory://{tiny}/store", workers=3).traces) >= 6
    assert [processes for _, processes in chosen] == [0]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_command_stops_with_one_line_when_its_whole_group_is_signalled(tiny, tmp_path, ending):
    (tmp_path / "store" / "_work" / "20200101T000000Z-a").mkdir(parents=True)  # so that a worker starts
    log, command = tmp_path / "reads", [*COMMAND, "scan", f"faulty://{tiny}", "--out", tmp_path / "store"]
    scan = subprocess.Popen(
        command,
        env=os.environ | HOOKS | {"READ_LOG": str(log), "READ_SECONDS": "9"},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_for(log.exists)
        for _ in range(2):
            os.killpg(scan.pid, ending)
            time.sleep(0.005)
        lines = scan.communicate(timeout=60)[1].splitlines()
        assert [line[:8] for line in lines if not line.startswith(("Listing", "Auditing"))] == ["Stopped."]
        assert scan.returncode == 130
    finally:
        stop(scan)


@pytest.mark.parametrize("ending", [b"", b"]nonsense"])
def test_damaged_programs_do_not_pile_up(tiny, monkeypatch, ending):
    for path in tiny.rglob("program.json"):
        path.write_bytes(b'{"functions": [' + b" " * (20 << 20) + ending)
    monkeypatch.setattr(batches, "BATCH_SECONDS", 0)
    auditor.check(tiny / "war_buffer_0")  # which imports all that is needed
    gc.disable()
    tracemalloc.start()
    try:
        assert "clean" not in auditor.check(tiny, workers=1).traces["verdict"]
        assert tracemalloc.get_traced_memory()[1] < 3 * (20 << 20)
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.parametrize(("steps", "threads"), [(10, 1), (5000, 0)])
def test_a_long_job_is_left_to_workers_however_small_its_first_listing_is(monkeypatch, steps, threads):
    tally = Tally()

    def list_here(_, is_enough):
        while not is_enough(tally):
            tally.cost, tally.listed = tally.cost + 0.1, tally.listed + 1 / steps

    driver = SimpleNamespace(
        tally=tally, list_here=list_here, most_steps=99, has_work=True, can_leave_this_process=True
    )
    monkeypatch.setattr(choice, "LocalExecutor", lambda threads, processes, _: (threads, processes))
    assert choice.local_executor(driver, Settings(workers=2)) == (threads, 2 - threads)

"""Whatever happens on the way, the rows are those of an undisturbed run."""

import json
import os
import signal
import subprocess
import time

import polars as pl
import pytest

import auditor
from tests.runtime.helpers import copy_of
from tests.scanning.servers import HOOKS, Cluster, wait_for
from tests.support import COMMAND, REPOSITORY, comparable, run_cli


def start_scan(*arguments, env=None):
    command = [*COMMAND, "scan", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=REPOSITORY, env=os.environ | HOOKS | (env or {}), text=True, **pipes)


def assert_only_run(store, expected):
    assert comparable(auditor.open_store(store), "trace") == expected
    assert len(pl.scan_parquet(store / "violations").collect()) == len(expected[1])
    assert list((store / "_work").iterdir()) == []


@pytest.mark.parametrize(
    ("cue", "is_audit_done"),
    [(".part:1", False), ("/violations/:1", True), ("/traces/:1", True), ("/runs/:1", True)],
)
def test_a_killed_scan_goes_on_from_its_finished_shards(corpus, expected, tmp_path, cue, is_audit_done):
    arguments = "scan", f"faulty://{corpus}", "--out", tmp_path / "store", "--workers", 1
    assert run_cli(*arguments, env=HOOKS | {"FAULT": f"kill:{cue}"}).returncode == -signal.SIGKILL
    assert run_cli(*arguments, env=HOOKS | {"READ_LOG": str(tmp_path / "reads")}).returncode == 1
    # Every listing looks at the first bytes of the files that belong to no dump.
    strays = {str(corpus / name) for name in ("README.md", "superkernel_tasks.json")}
    assert bool(set((tmp_path / "reads").read_text().splitlines()) - strays) != is_audit_done
    assert_only_run(tmp_path / "store", expected)


@pytest.mark.parametrize("cue", [".part:1", "/traces/:1", "/runs/:1"])
def test_a_full_disk_fails_the_scan_and_publishes_nothing(corpus, expected, tmp_path, cue):
    arguments = "scan", f"faulty://{corpus}", "--out", tmp_path / "store"
    failed = run_cli(*arguments, env=HOOKS | {"FAULT": f"fill:{cue}"})
    assert (failed.returncode, failed.stderr.endswith("No space left on device\n")) == (2, True)
    assert list((tmp_path / "store").glob("*/run=*/*")) == []
    assert run_cli(*arguments, env=HOOKS).returncode == 1
    assert_only_run(tmp_path / "store", expected)


def test_an_interrupted_scan_leaves_nothing_in_the_way(corpus, expected, tmp_path):
    log = tmp_path / "reads"
    scan = start_scan(
        f"faulty://{corpus}", "--out", tmp_path / "store", env={"READ_LOG": str(log), "READ_SECONDS": "9"}
    )
    wait_for(log.exists)
    scan.terminate()
    assert "Traceback" not in scan.communicate(timeout=60)[1]
    assert scan.returncode == 130
    auditor.scan(corpus, tmp_path / "store")
    assert_only_run(tmp_path / "store", expected)


def test_two_scans_at_once_leave_each_other_alone(corpus, expected, tmp_path):
    store, log = tmp_path / "store", tmp_path / "reads"
    first = start_scan(f"faulty://{corpus}", "--out", store, env={"READ_LOG": str(log), "READ_SECONDS": "0.02"})
    wait_for(log.exists)
    first.send_signal(signal.SIGSTOP)
    try:
        assert run_cli("scan", corpus, "--out", store).returncode == 1
    finally:
        first.send_signal(signal.SIGCONT)
    first.communicate(timeout=120)
    opened = auditor.open_store(store)
    assert [comparable(opened.run(run), "trace") for run in opened.runs] == [expected, expected]
    assert list((store / "_work").iterdir()) == []


@pytest.mark.parametrize(("age", "is_removed"), [(60, False), (7200, True)])
def test_work_of_another_machine_is_removed_once_its_lease_has_run_out(corpus, tmp_path, age, is_removed):
    work = tmp_path / "store" / "_work" / "20200101T000000Z-a"
    work.mkdir(parents=True)
    (work / "lease.json").write_text(json.dumps({"renewed": time.time() - age, "machine": "other", "pid": 1}))
    auditor.scan(corpus, tmp_path / "store")
    assert work.exists() != is_removed


def test_a_killed_worker_loses_nothing(corpus, expected, tmp_path):
    log = tmp_path / "reads"
    with Cluster(tmp_path, workers=1, worker_env={"READ_LOG": str(log), "READ_SECONDS": "0.02"}) as cluster:
        scan = start_scan(f"faulty://{corpus}", "--out", tmp_path / "store", "--scheduler", cluster.address)
        wait_for(log.exists)
        cluster.kill_a_worker()
        scan.communicate(timeout=200)
    assert_only_run(tmp_path / "store", expected)


def poisoned(corpus, tmp_path, *poisons):
    for poison in poisons:
        copy_of("producer_consumer", corpus / poison)
    (tmp_path / "quick.toml").write_text("trace_timeout = 4")
    return "scan", f"faulty://{corpus}", "--out", tmp_path / "store", "--config", tmp_path / "quick.toml"


def assert_isolated(store, expected, causes):
    traces, violations = comparable(auditor.open_store(store), "trace")
    assert [[row for row in traces if row["name"] not in causes], violations] == expected
    for row in (row for row in traces if row["name"] in causes):
        assert row["verdict"] == "unreadable"
        assert causes[row["name"]] in row["reason"]
    assert sorted(row["name"] for row in traces if row["name"] in causes) == sorted(2 * [*causes])


def test_poison_traces_are_isolated_on_a_cluster(corpus, expected, tmp_path):
    with Cluster(tmp_path) as cluster:
        done = run_cli(*poisoned(corpus, tmp_path, "kills", "hangs"), "--scheduler", cluster.address, env=HOOKS)
    assert done.returncode == 1, done.stderr
    assert_isolated(tmp_path / "store", expected, {"kills": "killed its worker", "hangs": "no progress for 4 seconds"})


def test_a_trace_that_hangs_a_small_scan_is_isolated(corpus, expected, tmp_path):
    assert run_cli(*poisoned(corpus, tmp_path, "hangs"), env=HOOKS).returncode == 1
    assert_isolated(tmp_path / "store", expected, {"hangs": "hung"})


def test_a_trace_that_kills_a_small_scan_is_isolated_by_the_next(corpus, expected, tmp_path):
    arguments = poisoned(corpus, tmp_path, "kills")
    assert run_cli(*arguments, env=HOOKS).returncode == -signal.SIGKILL
    assert run_cli(*arguments, env=HOOKS).returncode == 1
    assert_isolated(tmp_path / "store", expected, {"kills": "killed its worker"})

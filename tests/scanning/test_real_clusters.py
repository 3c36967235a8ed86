"""Clusters that come late, grow from nothing, use TLS or lose their scheduler."""

import shutil
import subprocess

import pytest
from distributed import Client

import auditor
from auditor.scanning.executors import cluster as executor
from tests.scanning.servers import Cluster, wait_for
from tests.scanning.test_faults import start_scan
from tests.support import comparable, require, run_cli


def test_a_late_scheduler_that_starts_workers_only_for_work(corpus, expected, tmp_path):
    scan = start_scan(corpus, "--out", tmp_path / "store", "--scheduler-file", tmp_path / "scheduler.json")
    wait_for(lambda: scan.stderr.readline().startswith("Connecting"))
    with Cluster(tmp_path, workers=0) as cluster, Client(cluster.address, set_as_default=False) as client:
        wait_for(lambda: client.sync(client.scheduler.adaptive_target))
        cluster.add_a_worker()
        scan.communicate(timeout=200)
    assert comparable(auditor.open_store(tmp_path / "store"), "trace") == expected


def test_connecting_gets_as_long_as_an_outage(corpus, tmp_path, monkeypatch):
    def refuse(*_, timeout, **__):
        raise OSError(f"gave up after {timeout:g} s")

    monkeypatch.setattr(executor, "Client", refuse)
    with pytest.raises(auditor.AuditorError, match=r"cannot reach the dask scheduler .* after 900 s"):
        auditor.scan(corpus, tmp_path / "store", scheduler="tcp://127.0.0.1:9", outage_timeout=900)


def test_a_lost_scheduler_is_named(corpus, tmp_path):
    log = tmp_path / "reads"
    with Cluster(tmp_path, workers=1, worker_env={"READ_LOG": str(log), "READ_SECONDS": "9"}) as cluster:
        scan = start_scan(f"faulty://{corpus}", "--out", tmp_path / "store", "--scheduler", cluster.address)
        wait_for(log.exists)
        cluster.kill_the_scheduler()
        complaints = scan.communicate(timeout=100)[1]
    assert (scan.returncode, "Traceback" in complaints) == (2, False), complaints
    assert complaints.splitlines()[-1].startswith("ERROR: lost the dask scheduler")


def test_a_scan_over_mutual_tls(corpus, expected, tmp_path):
    require(shutil.which("openssl"), "openssl is not on PATH")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-keyout",
        key,
        "-out",
        certificate,
    ]
    subprocess.run(["openssl", *request], check=True, capture_output=True)
    prefix = "DASK_DISTRIBUTED__COMM__"
    env = {f"{prefix}REQUIRE_ENCRYPTION": "True", f"{prefix}TLS__CA_FILE": str(certificate)}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        env |= {f"{prefix}TLS__{role}__CERT": str(certificate), f"{prefix}TLS__{role}__KEY": str(key)}
    with Cluster(tmp_path, workers=1, env=env, protocol="tls") as cluster:
        assert cluster.address.startswith("tls://")
        assert (
            run_cli("scan", corpus, "--out", tmp_path / "store", "--scheduler", cluster.address, env=env).returncode
            == 1
        )
    assert comparable(auditor.open_store(tmp_path / "store"), "trace") == expected

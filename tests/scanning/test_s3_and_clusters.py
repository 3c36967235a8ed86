"""The same case on folders and on MinIO, in this process and on real dask processes."""

import gzip
import json
import shutil
import time

import pytest
import s3fs

import auditor
from auditor.io import jsonfile
from auditor.io.files import StoredFile
from auditor.scanning import planning
from tests.runtime.helpers import copy_of
from tests.scanning.servers import Cluster, wait_for
from tests.scanning.test_corpus import files_of, pack
from tests.scanning.test_faults import start_scan
from tests.support import EXAMPLES, REPOSITORY, comparable, run_cli

pytestmark = pytest.mark.xdist_group("servers")


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize("on_s3", [False, True])
def test_end_to_end(request, corpus, expected, tmp_path, on_s3, on_cluster):
    root = request.getfixturevalue("bucket") if on_s3 else tmp_path
    options = ["--scheduler", request.getfixturevalue("cluster").address] if on_cluster else []
    for audited in (len(expected[0]), 0):
        done = run_cli("scan", f"{root}/corpus", "--out", f"{root}/store", "--json", *options)
        assert (done.returncode, json.loads(done.stdout)["audited"]) == (1, audited), done.stderr
        assert ("Connecting to the cluster" in done.stderr) == (on_cluster and audited > 0)
        results = auditor.open_store(f"{root}/store").run()
        assert comparable(results, "trace") == expected
    assert results.traces["trace"][0] == f"{root}/corpus/atomic_add"
    assert auditor.open_store(f"{root}/store").folder.names("_work") == []


def test_globs_and_changed_objects_on_s3(bucket):
    assert len(auditor.scan(f"{bucket}/corpus/race_*", f"{bucket}/store").traces) == 4
    s3fs.S3FileSystem(skip_instance_cache=True).pipe_file(f"{bucket}/corpus/race_output_only/dyn_topo.txt", b"")
    results = auditor.scan(f"{bucket}/corpus/race_*", f"{bucket}/store")
    assert (results.manifest["audited"], results.traces["verdict"][1::2].to_list()) == (1, ["violations", "incomplete"])


@pytest.mark.parametrize("form", ["program.json", "program.json.gz", "night.tgz"])
@pytest.mark.parametrize("is_large", [False, True])
def test_a_program_is_fetched_and_decoded_once_for_both_its_traces(bucket, tmp_path, monkeypatch, form, is_large):
    fs, dump = s3fs.S3FileSystem(skip_instance_cache=True), files_of(EXAMPLES / "war_buffer")
    if form == "program.json.gz":
        dump[form] = gzip.compress(dump.pop("program.json"))
    if form == "night.tgz":
        dump = {form: pack(tmp_path / form, dump).read_bytes()}
    fs.pipe({f"{bucket}/two/{night}/{name}": data for night in "ab" for name, data in dump.items()})
    fetched, decoded, check, decode = [], [], StoredFile.checked, jsonfile.decode
    monkeypatch.setattr(StoredFile, "checked", lambda file, *rest: fetched.append(file.path) or check(file, *rest))
    monkeypatch.setattr(jsonfile, "decode", lambda *given: decoded.append(given[1]) or decode(*given))
    if is_large:
        monkeypatch.setattr("auditor.scanning.batches.BATCH_SECONDS", 0)
        monkeypatch.setattr("auditor.scanning.batches.LARGE_TRACE_BYTES", 0)
    assert auditor.check(f"{bucket}/two", workers=1).traces["verdict"].to_list() == ["clean", "violations"] * 2
    assert (sum(path.endswith(form) for path in fetched), decoded) == (2, ["program.json"] * 2)


def test_a_cluster_by_file_and_by_variable(cluster, corpus, expected, tmp_path):
    ways = (["--scheduler-file", cluster.file], {}), ([], {"DASK_SCHEDULER_ADDRESS": cluster.address})
    for options, env in ways:
        assert "Connecting" in run_cli("scan", corpus, "--out", tmp_path / "store", "--full", *options, env=env).stderr
        assert comparable(auditor.open_store(tmp_path / "store").run(), "trace") == expected


def test_a_large_trace_is_spread_over_workers(cluster, samples, tmp_path, monkeypatch):
    sources = [
        copy_of(samples / "runtime" / "real" / name, tmp_path / name)
        for name in ("race_parallel_loop", "launched_twice")
    ]
    sources.append(copy_of("war_buffer", tmp_path / "war_buffer"))
    expected = comparable(auditor.check(sources))
    monkeypatch.setattr("auditor.scanning.shards.LARGE_TRACE_BYTES", 0)
    monkeypatch.setattr("auditor.scanning.shards._likely_bytes", lambda files: 0)
    assert comparable(auditor.scan(sources, tmp_path / "store", scheduler=cluster.address)) == expected


def test_workers_of_another_version_are_refused(corpus, tmp_path):
    other = shutil.copytree(REPOSITORY / "auditor", tmp_path / "other" / "auditor")
    (other / "limits.py").write_text((other / "limits.py").read_text() + "# changed\n")
    with Cluster(tmp_path, workers=1, worker_env={"PYTHONPATH": str(other.parent)}) as cluster:
        done = run_cli("scan", corpus, "--out", tmp_path / "store", "--scheduler", cluster.address)
    assert (done.returncode, "has auditor version" in done.stderr) == (2, True)


def test_a_cluster_without_workers_does_not_hang_the_scan(corpus, tmp_path):
    with Cluster(tmp_path, workers=0) as cluster, pytest.raises(auditor.AuditorError, match="has had no worker"):
        auditor.scan(corpus, tmp_path / "store", scheduler=cluster.address, outage_timeout=0)


def test_an_outage_is_waited_out(minio, bucket, expected):
    scan = start_scan(f"{bucket}/corpus", "--out", f"{bucket}/store")
    wait_for(lambda: scan.stderr.readline().startswith("Auditing"))
    minio.stop()
    time.sleep(12)  # longer than the client library's own retries
    minio.start()
    assert "ERROR" not in scan.communicate(timeout=200)[1]
    assert comparable(auditor.open_store(f"{bucket}/store"), "trace") == expected


def test_storage_that_is_silent_is_not_a_trace_that_hangs(minio, bucket, expected, tmp_path):
    (tmp_path / "quick.toml").write_text("trace_timeout = 3")
    scan = start_scan(f"{bucket}/corpus", "--out", tmp_path / "store", "--config", tmp_path / "quick.toml")
    wait_for(lambda: scan.stderr.readline().startswith("Auditing"))
    with minio.paused():
        time.sleep(9)
    scan.communicate(timeout=200)
    assert comparable(auditor.open_store(tmp_path / "store"), "trace") == expected


@pytest.mark.parametrize("size", [0, 5, 9000])
def test_an_object_that_is_replaced_after_listing_is_tried_again(bucket, tmp_path, monkeypatch, size):
    fs, source, cut = s3fs.S3FileSystem(skip_instance_cache=True), f"{bucket}/corpus/war_buffer", planning.cut_shards
    original = fs.cat_file(f"{source}/dyn_topo.txt")

    def replace_then_cut(*job):
        fs.pipe_file(f"{source}/dyn_topo.txt", original.ljust(size, b"\n")[:size])
        return cut(*job)

    with monkeypatch.context() as patch:
        patch.setattr(planning, "cut_shards", replace_then_cut)
        assert auditor.scan(source, tmp_path / "store").traces["verdict"][-1] == "unreadable"
    fs.pipe_file(f"{source}/dyn_topo.txt", original)
    assert auditor.scan(source, tmp_path / "store").traces["verdict"][-1] == "violations"


@pytest.mark.parametrize("side", ["source", "store"])
@pytest.mark.parametrize(
    ("env", "other_bucket", "cause"),
    [({"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, None, "credentials"), ({}, "s3://no-such-bucket", "bucket")],
)
def test_refusals_exit_2_with_the_cause(bucket, corpus, tmp_path, side, env, other_bucket, cause):
    url = f"{other_bucket or bucket}/corpus"
    source, store = (url, tmp_path / "store") if side == "source" else (corpus, url)
    done = run_cli("scan", source, "--out", store, env=env)
    assert done.returncode == 2
    assert cause in done.stderr.splitlines()[-1].replace("no-such-bucket", "").lower()
    assert "wrong-secret" not in done.stderr + done.stdout

"""Stores that fail now and then, that refuse, or that speak their own dialect of S3."""

import base64
import hashlib
import json
from functools import partial

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from typer.testing import CliRunner

import auditor
from auditor.errors import OutageError, StorageError
from auditor.io import files
from auditor.io.filesystems import s3
from auditor.jobs.app import app
from auditor.store.folder import Folder
from tests.scanning.web import Flaky, file_answer, forwarded, s3_error, serving
from tests.support import comparable

pytestmark = pytest.mark.xdist_group("servers")


@pytest.fixture
def point_at(monkeypatch):
    def point(endpoint):
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        s3.S3.clear_instance_cache()

    yield point
    s3.S3.clear_instance_cache()


def test_every_command_gives_the_same_behind_a_proxy_that_fails_5_percent(minio, bucket, expected, point_at, tmp_path):
    source, store, copy = f"{bucket}/corpus", f"{bucket}/store", f"{bucket}/report.xml"
    fingerprint = expected[1][0]["fingerprint"]
    commands = [
        ("summary", store, "--json"),
        ("diff", store, "--json"),
        ("query", store, "select name, verdict from traces", "--all-runs"),
        ("report", store, "--format", "sarif"),
        ("report", store, "--format", "html"),
        ("report", store, "--format", "junit", "--out", copy),
        ("explain", store, fingerprint),
        ("explain", f"{source}/packed.tar.gz!/war_buffer", "--task", "0"),
        ("plan", f"{source}/superkernel_tasks.json"),
        ("plan", f"{source}/superkernel_relayed_event"),
        ("prune", store, "--keep", "1", "--dry-run"),
    ]

    def answers():
        results = [CliRunner().invoke(app, command, catch_exceptions=False) for command in commands]
        return [(result.exit_code, result.stdout) for result in results]

    flaky = Flaky(partial(forwarded, endpoint=minio.endpoint), 0.05)
    with serving(flaky) as proxy:
        point_at(proxy)
        assert comparable(auditor.check(source, outage_timeout=0), "trace") == expected
        for audited, full in ((len(expected[0]), False), (0, False), (len(expected[0]), True)):
            results = auditor.scan(source, store, outage_timeout=0, full=full)
            assert (comparable(results, "trace"), results.manifest["audited"]) == (expected, audited)
        disturbed = answers()
        point_at(minio.endpoint)
        assert disturbed == answers()
        assert 2 not in dict(disturbed)
        point_at(proxy)
        auditor.prune(store, 1)
        assert len(auditor.open_store(store).runs) == 1
        assert auditor.open_store(store).folder.names("_work") == []
    assert flaky.failures >= 12


@pytest.mark.parametrize("refusal", ["VirtualHostDomainRequired", "SecondLevelDomainForbidden", None])
def test_the_defaults_suit_obs_and_oss(minio, bucket, expected, point_at, monkeypatch, refusal):
    """Without a refusal to learn from, the store is known by its domain."""
    bulk_deletes = []

    def answer(request):
        if request.headers["Host"].startswith("localhost"):
            return s3_error(403, refusal)
        if request.command == "PUT" and any(
            "checksum" in name or "trailer" in name for name in map(str.lower, request.headers)
        ):
            return s3_error(400, "InvalidArgument")
        if request.command == "POST":
            bulk_deletes.append(
                request.headers["Content-MD5"] == base64.b64encode(hashlib.md5(request.body).digest()).decode()
            )
        return forwarded(request, minio.endpoint)

    with serving(answer) as proxy:
        # As an HTTP proxy it gets every request, so no name of a bucket is looked up.
        monkeypatch.setitem(fsspec.config.conf, "s3", {"config_kwargs": {"proxies": {"http": proxy}}})
        monkeypatch.setattr(s3, "_HOSTED_DOMAINS", () if refusal else ("localhost",))
        monkeypatch.delenv("NO_PROXY", raising=False)
        point_at(proxy.replace("127.0.0.1", "localhost"))
        assert auditor.check(f"{bucket}/corpus/packed.tar.gz").exit_code == 1
        assert comparable(auditor.scan(f"{bucket}/corpus", f"{bucket}/store"), "trace") == expected
    assert set(bulk_deletes) == {True}


@pytest.mark.parametrize(
    ("status", "code"),
    [(400, "InvalidArgument"), (400, "XAmzContentSHA256Mismatch"), (405, "MethodNotAllowed"), (501, "NotImplemented")],
)
def test_a_refusal_is_no_outage(minio, bucket, corpus, point_at, status, code):
    def answer(request):
        return s3_error(status, code) if request.command == "PUT" else forwarded(request, minio.endpoint)

    with serving(answer) as proxy, pytest.raises(StorageError, match=f"cannot write .*{code}") as raised:
        point_at(proxy)
        auditor.scan(corpus, f"{bucket}/store", outage_timeout=1800)
    assert not isinstance(raised.value, OutageError)


def test_files_are_streamed_to_s3_and_removed_in_bulk_or_singly(minio, bucket, point_at):
    def answer(request):
        return s3_error(501, "NotImplemented") if request.command == "POST" else forwarded(request, minio.endpoint)

    with serving(answer) as proxy:
        for endpoint in (minio.endpoint, proxy):
            point_at(endpoint)
            folder = Folder.at(f"{bucket}/store")
            for name in ("a*", "ab", "c"):
                with folder.writing(f"x/{name}", aside="work") as file:
                    file.writelines([b"12", b"345"])
            with pytest.raises(KeyError), folder.writing("x/half", aside="work") as file:
                file.write(b"1")
                raise KeyError
            folder.remove_files(["x/a*"])
            assert (folder.names("x"), folder.read("x/c", 1, 3), folder.open("x/c").read()) == (
                ["ab", "c"],
                b"23",
                b"12345",
            )
            folder.remove("x")
            assert folder.names("x") == []


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_signed_url(corpus, tmp_path, monkeypatch, has_ranges):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 1000)
    data, signatures = (corpus / "packed.tar.gz").read_bytes(), ["a%2Fb/c+d*", "e%3D"]

    def answer(request):
        is_signed = request.command == "GET" and request.path.partition("X-Amz-Signature=")[2] in signatures
        return file_answer(request, data, has_ranges) if is_signed else (403, {}, b"")

    with serving(Flaky(answer, 0.2)) as server:
        for signature, audited in zip(signatures, (4, 0), strict=True):
            url = f"{server}/night.tar.gz?X-Amz-Date={audited}&X-Amz-Signature={signature}"
            results = auditor.scan(url, tmp_path / "store", outage_timeout=0)
            assert comparable(results, "trace") == comparable(auditor.check(corpus / "packed.tar.gz"), "trace")
            assert (results.traces["trace"][0], results.manifest["audited"]) == (
                f"{server}/night.tar.gz!/atomic_add",
                audited,
            )
            assert "Amz" not in json.dumps(results.manifest)
        with pytest.raises(StorageError, match=r"403.*check the credentials"):
            auditor.check(f"{server}/night.tar.gz?X-Amz-Signature=expired", outage_timeout=1800)


@pytest.mark.parametrize("renames", ["over nothing", "never"])
def test_a_rename_that_fails_in_silence_loses_no_write(monkeypatch, renames):
    monkeypatch.setattr(MemoryFileSystem, "store", {})
    move, folder = MemoryFileSystem.mv, Folder.at("memory://store")
    folder.write("lease", b"old", aside="work")
    monkeypatch.setattr(
        MemoryFileSystem, "mv", lambda fs, old, new: renames == "never" or fs.exists(new) or move(fs, old, new)
    )
    if renames == "never":
        with pytest.raises(StorageError, match="did not rename"):
            folder.write("other", b"new", aside="work")
    else:
        folder.write("lease", b"new", aside="work")
        assert (folder.read("lease"), folder.names("work")) == (b"new", [])

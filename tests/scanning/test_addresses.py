"""An address tells any two places apart, and holds no secret."""

import contextlib
import io
import logging
import tarfile
from types import SimpleNamespace
from urllib.parse import quote

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import auditor
from auditor import api
from auditor.io.addresses import redact, url_of
from tests.scanning.web import file_answer, serving
from tests.support import EXAMPLES

# Each part of a secret is marked, since a library can quote just one of them.
SECRETS = st.lists(st.sampled_from(["", *"@:/?#&=%+ '\"[]\\é", "::", "://", "%2F"]), min_size=1, max_size=3).map(
    lambda joints: "".join(f"qzq{joint}" for joint in joints) + "qzq"
)
PLACES = [
    "http://ann:{secret}@{host}/{name}",
    "http://{encoded}@{host}/{name}",
    "http://ann:{encoded}@{host}/{name}?v=1",
    "http://{host}/{name}?X-Amz-Signature={secret}&X-Amz-Date=1",
    "http://{host}/{name}?{encoded}",
    "http://ann:qzq@{host}/{name}?user=ann@lab&sig={secret}",
    "http://{host}/{name}#{encoded}",
    "s3://qzq:{secret}@dumps/{name}",
    "s3://{encoded}@dumps/{name}",
    "s3://KEY:123/{secret}@dumps/{name}",
    "unknown://ann:123/{secret}@{host}/{name}",
    "unknown+ssh://ann lee::{secret}@{host}/{name}",
    "http:/ann:{encoded}@{host}/{name}",
    "unknown://ann:{secret}@{host}/{name}",
    "unknown://{host}/{name}?{encoded}",
]
CHAINS = ["{}", "simplecache::{}", "tar://war_buffer::{}", "tar://war_buffer::simplecache::{}", "zip://a::{}"]


def tar_of(example, inner):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        tar.add(EXAMPLES / example, inner)
    return packed.getvalue()


@pytest.fixture(scope="module")
def host():
    data = tar_of("war_buffer", "war_buffer")

    def answer(request):
        name = request.path.partition("?")[0]
        return file_answer(request, data) if name == "/a.tar" else (403 if name == "/denied.tar" else 404, {}, b"")

    with serving(answer) as url:
        yield url.removeprefix("http://")


@settings(max_examples=120, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(SECRETS, st.sampled_from(PLACES), st.sampled_from(CHAINS), st.sampled_from(["a.tar", "denied.tar", "no.tar"]))
def test_no_secret_reaches_a_store_a_log_or_a_message(
    host, tmp_path_factory, capfd, caplog, secret, place, chain, name
):
    url = chain.format(place.format(secret=secret, encoded=quote(secret, safe=""), host=host, name=name))
    store, said = tmp_path_factory.mktemp("store"), []
    caplog.set_level(logging.INFO)
    for command in (
        lambda: auditor.scan(url, store, progress=True, outage_timeout=0),
        lambda: auditor.explain(url, tasks=[0]),
        lambda: auditor.plan(url),
        lambda: auditor.open_store(url).run(),
        lambda: api.write_report("", url),
    ):
        try:
            said.append(str(command()))
        except Exception as error:
            said.append(api.failure_text(error))
    for path in store.rglob("*.*"):
        said.append(str(pl.read_parquet(path).rows()) if path.suffix == ".parquet" else path.read_text())
    assert [text for text in (*said, *capfd.readouterr(), caplog.text) if "qzq" in text] == []


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "cannot read https://ann:p@ss@127.0.0.1/a.zip?X-Amz-Signature=abc&b=1 now",
            "cannot read https://127.0.0.1/a.zip now",
        ),
        ("s3://key:sec/ret@dumps/a", "s3://dumps/a"),
        ("tar://dumps::ftp://ann:pw@host/a.tar", "tar://dumps::ftp://host/a.tar"),
        ("s3://dumps/night-?/job@2", "s3://dumps/night-?/job@2"),
        *((glob, glob) for glob in ("s3://d/2027-??-05", "s3://d/a?.tar", "s3://d/a?", "s3://d/a?_*/b", "d/a?b")),
        ("s3://dumps/night-?/a.tar?ab/c d", "s3://dumps/night-?/a.tar?..."),
        ("is it 'sftp://lab/a?' or sftp://lab/a?abc then?", "is it 'sftp://lab/a?' or sftp://lab/a?... then?"),
        (FileNotFoundError("dumps/a.tar?abc"), "dumps/a.tar?..."),
        ("http://127.0.0.1:80/job@2/a.tar", "http://127.0.0.1:80/job@2/a.tar"),
        ("http://jenkins:8080/job@2/a.tar", "http://jenkins:8080/job@2/a.tar"),
        ("http://[::1]:80/job@tmp/a.tar", "http://[::1]:80/job@tmp/a.tar"),
        ("tar://dumps::/ws/job@tmp/a.tar", "tar://dumps::/ws/job@tmp/a.tar"),
        ('no answer from "http://127.0.0.1/a%3FSignature%3Dabc" now', 'no answer from "http://127.0.0.1/a now'),
        ("sftp://ann:2027/x@10.0.0.1/dumps", "sftp://10.0.0.1/dumps"),
    ],
)
def test_what_is_no_secret_stays(text, shown):
    assert redact(text) == shown


def test_the_same_path_in_two_places_is_two_traces(tmp_path):
    tars = {"1": tar_of("producer_consumer", "dumps/case"), "2": tar_of("war_buffer", "dumps/case")}
    for name, data in tars.items():
        (tmp_path / f"{name}.tar").write_bytes(data)
    with contextlib.ExitStack() as stack:
        hosts = [
            stack.enter_context(serving(lambda request, data=data: file_answer(request, data)))
            for data in tars.values()
        ]
        chooser = stack.enter_context(serving(lambda request: file_answer(request, tars[request.path[-1]])))
        for sources in (
            [f"tar://dumps::{tmp_path}/{name}.tar" for name in tars],
            [f"{host}/a.tar" for host in hosts],
            [f"tar://dumps::{host}/a.tar" for host in hosts],
            [f"{chooser}/night.tar?id={name}" for name in tars],
            [f"{chooser}/night.tar?design={name}" for name in tars],
        ):
            traces = auditor.check(sources, ignore=["program"]).traces
            assert (sorted(traces["verdict"]), traces["trace"].n_unique()) == (["clean", "violations"], 2)
        with pytest.raises(auditor.AuditorError, match="differ only in a token"):
            auditor.check([f"{chooser}/night.tar?token={name}" for name in tars])


def test_host_port_user_and_account_are_part_of_an_address():
    options = [
        {"host": "one"},
        {"host": "two"},
        {"host": "one", "port": 2121},
        {"host": "one", "username": "ann", "password": "qzq"},
        {"host": "one", "username": "bob"},
        {"account_name": "three", "account_key": "qzq"},
    ]
    urls = {url_of(SimpleNamespace(protocol="ftp", storage_options=each), "/dumps") for each in options}
    assert (len(urls), "ftp://one:2121/dumps" in urls, "qzq" in str(urls)) == (len(options), True, False)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("ann:hunter2@lab1/dumps", "lab1/dumps"),
        ("DOM/ann:hunter2@lab1/dumps", "lab1/dumps"),
        ("sftp://DOM/ann:hunter2@lab1/dumps", "sftp://lab1/dumps"),
        ("https://lab1/a.tar;JSESSIONID=hunter2?x=1", "https://lab1/a.tar"),
        ("cannot open 'ann:hunter2@lab1/dumps'", "cannot open 'lab1/dumps'"),
    ],
)
def test_a_secret_in_an_unusual_place_is_left_out(text, shown):
    assert redact(text) == shown


@pytest.mark.parametrize("source", ["ann:hunter2@lab1/dumps", "DOM/ann:hunter2@lab1/dumps"])
def test_a_source_that_lacks_its_protocol_shows_no_password(source):
    with pytest.raises(auditor.AuditorError, match="lab1/dumps") as caught:
        auditor.check(source)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("query", ["hunter2", "token=hunter2"])
@pytest.mark.parametrize("chain", CHAINS)
def test_a_query_that_is_taken_for_a_path_reaches_no_message(chain, query):
    url = chain.format(f"memory://dumps/a.tar?{query}")
    for command in (auditor.check, auditor.plan, lambda url: auditor.open_store(url).run()):
        with pytest.raises(auditor.AuditorError, match=r"a\.tar") as caught:
            command(url)
        assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("url", ["memory://host/a.toml?token=hunter2", "memory://ann:hunter2@host/a.toml"])
def test_a_url_given_as_the_settings_file_shows_no_secret(url):
    with pytest.raises(auditor.AuditorError, match=r"a\.toml") as caught:
        auditor.check("examples", config=url)
    assert "hunter2" not in str(caught.value)


def test_a_session_in_a_path_reaches_no_store(tmp_path):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(EXAMPLES / "war_buffer", "dump")

    def answer(request):
        return file_answer(request, packed.getvalue()) if request.path.endswith("=hunter2") else (403, {}, b"")

    with serving(answer) as url:
        results = auditor.scan(f"{url}/a.tar;jsessionid=hunter2", tmp_path)
    assert results.exit_code == 1
    assert "hunter2" not in str((results.manifest, results.traces.rows(), results.violations.rows()))

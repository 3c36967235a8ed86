"""However a tree is shaped and however its listing is cut, each trace is found once and whole."""

import contextlib
import errno
import os
import random
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import auditor
from auditor import AuditorError
from auditor.io import storage
from auditor.io.files import HeldFile
from auditor.kinds.registry import RULES, finder_for
from auditor.sources.frontier import Frontier, list_some
from auditor.sources.items import Archive, files_of, identity
from auditor.sources.listing import Listing
from auditor.sources.names import ancestry
from auditor.sources.selection import EVERYTHING, Selection
from auditor.sources.source import open_sources
from auditor.store.folder import Folder
from tests.runtime.helpers import copy_of
from tests.scanning.buckets import Bucket
from tests.scanning.servers import free_port
from tests.scanning.test_corpus import check, names, pack, scan
from tests.scanning.test_corpus import files_of as contents_of
from tests.scanning.web import s3_error, serving
from tests.support import EXAMPLES, run_cli

DUMP = "dyn_topo.txt", "program.json", "dep_verify_dump/static_topo.csv", "dep_verify_dump/slot_mapping.csv"
GRAPHS = [f"Pass_0{n}_DuplicateOp/{side}_00{n}_DuplicateOp_f_5.json" for n in range(3) for side in ("Before", "After")]
CONTENTS = (
    DUMP,
    DUMP,
    (*DUMP, *GRAPHS),
    GRAPHS,
    ["sk_task_queue.json"],
    ["a.zip", "b.tar.gz", "log"],
    [""],
    [],
    DUMP[1:2],
)
NAMES = (
    "a",
    "a-1",
    "a.b",
    "a0",
    "e",
    "z 夜+%",
    "dyn",
    "output_1",
    "2020-01-02",
    "2020",
    "01",
    "02",
    "output_20270102_010203_4_5",
)
SMALL = contents_of(EXAMPLES / "war_buffer")


@pytest.fixture
def s3(monkeypatch, request):
    """Serves an answer as the bucket `s3://b`."""
    monkeypatch.setattr(storage, "_FIRST_PAUSE_SECONDS", 0)

    def serve(answer):
        server = serving(answer)
        monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": server.__enter__()})
        request.addfinalizer(lambda: server.__exit__(None, None, None))
        return answer

    return serve


def random_keys(dice, depth=0):
    yield from dice.choice(CONTENTS)
    children = dice.sample(NAMES, dice.randint(depth == 0, 4)) if depth < 3 else []
    for name in children:
        yield from (f"{name}/{key}" for key in random_keys(dice, depth + 1))
    if depth < 2 and dice.random() < 0.2:
        yield from (f"n{number * 37:03}/{key}" for number in range(14) for key in DUMP[::2])


def listed(source, selection=EVERYTHING, entries=1, takers=3):
    """As several workers would, each of which is soon interrupted."""
    finder = finder_for(RULES, selection)
    frontier, items = Frontier(open_sources([source], finder, selection)), []
    while frontier.has_regions:
        for regions in [frontier.take(takers) for _ in range(takers) if frontier.has_regions]:
            step = list_some(regions, finder, entries)
            items += (item for _, item in step.items)
            frontier.put(regions, step.rest)
    assert frontier.done == pytest.approx(1)
    return items


def described(items, root):
    return sorted((item.url.removeprefix(root).lstrip("!"), identity(item)[1] or "", *files_of(item)) for item in items)


def seen_at_once(keys, selection):
    finder, listing = finder_for(RULES, selection), Listing()
    for folder, _, name in (key.rpartition("/") for key in sorted(keys)):
        if not any(map(selection.is_too_old, ancestry(folder))):
            listing.tree.setdefault(folder, {})
            listing.add(folder, name, HeldFile(1, 0, b"x"), finder)
    return finder.in_archive(Archive("root", "", None), listing)


def sorted_files(items, root):
    return [(*row[:2], sorted(row[2:])) for row in described(items, root)]


@pytest.mark.parametrize("seed", range(12))
def test_any_tree_gives_what_one_look_at_all_of_it_gives(s3, tmp_path, seed):
    dice = random.Random(seed)
    keys = set(random_keys(dice)) | {"z/dyn_topo.txt"}
    selection = Selection(("a0",), datetime(2026, 1, 1, tzinfo=UTC).timestamp()) if seed % 2 else EVERYTHING
    expected = sorted_files(seen_at_once(keys, selection), "root")
    objects = dict.fromkeys([*(f"top/{key}" for key in keys), "top0/dyn_topo.txt"], b"x")
    s3(Bucket(objects, dice.choice((3, 20, 100)), has_tokens=seed % 3 > 0))
    assert sorted_files(listed("s3://b/top", selection), "s3://b/top") == expected
    for key in keys:
        (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / key).mkdir(exist_ok=True) if key.endswith("/") or not key else (tmp_path / key).write_bytes(b"x")
    assert sorted_files(listed(str(tmp_path), selection), str(tmp_path)) == expected


@pytest.mark.parametrize("page_size", [3, 1000])
def test_keys_with_doubled_slashes_are_listed_once(s3, page_size):
    folders = [f"{top}/{number}" for top in ("", "a/", "a", "b//") for number in range(9)]
    s3(Bucket({f"top/{folder}/{name}": b"x" for folder in folders for name in DUMP}, page_size))
    found = [item for item in listed("s3://b/top") if item.kind == "runtime"]
    assert sorted((item.name, len(files_of(item))) for item in found) == [(name, 4) for name in sorted(folders)]


@pytest.mark.xdist_group("servers")
def test_a_real_server_lists_what_a_disk_does(bucket, corpus):
    found = listed(f"{bucket}/corpus")
    assert sorted_files(found, f"{bucket}/corpus") == sorted_files(listed(str(corpus)), str(corpus))


@pytest.mark.parametrize("has_tokens", [True, False])
@pytest.mark.parametrize("shape", ["{0:05}.tar.zst", "{0:05}/dyn_topo.txt", "only/one/{1}/{0:05}/dyn_topo.txt"])
def test_a_long_listing_is_whole_and_takes_few_requests(s3, shape, has_tokens):
    objects = {shape.format(number, number // 500): b"x" for number in range(1500)}
    bucket = s3(Bucket(objects, page_size=200, has_tokens=has_tokens))
    assert len(listed("s3://b", entries=1 << 30, takers=1)) == 1500
    assert len(bucket.listings) < 40


def test_no_request_is_spent_on_the_text_and_code_in_an_output_folder(s3, tmp_path):
    dump = "output_20270102_010203_4_5"
    others = "topo.json", "kernel_aicore/a.cpp", "kernel_aicore/a.s", "logs/a.log.gz", "graph.dot", "a.trace"
    objects = {f"{dump}/{name}": b"x" for name in ("dyn_topo.txt", *others)}
    bucket, read = Bucket(objects | {"night.log": pack(tmp_path / "a.tgz", SMALL).read_bytes()}), []
    s3(lambda request: read.append(request.path) or bucket(request))
    assert sorted(item.name for item in listed("s3://b")) == ["night.log", dump]
    assert [path for path in read if "?" not in path and path.startswith("/b/")] == ["/b/night.log"]


def test_a_server_that_cannot_turn_the_page_is_refused(s3):
    bucket = Bucket({f"{number}.tgz": b"x" for number in range(9)}, page_size=4, has_tokens=False)

    def answer(request):
        request.path = request.path.replace("marker=", "unknown=")
        return bucket(request)

    s3(answer)
    with pytest.raises(AuditorError, match="does not go on past one page"):
        auditor.check("s3://b")


def test_a_server_that_knows_only_whole_folders_as_prefixes_loses_nothing(s3):
    bucket = Bucket({f"{name}/dyn_topo.txt": b"x" for name in ("aa1", "aa2")})
    s3(lambda request: Bucket({})(request) if "prefix=aa&" in request.path else bucket(request))
    assert sorted(item.name for item in listed("s3://b")) == ["aa1", "aa2"]


@pytest.mark.parametrize("source", ["dumps", "dumps/", "dumps/*", "dumps/a", "dumps/*/dyn_topo.txt"])
def test_rights_below_a_prefix_are_enough(s3, source):
    bucket = Bucket({f"dumps/a/{name}": data for name, data in SMALL.items()})
    s3(lambda request: bucket(request) if "dumps/" in unquote(request.path) else s3_error(403, "AccessDenied"))
    assert check(f"s3://b/{source}").traces["verdict"].to_list() == ["violations"]


def test_one_object_takes_no_right_to_list_and_a_marker_hides_no_folder(s3, tmp_path):
    objects = {f"dumps/a/{name}": data for name, data in SMALL.items()}
    bucket = Bucket(objects | {"dumps": b"", "dumps/": b"", "a.tgz": pack(tmp_path / "a.tgz", SMALL).read_bytes()})
    s3(lambda request: s3_error(403, "AccessDenied") if "prefix=a.tgz" in request.path else bucket(request))
    assert names(["s3://b/a.tgz", "s3://b/dumps"]) == ["a.tgz", "a"]


def test_a_refused_connection_is_tried_again(monkeypatch):
    port, pauses = free_port(), []

    def start_the_server_at_the_second_pause():
        pauses.append(1)
        if len(pauses) == 2:
            stack.enter_context(serving(Bucket({"store/a": b"x"}), port))
        return iter([0] * 9)

    monkeypatch.setattr("auditor.io.filesystems.s3.pauses", start_the_server_at_the_second_pause)
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": f"http://127.0.0.1:{port}"})
    with contextlib.ExitStack() as stack:
        assert (Folder.at("s3://b/store").read("a"), len(pauses)) == (b"x", 2)


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y/%m/%d", "main/nightly-%Y%m%dT0300Z", "year=%Y/month=%m/day=%d"])
def test_nights_before_since_are_not_listed(s3, form):
    nights = [(datetime.now(UTC) - timedelta(days=age)).strftime(form) for age in range(365)]
    others = ["cann-20200102", "2020-01-02-release/x", "20201399"]
    keys = [f"{folder}/{case}/{name}" for folder in nights + others for case in range(5) for name in DUMP]
    bucket = s3(Bucket(dict.fromkeys(keys, b"x"), page_size=400))
    since = Selection(earliest=(datetime.now(UTC) - timedelta(days=14)).timestamp())
    found = {item.name.rpartition("/")[0] for item in listed("s3://b", since, entries=1 << 30)}
    assert {*nights[:15], *others} <= found <= {*nights[:16], *others}
    assert len(bucket.listings) <= (40 if form.count("/") == 2 else 12)


def test_an_old_night_that_is_named_as_a_source_is_listed(tmp_path):
    for night in ("2020-01-02", "today"):
        for path in copy_of("war_buffer", tmp_path / night / "case").rglob("*"):
            path.touch()
    assert names(tmp_path, since="1d") == ["today/case"]
    assert names([tmp_path, tmp_path / "2020-01-02"], since="1d") == ["case", "today/case"]


def test_a_listing_goes_on_where_it_was_after_an_outage(s3, tmp_path):
    bucket = Bucket({f"{number:02}/{name}": data for number in range(6) for name, data in SMALL.items()}, page_size=9)
    refused, most = [], 40

    def answer(request):
        if len(bucket.listings) >= 3 and len(refused) < most:
            return refused.append(1) or s3_error(500, "InternalError")
        return bucket(request)

    s3(answer)
    assert scan("s3://b", tmp_path / "store").traces["verdict"].to_list() == ["violations"] * 6
    assert len([query for query in bucket.listings if query.keys() == {"list-type", "encoding-type", "delimiter"}]) == 1
    bucket.requests.clear()
    most = 1 << 30
    with pytest.raises(AuditorError, match="cannot list s3://b"):
        scan("s3://b", tmp_path / "store", outage_timeout=0)


@pytest.mark.parametrize("error", [PermissionError(13, "No"), OSError(errno.EIO, "No"), RuntimeError("No")])
def test_a_remote_folder_that_cannot_be_listed_costs_one_row(monkeypatch, error):
    monkeypatch.setattr(storage, "_FIRST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(MemoryFileSystem, "store", {})
    fsspec.filesystem("memory").pipe({f"/c/{one}/{name}": data for one in "ab" for name, data in SMALL.items()})
    ls = MemoryFileSystem.ls

    def refuse(fs, path, **options):
        if path == "/c/a":
            raise error
        return ls(fs, path, **options)

    monkeypatch.setattr(MemoryFileSystem, "ls", refuse)
    rows = check("memory://c").traces["name", "verdict", "reason"].rows()
    assert rows == [("a", "unreadable", "cannot be listed: No"), ("b", "violations", None)]


def test_azure_tells_a_files_age_as_last_modified(monkeypatch):
    monkeypatch.setattr(MemoryFileSystem, "store", {})
    fsspec.filesystem("memory").pipe({f"/c/{age}/{name}": data for age in (0, 9) for name, data in SMALL.items()})
    ls = MemoryFileSystem.ls

    def as_azure(fs, path, **options):
        time = datetime.now(UTC) - timedelta(days=9 * ("/9" in path))
        return [info | {"created": None, "last_modified": time} for info in ls(fs, path, **options)]

    monkeypatch.setattr(MemoryFileSystem, "ls", as_azure)
    assert names("memory://c", since="2d") == ["0"]


def test_what_may_hide_a_dump_gets_a_row_and_metadata_does_not(tmp_path):
    copy_of("war_buffer", tmp_path / "ok")
    (tmp_path / "__MACOSX" / "ok" / "dep_verify_dump").mkdir(parents=True)
    (tmp_path / "night-2027.01.02").symlink_to("unmounted")
    (tmp_path / "self.d").symlink_to("self.d")
    deep = os.open(tmp_path, os.O_RDONLY)
    for _ in range(22):
        os.mkdir("d" * 200, dir_fd=deep)
        deep, above = os.open("d" * 200, os.O_RDONLY, dir_fd=deep), deep
        os.close(above)
    os.close(deep)
    rows = [(name[:16], verdict) for name, verdict in check(tmp_path).traces["name", "verdict"].rows()]
    assert dict(rows) == dict.fromkeys(("d" * 16, "night-2027.01.02", "self.d"), "unreadable") | {"ok": "violations"}


def test_dumps_that_link_to_one_debug_folder_are_each_whole(tmp_path):
    first = copy_of("war_buffer", tmp_path / "a")
    (tmp_path / "b").mkdir()
    for path in first.iterdir():
        (tmp_path / "b" / path.name).symlink_to(path)
    assert check(tmp_path).traces["verdict"].to_list() == ["violations"] * 2


@pytest.mark.parametrize("empty", ["folder", "notes.txt", "logs.tar", "folder/*"])
def test_each_source_must_yield_a_trace(tmp_path, empty):
    (tmp_path / "folder" / "logs").mkdir(parents=True)
    (tmp_path / "notes.txt").write_text("hello")
    pack(tmp_path / "logs.tar", {"notes.txt": b"hello"})
    sources = [EXAMPLES / "atomic_add", tmp_path / empty]
    for audit in (auditor.check, *[lambda sources: auditor.scan(sources, tmp_path / "store", workers=1)]):
        try:
            assert (empty, audit(sources).exit_code) == ("notes.txt", 3)  # it is taken for an archive
        except AuditorError as error:
            assert str(error).startswith(f"no trace found in {tmp_path / empty}")


@pytest.mark.parametrize(
    ("exclude", "left"),
    [
        ("old", "a/new b.tar!/new"),
        ("a/old/", "a/new b.tar!/new b.tar!/old"),
        (["*.tar", "ne?"], "a/old"),
        ("b.tar!/new", "a/new a/old b.tar!/old"),
        ("./a", "b.tar!/new b.tar!/old"),
        ("{root}/a/**/new", "a/old b.tar!/new b.tar!/old"),
        (["*.csv", "dep_verify_dump", "ol"], "a/new a/old b.tar!/new b.tar!/old"),
    ],
)
def test_exclude_leaves_out_whole_traces(tmp_path, exclude, left):
    for name in ("new", "old"):
        copy_of("war_buffer", tmp_path / "a" / name)
    pack(tmp_path / "b.tar", contents_of(tmp_path / "a"))
    results = check(tmp_path, exclude=exclude.format(root=tmp_path) if isinstance(exclude, str) else exclude)
    assert results.traces["name", "verdict"].rows() == [(name, "violations") for name in left.split()]


def test_exclude_on_the_command_line_and_in_reuse(tmp_path):
    archive = pack(tmp_path / "a.tar", {f"{one}/{name}": data for one in "xy" for name, data in SMALL.items()})
    assert (
        run_cli("scan", archive, "--out", tmp_path / "store", "--exclude", "x", "--ignore", "program").returncode == 1
    )
    assert auditor.open_store(tmp_path / "store").traces["name"].to_list() == ["y"]
    assert scan(archive, tmp_path / "store").traces["name"].to_list() == ["x", "y"]


def test_a_trace_in_several_sources_is_the_first_ones(tmp_path):
    for name in ("a/x", "a/y", "b"):
        copy_of("war_buffer", tmp_path / name)
    archive = pack(tmp_path / "c.tar", {f"z/{name}": data for name, data in SMALL.items()})
    (tmp_path / "latest").symlink_to("b")
    assert names([tmp_path, tmp_path / "a", archive, tmp_path / "latest"]) == ["a/x", "a/y", "b", "c.tar!/z", "latest"]
    assert names([tmp_path / "a/x/dyn_topo.txt", archive, archive, tmp_path / "*/y", tmp_path]) == [
        *("x", "a/y", "b", "z")
    ]

"""A large archive is read once, feeds all workers, and is resumed where it stopped."""

import os
import random
import signal
import tarfile

import pytest
from distributed import Client

import auditor
from auditor.errors import StorageError, UnavailableError
from auditor.io import files, spool
from auditor.io.watchdog import LostWorkError
from auditor.scanning import parcels, pools, shards, steps
from auditor.scanning.executors.pool import ThreadPool
from auditor.sources.archives import unpacking
from tests.scanning.servers import Cluster, wait_for
from tests.scanning.test_corpus import files_of, pack
from tests.scanning.test_faults import start_scan
from tests.support import EXAMPLES, comparable

MEMBERS = {f"{night}/{name}": data for night in "ab" for name, data in files_of(EXAMPLES).items()}


def by_folder_at_random(names):
    """As `tar` finds them: each folder in one stretch, in no order."""
    dice, ranks = random.Random(0), {}
    return sorted(names, key=lambda name: [ranks.setdefault(part, dice.random()) for part in name.split("/")])


ORDERS = {
    "by folder": by_folder_at_random,
    "by file name": lambda names: sorted(names, key=os.path.basename),
    "programs last": lambda names: sorted(names, key=lambda name: name.endswith("program.json")),
    "one comes late": lambda names: sorted(names, key="a/war_buffer/dep_verify_dump/dyn_stitch_edges.csv".__eq__),
    "shuffled": lambda names: random.Random(0).sample(names, len(names)),
}


@pytest.fixture
def passes(monkeypatch):
    """Makes a small archive a large one, and lists each time that one is read from its start."""
    started, read = [], files.StoredFile._read
    monkeypatch.setattr(shards, "_USUAL_COMPRESSION", 1 << 20)
    monkeypatch.setattr(shards, "_BYTES_PER_SECOND", float("inf"))
    monkeypatch.setattr(unpacking, "WINDOW_BYTES", 500_000)
    monkeypatch.setattr(spool, "HELD_BYTES", 1_000_000)
    monkeypatch.setattr(
        files.StoredFile, "_read", lambda file, *span: started.append(span[0] == 0) or read(file, *span)
    )
    return started


@pytest.fixture
def archive(tmp_path):
    return pack(tmp_path / "night.tgz", MEMBERS)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return comparable(auditor.check(pack(tmp_path_factory.mktemp("whole") / "night.tgz", MEMBERS)), "trace")


@pytest.mark.parametrize("order", ORDERS)
def test_any_order_gives_the_same_rows_in_at_most_two_passes(tmp_path, whole, passes, order):
    archive = pack(tmp_path / "night.tgz", {name: MEMBERS[name] for name in ORDERS[order](list(MEMBERS))})
    results = auditor.scan(archive, tmp_path / "store", workers=2)
    assert (comparable(results, "trace"), results.manifest["audited"]) == (whole, len(whole[0]))
    assert sum(passes) == 1 if order == "by folder" else sum(passes) <= 2
    again = auditor.scan(archive, tmp_path / "store")
    assert (comparable(again, "trace"), again.manifest["audited"]) == (whole, 0)


def test_an_archive_in_order_needs_no_disk(archive, whole, passes, monkeypatch):
    monkeypatch.setattr(spool, "_Spill", None)
    monkeypatch.setattr(spool, "HELD_BYTES", 1_200_000)
    assert comparable(auditor.check(archive), "trace") == whole


def test_links_and_archives_within(tmp_path, passes):
    linked = {f"c/{name[2:]}": (tarfile.LNKTYPE, name) for name in MEMBERS if name.startswith("a/")}
    inner = pack(tmp_path / "inner.zip", files_of(EXAMPLES / "war_buffer")).read_bytes()
    archive = pack(tmp_path / "night.tgz", {"1.zip": inner, **MEMBERS, **linked, "2.zip": inner})
    shared = comparable(auditor.check(archive))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "_USUAL_COMPRESSION", 1)
        assert shared == comparable(auditor.check(archive))
    assert len(shared[0]) == 3 * len(auditor.check(EXAMPLES).traces) + 2


@pytest.mark.parametrize("spoil", [lambda data: data[: len(data) * 3 // 4], lambda data: data[:-8] + bytes(8)])
def test_early_parcels_are_withdrawn_if_the_end_is_bad(archive, tmp_path, request, spoil):
    archive.write_bytes(spoil(archive.read_bytes()))
    expected = comparable(auditor.check(archive))
    request.getfixturevalue("passes")
    assert comparable(auditor.scan(archive, tmp_path / "store")) == expected
    assert len(expected[0]) == 1 or "night.tgz" in {row["name"] for row in expected[0]}


def failing_after(count, error, times=1 << 30):
    calls = []

    def deliver(*arguments):
        calls.append(1)
        if count < len(calls) <= count + times:
            raise error
        return steps.deliver(*arguments)

    return deliver


def test_a_stopped_scan_goes_on_within_the_archive(archive, whole, passes, tmp_path, monkeypatch):
    monkeypatch.setattr(
        pools, "_cluster", lambda settings, *_: pools.ThreadPool(pools._thread_count(settings), settings.trace_timeout)
    )
    monkeypatch.setattr(ThreadPool, "close", lambda pool: pool._executor.shutdown(cancel_futures=True))
    for _ in range(2):
        with monkeypatch.context() as patch, pytest.raises(StorageError):
            patch.setattr(parcels, "deliver", failing_after(1, StorageError("full")))
            auditor.scan(archive, tmp_path / "store", workers=1)
    results = auditor.scan(archive, tmp_path / "store", workers=1)
    assert comparable(results, "trace") == whole
    assert 0 < results.manifest["audited"] <= len(whole[0]) - 8
    assert list((tmp_path / "store" / "_work").iterdir()) == []


def test_a_parcel_that_is_lost_with_its_worker_is_drawn_again(archive, whole, passes, monkeypatch):
    monkeypatch.setattr(parcels, "deliver", failing_after(2, LostWorkError(), times=1))
    assert (comparable(auditor.check(archive), "trace"), sum(passes)) == (whole, 2)


def test_one_passing_fault_keeps_all_of_an_archive_from_reuse(archive, whole, passes, tmp_path, monkeypatch):
    read = files.HeldFile._read

    def refuse_one(file, *span):
        if file.data == MEMBERS["a/atomic_add/program.json"]:
            raise UnavailableError("too little memory")
        return read(file, *span)

    with monkeypatch.context() as patch:
        patch.setattr(files.HeldFile, "_read", refuse_one)
        assert comparable(auditor.scan(archive, tmp_path / "store"), "trace") != whole
    results = auditor.scan(archive, tmp_path / "store")
    assert (comparable(results, "trace"), results.manifest["audited"]) == (whole, len(whole[0]))


def test_a_cluster_shares_an_archive_and_outlives_its_reader(tmp_path):
    dump, log = files_of(EXAMPLES / "war_buffer"), tmp_path / "reads"
    dump["program.json"] += b" " * (4 << 20)
    archive = pack(tmp_path / "night.tar", {f"{n}/{name}": data for n in range(40) for name, data in dump.items()})
    with Cluster(tmp_path, worker_env={"READ_LOG": str(log), "READ_SECONDS": "0.05"}) as cluster:
        with Client(cluster.address, set_as_default=False) as client:
            client.wait_for_workers(2)
            scan = start_scan(f"faulty://{archive}", "--out", tmp_path / "store", "--scheduler", cluster.address)
            wait_for(lambda: list(tmp_path.glob("store/_work/*/*/*.part")))
            readers = client.run(lambda dask_worker: len(dask_worker.state.actors) and os.getpid())
        [reader] = filter(None, readers.values())
        os.kill(reader, signal.SIGKILL)
        scan.communicate(timeout=200)
    results = auditor.open_store(tmp_path / "store").run()
    assert comparable(results, "trace") == comparable(auditor.check(archive), "trace")
    assert results.traces["verdict"].to_list() == ["violations"] * 40
    archive.unlink()

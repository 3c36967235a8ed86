"""Workers share a large archive by its slices, which are also what a later scan reuses."""

import random
import tarfile

import pytest

import auditor
from auditor.errors import StorageError, UnavailableError
from auditor.io.watchdog import LostWorkError
from auditor.scanning import shards, steps
from auditor.scanning.executors import choice
from auditor.scanning.executors.local import LocalExecutor
from auditor.sources.archives import unpacking
from auditor.sources.items import Unreadable
from tests.scanning.test_corpus import files_of, pack
from tests.support import EXAMPLES, comparable

MEMBERS = {f"{night}/{name}": data for night in "ab" for name, data in files_of(EXAMPLES).items()}


@pytest.fixture
def readings(monkeypatch):
    """Makes a small archive a large one for threads to share, and lists the slices of each reading."""
    asked, unpack_slices = [], unpacking.unpack_slices
    monkeypatch.setattr(shards, "LARGE_ARCHIVE_BYTES", 0)
    monkeypatch.setattr(choice, "LocalExecutor", lambda _, __, settings: LocalExecutor(settings.workers, 0, settings))
    monkeypatch.setattr(unpacking, "unpack_slices", lambda *given: asked.append(given[2]) or unpack_slices(*given))
    return asked


@pytest.fixture
def archive(tmp_path):
    return pack(tmp_path / "night.tgz", MEMBERS)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return comparable(auditor.check(pack(tmp_path_factory.mktemp("whole") / "night.tgz", MEMBERS)), "trace")


def scan(archive, workers):
    results = auditor.scan(archive, archive.parent / "store", workers=workers)
    return comparable(results, "trace"), results.manifest["audited"]


@pytest.mark.parametrize("workers", [1, 3])
def test_each_worker_reads_it_once_and_any_number_reuses_the_rows(tmp_path, whole, readings, workers):
    names = random.Random(0).sample(list(MEMBERS), len(MEMBERS))
    archive = pack(tmp_path / "night.tgz", {name: MEMBERS[name] for name in names})
    assert [scan(archive, workers), scan(archive, 2)] == [(whole, len(whole[0])), (whole, 0)]
    assert len(readings) == workers


def test_archives_that_give_every_worker_enough_are_not_shared(tmp_path, readings):
    for number in range(4):
        pack(tmp_path / f"{number}.tgz", files_of(EXAMPLES / "war_buffer"))
    auditor.check(tmp_path, workers=2)
    assert [len(slices) for slices in readings[:3]] == [unpacking.SLICES] * 3


def test_links_and_archives_within(tmp_path, request):
    linked = {f"c/{name[2:]}": (tarfile.LNKTYPE, name) for name in MEMBERS if name.startswith("a/")}
    inner = pack(tmp_path / "inner.zip", files_of(EXAMPLES / "war_buffer")).read_bytes()
    archive = pack(tmp_path / "night.tgz", {"1.zip": inner, **MEMBERS, **linked, "2.zip": inner})
    expected = comparable(auditor.check(archive))
    request.getfixturevalue("readings")
    assert comparable(auditor.check(archive, workers=3)) == expected


@pytest.mark.parametrize("spoil", [lambda data: data[: len(data) * 3 // 4], lambda data: data[:-8] + bytes(8)])
def test_damage_that_every_worker_meets_gets_one_row(archive, request, spoil):
    archive.write_bytes(spoil(archive.read_bytes()))
    expected = comparable(auditor.check(archive), "trace")
    request.getfixturevalue("readings")
    assert scan(archive, 3) == (expected, len(expected[0]))
    assert scan(archive, 2)[0] == comparable(auditor.check(archive, workers=2), "trace") == expected
    assert "night.tgz" in {row["name"] for row in expected[0]}


def test_a_passing_fault_of_one_reading_is_reported_and_made_up_for(archive, whole, readings, monkeypatch):
    def fail_one(archive, finder, slices, unpack_slices=unpacking.unpack_slices):
        failure = Unreadable(archive.url, "night.tgz", UnavailableError("cannot be read"))
        return unpack_slices(archive, finder, slices) if 0 in slices else iter([(min(slices), failure)])

    with monkeypatch.context() as patch:
        patch.setattr(unpacking, "unpack_slices", fail_one)
        (traces, _), first = scan(archive, 2)
    assert "unreadable" in {row["verdict"] for row in traces}
    assert scan(archive, 2) == (whole, len(whole[0]) - (first - 1))


@pytest.mark.parametrize("error", [StorageError("full"), LostWorkError()])
def test_a_long_archive_goes_on_from_its_finished_slices(archive, whole, readings, monkeypatch, error):
    def save_four(*arguments, calls=[], save=steps._save_part):  # noqa: B006
        calls.append(1)
        if len(calls) == 5:
            raise error
        return save(*arguments)

    monkeypatch.setattr(shards, "SHARD_SECONDS", (0, 0))
    monkeypatch.setattr(steps, "_save_part", save_four)
    if isinstance(error, StorageError):
        with pytest.raises(StorageError):
            scan(archive, 1)
    rows, audited = scan(archive, 1)
    assert (rows, audited <= len(whole[0]) - 4) == (whole, isinstance(error, StorageError))
    assert list((archive.parent / "store" / "_work").iterdir()) == []


def test_a_cluster_shares_an_archive(archive, whole, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "LARGE_ARCHIVE_BYTES", 0)
    assert comparable(auditor.scan(archive, tmp_path / "store", scheduler=cluster.address), "trace") == whole

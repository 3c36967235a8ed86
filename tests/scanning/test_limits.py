"""Input past a limit is refused, within caps on memory and processor time."""

import json
import resource
import tarfile

import pytest
import zstandard

import auditor
from auditor import limits
from tests.runtime.builder import WORKSPACE, Buffer, Builder, path_of, write
from tests.runtime.helpers import copy_of, replace_in
from tests.scanning.test_corpus import files_of, pack
from tests.support import EXAMPLES, run_cli


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def header_only(path, name, size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    path.write_bytes(zstandard.compress(info.tobuf(tarfile.GNU_FORMAT) + bytes(1 << 20)))


def grow(folder, name, size):
    with path_of(folder, name).open("ab") as file:
        file.truncate(size)


def test_each_is_refused_by_name_and_its_neighbours_are_audited(tmp_path):
    header_only(tmp_path / "unpacked.tar.zst", "dyn_topo.txt", 1 << 41)
    header_only(tmp_path / "name.tar.zst", "././@LongLink", 1 << 32, tarfile.GNUTYPE_LONGNAME)
    nested = files_of(EXAMPLES / "war_buffer")
    for _ in range(4):
        nested = {"nested.zip": pack(tmp_path / "nested.zip", nested).read_bytes()}
    grow(copy_of("war_buffer", tmp_path / "line"), "mem_rawtensor_access.csv", 50 << 30)
    grow(copy_of("war_buffer", tmp_path / "static"), "static_topo.csv", 50 << 30)
    grow(copy_of("atomic_add", tmp_path / "program"), "program.json", 50 << 30)
    (copy_of("atomic_add", tmp_path / "json") / "program.json").write_text('{"x":' + "[" * 1_000_000)
    replace_in(copy_of("war_buffer", tmp_path / "blank"), "dyn_topo.txt", "\n0,65536", "\n" * 41_000_000 + "0,65536")
    replace_in(
        copy_of("war_buffer", tmp_path / "rank"),
        "mem_rawtensor_access.csv",
        "[0;0],[16;64],[128;64]",
        ",".join([f"[{'1;' * 9}1]"] * 3),
    )
    dump = Builder()
    for columns in (2, 3):
        dump.task(write(Buffer(WORKSPACE, (1 << 30, columns)), shape=(1 << 30, 1)))
    dump.save(tmp_path / "runs")
    copy_of("producer_consumer", tmp_path / "fine")

    done = run_cli("check", tmp_path, "--json", preexec_fn=cap)
    reasons = {trace["name"].split(".")[0]: trace["reason"] for trace in json.loads(done.stdout)["traces"]}
    assert done.returncode == 3
    assert reasons.pop("fine") is None
    assert "is nested past the limit" in reasons.pop("json")
    expected = {
        "unpacked": limits.UNPACKED_BYTES,
        "name": limits.LINE_BYTES,
        "nested": limits.ARCHIVE_DEPTH,
        "line": limits.LINE_BYTES,
        "static": limits.STATIC_BYTES,
        "program": limits.JSON_BYTES,
        "blank": limits.BLANK_LINES,
        "rank": limits.TENSOR_RANK,
        "runs": limits.BYTE_RANGES,
    }
    assert {name: reason for name, reason in reasons.items() if str(expected[name]) not in reason} == {}
    assert set(reasons) == set(expected)


@pytest.mark.parametrize("suffix", [".zip", ".tar"])
def test_too_many_members(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(limits, "ARCHIVE_MEMBERS", limits.Limit(5, "members"))
    archive = pack(tmp_path / f"a{suffix}", {str(number): b"" for number in range(6)})
    assert "past the limit of 5 members" in auditor.check(archive).traces["reason"].item()


@pytest.mark.parametrize("limit", ["SEQUENCE_BYTES", "SEQUENCE_LINES"])
def test_a_sequence_that_is_too_large(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, limits.Limit(10, "units"))
    monkeypatch.setattr("auditor.scanning.shards.LARGE_TRACE_BYTES", 0)
    reason = auditor.check(copy_of("war_buffer", tmp_path), ignore=["program"]).traces["reason"].item()
    assert reason.endswith("sequence 0: past the limit of 10 units")

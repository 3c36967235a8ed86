import io
import os
import random
import shutil
import tarfile
import zipfile
from functools import partial

import pytest
import zstandard

import auditor
from auditor import AuditorError
from auditor.io import spool
from auditor.kinds.registry import KINDS
from auditor.triage.identity import locate
from tests.runtime.helpers import copy_of
from tests.support import EXAMPLES, comparable

# With one row for each dump, and none for the program beside it.
check, scan = partial(auditor.check, ignore=["program"]), partial(auditor.scan, ignore=["program"])


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


def pack(path, members):
    if path.name.lower().endswith(".zip"):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        return path
    codec = {".gz": "gz", ".tgz": "gz", ".xz": "xz"}.get(path.suffix.lower(), "")
    with tarfile.open(path, f"w:{codec}") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, tuple):
                info.type, info.linkname = data
            else:
                info.size = len(data)
            archive.addfile(info, io.BytesIO(data) if info.isreg() else None)
    if path.suffix == ".zst":
        path.write_bytes(zstandard.compress(path.read_bytes()))
    return path


def names(source, **settings):
    return check(source, **settings).traces["name"].to_list()


@pytest.mark.parametrize("held_bytes", [spool.HELD_BYTES, 0])
@pytest.mark.parametrize("suffix", [".tar", ".tar.gz", ".tar.xz", ".tar.zst", ".zip", ".TGZ"])
def test_an_archive_gives_the_rows_of_its_folders_in_any_order(tmp_path, monkeypatch, suffix, held_bytes):
    monkeypatch.setattr(spool, "HELD_BYTES", held_bytes)
    interleaved = sorted(files_of(EXAMPLES).items(), key=lambda member: member[0].rpartition("/")[2])
    archive = pack(tmp_path / f"all{suffix}", {f"./{name}": data for name, data in interleaved})
    results = auditor.check(archive)
    assert comparable(results, "trace") == comparable(auditor.check(EXAMPLES), "trace")
    assert results.traces["trace"][0] == f"{archive}!/atomic_add"
    assert list(tmp_path.iterdir()) == [archive]


def test_names_are_relative_to_the_source(tmp_path):
    dump = copy_of("war_buffer", tmp_path / "a [1]" / "run")
    inner = pack(tmp_path / "inner.zip", files_of(dump))
    pack(tmp_path / "a [1]" / "outer.tar", {"x/inner.zip": inner.read_bytes()})
    assert names(tmp_path) == ["a [1]/outer.tar!/x/inner.zip", "a [1]/run", "inner.zip"]
    assert names(tmp_path / "a [1]") == ["outer.tar!/x/inner.zip", "run"]
    assert names(tmp_path / "a*" / "r*") == ["a [1]/run"]
    assert names(tmp_path / "**" / "*.zip") == names(inner) == ["inner.zip"]
    assert names(dump) == names(dump / "dyn_topo.txt") == names(f"file://{dump}/") == ["run"]
    assert names([dump, dump, tmp_path / "a*" / "run"]) == ["run"]


def test_a_task_file_is_a_runtime_trace_beside_pass_folders_too(tmp_path):
    for name, extra in (("compiled", "Pass_00_X"), ("newer", "computation_graph/S/Pass_00_X"), ("simulated", "other")):
        (tmp_path / name / extra).mkdir(parents=True)
        (tmp_path / name / "dyn_topo.txt").write_bytes((EXAMPLES / "war_buffer" / "dyn_topo.txt").read_bytes())
    (copy_of("war_buffer", tmp_path / "both") / "Pass_00_X").mkdir()
    (tmp_path / "hollow" / "dep_verify_dump").mkdir(parents=True)
    assert names(tmp_path) == ["both", "compiled", "hollow", "newer", "simulated"]


def test_links_to_folders_are_followed_once(tmp_path):
    copy_of("war_buffer", tmp_path / "tree" / "own")
    copy_of("atomic_add", tmp_path / "elsewhere")
    for name, target in (("latest", "own"), ("loop", ".."), ("linked", "../elsewhere"), ("broken", "nowhere")):
        (tmp_path / "tree" / name).symlink_to(target)
    assert names(tmp_path / "tree") == ["broken", "linked", "own"]
    assert names(tmp_path / "tree" / "la*") == ["latest"]


def test_links_to_files_are_read_and_their_changes_seen(tmp_path):
    original = copy_of("war_buffer", tmp_path / "original")
    shutil.copytree(original, tmp_path / "linked", copy_function=os.symlink)
    assert scan(tmp_path / "linked", tmp_path / "store").traces["verdict"].item() == "violations"
    (original / "dyn_topo.txt").write_text("")
    assert scan(tmp_path / "linked", tmp_path / "store").traces["verdict"].item() == "incomplete"


def test_a_pipe_is_not_read_and_a_name_need_not_be_utf8(tmp_path):
    folder = copy_of("war_buffer", tmp_path / os.fsdecode(b"\xff"))
    (folder / "dyn_topo.txt").unlink()
    os.mkfifo(folder / "dyn_topo.txt")
    assert check(tmp_path).traces["name", "reason"].rows() == [("\\udcff", "dyn_topo.txt: is not a plain file")]


def test_a_listing_error_is_never_an_empty_folder(tmp_path, monkeypatch):
    for name in ("open", "locked"):
        copy_of("producer_consumer", tmp_path / name)
    listing = os.scandir

    def refuse(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return listing(path)

    monkeypatch.setattr(os, "scandir", refuse)
    results = check(tmp_path)
    assert results.traces["verdict", "reason"].rows() == [
        ("unreadable", "cannot be listed: Permission denied"),
        ("clean", None),
    ]
    assert check(tmp_path / "*" / "dyn_topo.txt").exit_code == 3
    assert check(tmp_path / "o*").exit_code == 0
    with pytest.raises(AuditorError, match=r"cannot list .*: Permission denied"):
        check(tmp_path / "locked")


@pytest.mark.parametrize(
    ("source", "cause"), [("missing", "no such file"), ("*.zip", "no such file"), (".", "no trace found")]
)
def test_a_source_without_traces_is_an_error(tmp_path, source, cause):
    pack(tmp_path / "other.tar", {"notes.txt": b"hello"})
    with pytest.raises(AuditorError, match=cause):
        auditor.scan(tmp_path / source, tmp_path / "store")
    assert not [path for path in (tmp_path / "store").rglob("*") if path.is_file()]


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz", ".tar.zst"])
def test_a_cut_archive_keeps_what_precedes_the_cut_and_invents_nothing(tmp_path, suffix):
    files, noise = files_of(EXAMPLES / "atomic_add"), random.Random(1).randbytes
    members = {f"{n}/{name}": data for n in range(6) for name, data in (files | {"log": noise(50_000)}).items()}
    whole = pack(tmp_path / f"whole{suffix}", members).read_bytes()
    (tmp_path / "cut").mkdir()
    last = len(whole.rstrip(b"\0"))
    for size in {*range(0, last, last // 23), *range(512, min(last, 16384), 512)}:
        (tmp_path / "cut" / f"{size}{suffix}").write_bytes(whole[:size])
    results = auditor.check(tmp_path / "cut")
    assert results.violations["name", "rule"].rows() == []
    verdicts = dict(results.traces["name", "verdict"].rows())
    assert all(verdicts[path.name] == "unreadable" for path in (tmp_path / "cut").iterdir())
    assert verdicts[f"{last // 23 * 22}{suffix}!/1"] == "clean"


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.xz", "a.tar.zst", "a.tgz"])
def test_a_file_that_is_no_archive(tmp_path, name):
    (tmp_path / name).write_bytes(b"<html>Access denied</html>" * 100)
    (trace,) = auditor.check(tmp_path / name).traces.to_dicts()
    assert (trace["name"], trace["verdict"]) == (name, "unreadable")
    assert trace["reason"].startswith(f"{name}: cannot be read at its start: ")


def test_members_and_links_stay_inside_the_archive(tmp_path):
    members = files_of(EXAMPLES / "war_buffer")
    linked = {f"linked/{name}": (tarfile.LNKTYPE, f"first/{name}") for name in members}
    outside = {"outside/dyn_topo.txt": (tarfile.SYMTYPE, str(EXAMPLES / "war_buffer" / "dyn_topo.txt"))}
    (tmp_path / "in").mkdir()
    archive = pack(
        tmp_path / "in" / "a.tar", {f"../../first/{name}": data for name, data in members.items()} | linked | outside
    )
    verdicts = check(archive).traces["name", "verdict"].rows()
    assert verdicts == [("first", "violations"), ("linked", "violations"), ("outside", "unreadable")]
    assert list(tmp_path.rglob("*")) == [tmp_path / "in", archive]


@pytest.mark.parametrize(
    ("name", "pattern", "case"),
    [
        ("gdr/small/output_20270102_090728_897512_1000_ab12", None, "gdr/small"),
        ("2027-01-02/gdr_20270102T0300Z/v2", None, "gdr_20270102T0300Z/v2"),
        ("2027/01/02/gdr", None, "gdr"),
        ("20270102.tar.zst!/gdr/output_20270102_1", None, "gdr"),
        ("nightly-2027-01-02.zip!/gdr", None, "gdr"),
        ("output_projection/size_20481024", None, "output_projection/size_20481024"),
        ("output_128x128/output_20270102_1", None, "output_128x128"),
        ("output_20270102_090728", None, "."),
        ("build-17/gdr/small", r"build-\d+/(.+)", "gdr/small"),
        ("2027-01-02/gdr", r"build-\d+/(.+)", "gdr"),
    ],
)
def test_the_case_of_a_name(name, pattern, case):
    assert locate(f"/c/{name}", name, None, pattern, None, KINDS["superkernel"].lasting_name).case == case


def test_one_folder_can_hold_two_kinds(tmp_path):
    folder = copy_of("superkernel_relayed_event", copy_of("producer_consumer", tmp_path / "both"))
    for audited in (2, 1):
        results = scan(folder, tmp_path / "store")
        assert results.traces["kind", "verdict"].rows() == [("runtime", "clean"), ("superkernel", "violations")]
        assert (results.manifest["audited"], len(results.violations)) == (audited, 1)
        os.utime(folder / "dyn_topo.txt", (1, 1))


def test_a_corrupt_archive_gives_no_verdict_from_garbled_members(tmp_path):
    whole = pack(tmp_path / "whole.tgz", files_of(EXAMPLES / "producer_consumer")).read_bytes()
    (tmp_path / "flipped").mkdir()
    for at in range(100, len(whole) - 8, len(whole) // 60):
        (tmp_path / "flipped" / f"{at}.tgz").write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
    for verdict, reason in auditor.check(tmp_path / "flipped").traces["verdict", "reason"].rows():
        # A flip in the last bytes can hide the stream's end, which no decompressor can tell from a cut.
        assert verdict == "unreadable" or (verdict == "incomplete" and "ended before the end-of-stream" in reason)


def test_a_damaged_header_is_not_the_end_of_a_tar(tmp_path):
    data = pack(tmp_path / "a.tar", files_of(EXAMPLES)).read_bytes()
    (tmp_path / "a.tar").write_bytes(data.replace(b"war_buffer/dep", b"car_buffer/dep", 1))
    assert "header is damaged" in auditor.check(tmp_path / "a.tar").traces["reason"][0]

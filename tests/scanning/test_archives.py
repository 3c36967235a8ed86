"""Archives as real tools write them, and files of a dump that were compressed in place."""

import bz2
import gzip
import io
import lzma
import os
import random
import shutil
import struct
import subprocess
import tarfile
import tracemalloc
import zipfile
from datetime import UTC, datetime

import pytest
import zstandard

import auditor
from auditor import limits
from auditor.io import spool
from auditor.io.compression import Compressed
from auditor.io.files import HeldFile
from auditor.kinds.registry import RULES, finder_for
from auditor.sources.archives.entry import Form
from auditor.sources.archives.tar import Tar
from auditor.sources.archives.unpacking import SLICES, unpack, unpack_slices
from auditor.sources.items import Archive
from auditor.sources.names import is_archive
from auditor.sources.single import traces_in
from tests.runtime.helpers import copy_of
from tests.scanning.test_corpus import check, files_of, pack, scan
from tests.support import EXAMPLES, comparable, require

RACY = {f"war_buffer/{name}": data for name, data in files_of(EXAMPLES / "war_buffer").items()}


def zipped(data):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("any", data)
    return packed.getvalue()


def in_two(compress):
    return lambda data: compress(data[:1000]) + compress(data[1000:])


PACKERS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zstd": zstandard.compress,
    "gzip in two": in_two(gzip.compress),
    "bzip2 in two": in_two(bz2.compress),
    "zstd in two": in_two(zstandard.compress),
    "padded gzip": lambda data: gzip.compress(data) + bytes(5000),
    "padded bzip2": lambda data: bz2.compress(data) + bytes(5000),
    "padded xz": lambda data: lzma.compress(data, preset=0) + bytes(5000),
    "padded zstd": lambda data: zstandard.compress(data) + bytes(300_000),
    "padded xz in two": in_two(lambda data: lzma.compress(data, preset=0) + bytes(8)),
    "pzstd": lambda data: b"\x50\x2a\x4d\x18\4\0\0\0\0\0\0\0" + zstandard.compress(data),
}


def verdicts(source, **settings):
    return dict(check(source, **settings).traces["name", "verdict"].rows())


def test_the_content_says_how_an_archive_is_read_whatever_its_name(tmp_path):
    tar, folder = pack(tmp_path / "a.tar", RACY).read_bytes(), tmp_path / "in"
    contents = [packer(tar) for packer in PACKERS.values()] + [pack(tmp_path / "a.zip", RACY).read_bytes()]
    endings = "tar", "tar.bz2", "tbz2", "txz", "TZST", "tar.zstd", "zip", "gz", "2027.01.02.xz", "tgz.1", "tar.gz.bak"
    endings += "gz.1", "tgz (1)", "zst.bak"
    folder.mkdir()
    for number, content in enumerate(contents):
        for ending in endings:
            (folder / f"{number}.{ending}").write_bytes(content)
    assert list(verdicts(folder).values()) == ["violations"] * len(contents) * len(endings)
    (tmp_path / "download").write_bytes(contents[2])
    assert verdicts(tmp_path / "download") == {"war_buffer": "violations"}


def test_what_only_looks_like_an_archive_gets_a_row_and_other_files_none(tmp_path):
    tar, folder = (
        pack(tmp_path / "a.tar", RACY).read_bytes(),
        copy_of("producer_consumer", tmp_path / "in" / "ok").parent,
    )
    sealed = [
        "a.7z",
        "a.rar",
        "a.cpio",
        "a.tar.lz4",
        "a.tar.Z",
        "a.lz4",
        "a.tgz.gpg",
        "a.tar.gz.ab",
        "a.7z.001",
        "a.z01",
    ]
    contents = dict.fromkeys(sealed, b"\4\x22\x4d\x18" + bytes(range(256)) * 9)
    contents |= {
        "twice.gz": gzip.compress(gzip.compress(tar)),
        "first.tgz.aa": gzip.compress(tar)[:40],
        "empty.tar": b"",
    }
    others = {"build.log.gz": b"", "syslog.2.gz": gzip.compress(b"text"), "a.tar.gz.sha256": b"0", "._a.zip": b"0"}
    for name, content in (contents | others).items():
        (folder / name).write_bytes(content)
    assert verdicts(folder) == dict.fromkeys(contents, "unreadable") | {"ok": "clean"}
    assert not any(map(is_archive, ["a.target", "kernel.o", "a.tar_notes.md", "dyn_topo.txt.gz", "zip", "a.log.gz.1"]))


@pytest.mark.parametrize(
    "options",
    [
        ["-g", "snapshot"],
        ["--format=posix", "-g", "snapshot"],
        ["--format=oldgnu", "-V", "label", "-S"],
        ["--format=ustar"],
    ],
)
def test_what_gnu_tar_writes(tmp_path, options):
    require(shutil.which("tar"), "tar is not on PATH")
    name = f"{'long' * 15}/{'夜间' * 5}/w"
    dump = copy_of("war_buffer", tmp_path / "in" / name)
    for number, path in enumerate(dump.rglob("*")):
        os.utime(path, (1_700_000_000 + 1000 * number,) * 2)
    with (dump / "core").open("wb") as holey:
        for hole in range(30):
            holey.seek(hole << 16)
            holey.write(b"x")
    subprocess.run(["tar", *options, "-cf", "a.tar", "-C", "in", "."], cwd=tmp_path, check=True)
    assert comparable(auditor.check(tmp_path / "a.tar"), "trace") == comparable(auditor.check(tmp_path / "in"), "trace")


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_headers_are_read_as_tarfile_reads_them(format):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=format, pax_headers={"comment": "for all"}) as tar:
        for number, name in enumerate(["a", "b" * 100, "c/" * 200 + "d", "\udcff", "夜" * 40]):
            info = tarfile.TarInfo(name)
            info.size, info.mtime = 511 + number, (-5, 0, 1 << 40)[number % 3]
            tar.addfile(info, io.BytesIO(bytes([number]) * info.size))
            info.name, info.linkname, info.type, info.size = f"{name}-link", name, tarfile.SYMTYPE, 0
            tar.addfile(info)
    with tarfile.open(fileobj=io.BytesIO(packed.getvalue())) as tar:
        theirs = [
            (one.name, one.issym(), one.mtime, one.linkname, tar.extractfile(one).read() if one.size else b"")
            for one in tar
        ]
    tar = Tar(io.BytesIO(packed.getvalue()), can_seek=False)
    assert [
        (one.path, one.form is Form.SOFT_LINK, one.modified, one.target, tar.read(one.size)) for one in tar.entries()
    ] == theirs


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_member_too_large_for_octal_digits(tmp_path, format):
    info = tarfile.TarInfo("core")
    info.size = 9 << 30
    with (tmp_path / "a.tar").open("wb") as holey:
        holey.write(info.tobuf(format))
        holey.seek(info.size, io.SEEK_CUR)
        holey.write(pack(tmp_path / "b.tar", RACY).read_bytes())
    assert verdicts(tmp_path / "a.tar") == {"war_buffer": "violations"}


def test_archives_that_were_joined_and_members_that_were_replaced(tmp_path):
    clean = {f"war_buffer/{name}": data for name, data in files_of(EXAMPLES / "producer_consumer").items()}
    first = pack(tmp_path / "first.tgz", clean | {f"other/{name}": data for name, data in clean.items()})
    (tmp_path / "joined.tgz").write_bytes(first.read_bytes() + pack(tmp_path / "second.tgz", RACY).read_bytes())
    found = verdicts(tmp_path / "joined.tgz")
    assert (found.pop("other/war_buffer"), found.pop("war_buffer")) == ("clean", "violations")
    assert (found["war_buffer/dyn_topo.txt"], set(found.values())) == ("unreadable", {"unreadable"})
    (tmp_path / "joined.tgz").write_bytes(first.read_bytes() * 2)
    assert verdicts(tmp_path / "joined.tgz") == {"other/war_buffer": "clean", "war_buffer": "clean"}
    with tarfile.open(updated := pack(tmp_path / "updated.tar", clean), "a") as tar:
        tar.add(EXAMPLES / "war_buffer", "war_buffer")
    assert verdicts(updated) == {"war_buffer": "violations"}


@pytest.mark.parametrize("packer", ["padded gzip", "padded bzip2", "padded xz", "padded zstd"])
def test_what_follows_padding_is_never_passed_over(tmp_path, packer):
    tars = [pack(tmp_path / "a.tar", files).read_bytes() for files in (files_of(EXAMPLES / "producer_consumer"), RACY)]
    (tmp_path / "a.tar").write_bytes(b"".join(map(PACKERS[packer], tars)))
    assert auditor.check(tmp_path / "a.tar").exit_code == 1


@pytest.mark.parametrize("packer", ["gzip", "bzip2", "xz", "zstd"])
def test_what_follows_in_another_compression_is_never_passed_over(tmp_path, packer):
    clean = pack(tmp_path / "a.tar", files_of(EXAMPLES / "producer_consumer")).read_bytes()
    racy = PACKERS["xz" if packer == "gzip" else "gzip"](pack(tmp_path / "a.tar", RACY).read_bytes())
    (tmp_path / "a.tar").write_bytes(PACKERS[packer](clean) + racy)
    assert verdicts(tmp_path / "a.tar")["a.tar"] == "unreadable"


def test_a_link_gets_a_row_unless_it_leads_to_what_is_read_anyway(tmp_path):
    targets = {"latest": "war_buffer", "via": "latest/dep_verify_dump", "top": ".", "file": "latest/program.json"}
    lost = {"night-1.2": "/mnt/night", "up": "../war_buffer", "gone": "nowhere", "loop": "loop"}
    archive = pack(tmp_path / "a.tar", RACY | {name: (tarfile.SYMTYPE, to) for name, to in (targets | lost).items()})
    assert verdicts(archive) == dict.fromkeys(lost, "unreadable") | {"war_buffer": "violations"}
    assert verdicts(archive, exclude=list(lost)) == {"war_buffer": "violations"}


def moved(files, old, new):
    return {name.replace(old, new): data for name, data in files.items()}


@pytest.mark.parametrize("place", ["tables", "war_buffer/tables", "other/dep_verify_dump"])
def test_a_link_to_the_tables_is_followed_within_an_archive(tmp_path, place):
    link = {"war_buffer/dep_verify_dump": (tarfile.SYMTYPE, f"../{place}")}
    archive = pack(tmp_path / "a.tar", moved(RACY, "war_buffer/dep_verify_dump", place) | link)
    expected = {"war_buffer": "violations"} | ({"other": "incomplete"} if "other" in place else {})
    assert verdicts(archive) == expected
    assert dict(scan(archive, tmp_path / "store", workers=1).traces["name", "verdict"].rows()) == expected


def test_links_cannot_multiply_an_archive_past_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_MEMBERS", limits.Limit(30, "members"))
    links = {f"{at}/dep_verify_dump": (tarfile.SYMTYPE, "../war_buffer/dep_verify_dump") for at in range(9)}
    reasons = dict(check(pack(tmp_path / "a.tar", RACY | links)).traces["name", "reason"].rows())
    assert reasons["8/dep_verify_dump"] == "is a link that goes past the limit of 30 members"


@pytest.mark.parametrize("is_packed", [True, False])
def test_a_lost_link_is_named_by_the_trace_whose_files_it_held_and_by_no_other(tmp_path, is_packed):
    corpus = tmp_path / "in"
    for name in ("tables", "passes"):
        copy_of("war_buffer", corpus / name)
    shutil.rmtree(corpus / "tables" / "dep_verify_dump")
    for link in ("tables/dep_verify_dump", "passes/computation_graph"):
        (corpus / link).symlink_to(tmp_path / "gone")
    source = shutil.make_archive(tmp_path / "a", "tar", corpus) if is_packed else corpus
    reasons = dict(check(source).traces["name", "reason"].rows())
    assert reasons["tables"].startswith("dep_verify_dump is a link")
    assert ("set_debug_options" in reasons["tables"], reasons["passes"]) == (False, None)


@pytest.mark.parametrize("is_packed", [True, False])
@pytest.mark.parametrize("dump", ["a", "output_20270102_120000_1_host"])
def test_tables_in_a_folder_of_another_name_get_a_row(tmp_path, dump, is_packed):
    corpus = tmp_path / "in"
    copy_of("war_buffer", corpus / dump)
    (corpus / dump / "dep_verify_dump").rename(corpus / dump / "deps")
    (corpus / dump / "dyn_topo.txt").unlink()
    whole = copy_of("producer_consumer", corpus / "output_20270102_120000_2_host")
    shutil.copytree(whole / "dep_verify_dump", whole / "backup")
    (corpus / "notes").mkdir()
    (corpus / "notes" / "slot_mapping.csv").write_text("token,slot\n")
    source = shutil.make_archive(tmp_path / "a", "tar", corpus) if is_packed else corpus
    assert verdicts(source) == {f"{dump}/deps": "unreadable", whole.name: "clean"}
    assert "named dep_verify_dump/" in check(source).traces["reason"].drop_nulls().item()
    assert f"{dump}/deps" not in verdicts(source, exclude="deps")


def test_a_lone_table_that_only_pypto_writes_gets_a_row(tmp_path):
    dump = copy_of("producer_consumer", tmp_path / "a")
    (tmp_path / "b").mkdir()
    shutil.copy(dump / "dep_verify_dump" / "mem_rawtensor_access.csv", tmp_path / "b")
    assert verdicts(tmp_path) == {"a": "clean", "b": "unreadable"}


def test_the_gate_is_green_again_once_tables_astray_are_put_back(tmp_path):
    dump = copy_of("producer_consumer", tmp_path / "in" / "a")
    (dump / "dep_verify_dump").rename(dump / "deps")
    assert auditor.scan(tmp_path / "in", tmp_path / "store", fail_on="open").exit_code == 3
    (dump / "deps").rename(dump / "dep_verify_dump")
    assert auditor.scan(tmp_path / "in", tmp_path / "store", fail_on="open").exit_code == 0


@pytest.mark.parametrize("around", [None, "tar", "zip"])
def test_an_archive_is_read_whatever_its_name(tmp_path, around):
    data = pack(tmp_path / "a.tar", RACY | {"output_latest": (tarfile.SYMTYPE, "war_buffer")}).read_bytes()
    (corpus := tmp_path / "in").mkdir()
    opened = "output_20270102_120000_1_host", "output_20270102_120000_2_host.lab.bin", "output_night"
    contents = dict.fromkeys((*opened, "output_0.bin", "night", "night.bin", "artifact.2027"), gzip.compress(data))
    contents |= {"plain.dat": data, "run.log.zip": pack(tmp_path / "a.zip", RACY).read_bytes()}
    sealed = {"sealed": b"7z\xbc\xaf\x27\x1c" + bytes(900), "xaa": gzip.compress(data)[:30]}
    sealed |= {"sealed.txt": sealed["sealed"], "alone": lzma.compress(data, lzma.FORMAT_ALONE, preset=0), "a.zz": b"x"}
    others = {"output_notes": b"no archive", "output_20270102_120000_3_marker": b"", "zeros.bin": bytes(9000)}
    others |= {"a.bin": b"PK" + data, "b.bin.gz": gzip.compress(bytes(600) + b"1")}
    contents |= {"a.log": data, "nohup.out": gzip.compress(data), "dumps.json.gz": gzip.compress(data)}
    others |= {"weights.pt": zipped(b"1"), **{f"{number}.data": b"1" for number in range(40)}}
    for name, content in (contents | sealed | others).items():
        (corpus / name).write_bytes(content)
    source = shutil.make_archive(tmp_path / "b", around, corpus) if around else corpus
    expected = {f"{name}!/war_buffer": "violations" for name in contents} | dict.fromkeys(sealed, "unreadable")
    assert verdicts(source) == expected
    assert "night.bin!/war_buffer" not in verdicts(source, exclude="*.bin")


@pytest.mark.parametrize("around", [None, "tar"])
def test_ordinary_neighbours_get_no_row(tmp_path, around):
    corpus = copy_of("producer_consumer", tmp_path / "in" / "ok").parent
    # Read as a tar's header, its checksum is a binary number, and right.
    tensor = (b"\1" * 148 + b"\x80" + (148 + 8 * ord(" ")).to_bytes(7)).ljust(1024, b"\0")
    contents = {"tensor.bin": tensor, "digest": b"070701" + b"a" * 58, "run.log.lz4": b"\4\x22\x4d\x18"}
    contents |= {"a.tar.lst.gz": gzip.compress(b"ok/"), "no_dumps.tgz": gzip.compress(bytes(10240))}
    for name, content in contents.items():
        (corpus / name).write_bytes(content)
    for name in ("latest.log", "libz.so.1"):
        (corpus / name).symlink_to("gone")
    assert verdicts(shutil.make_archive(tmp_path / "a", around, corpus) if around else corpus) == {"ok": "clean"}


def test_only_a_denied_file_that_is_not_named_like_text_gets_a_row(tmp_path, monkeypatch):
    def deny(fs, path, *span):
        raise PermissionError(13, "No")

    for name in ("plog.log", "night.bin"):
        (tmp_path / name).write_text("x")
    monkeypatch.setattr("auditor.io.files.read_range", deny)
    assert verdicts(tmp_path) == {"night.bin": "unreadable"}


@pytest.mark.parametrize("blocks", [1, 126, 200, 1000, 2048])
def test_a_tar_is_padded_to_any_usual_record(tmp_path, blocks):
    tar = pack(tmp_path / "a.tar", RACY).read_bytes().rstrip(b"\0") + bytes(1024)
    tar += bytes(-len(tar) % (512 * blocks))
    for data in (tar, tar * 2, gzip.compress(tar)):
        (tmp_path / "a.tar").write_bytes(data)
        assert verdicts(tmp_path / "a.tar") == {"war_buffer": "violations"}


def test_zeros_that_fit_a_record_by_chance_are_no_padding(tmp_path):
    tar = pack(tmp_path / "a.tar", {"tensor": b"1" * 9000} | RACY).read_bytes()
    (tmp_path / "a.tar").write_bytes(tar[:4096].ljust(512 * 1000, b"\0"))
    assert verdicts(tmp_path / "a.tar") == {"a.tar": "unreadable"}


def test_many_joined_zips_share_their_buffers(tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped(bytes(30_000)) * 100)
    finder = finder_for(RULES)
    tracemalloc.start()
    try:
        assert list(traces_in(finder, str(tmp_path / "a.zip"))) == []
        assert tracemalloc.get_traced_memory()[1] < 40 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["a.tar", "a.tgz", "a.zip", "a.tar.zst", "a.gz", "a.7z", "output_20270102_120000_1_x"])
def test_an_archive_of_zeros_gets_a_row(tmp_path, name):
    copy_of("producer_consumer", tmp_path / "ok")
    for size in (100, 10240):
        (tmp_path / name).write_bytes(bytes(size))
        assert verdicts(tmp_path) == {"ok": "clean", name: "unreadable"}


@pytest.mark.parametrize("name", ["a.tar", "a.tgz", "a.tar.zst", "a.tar.xz", "a.zip"])
def test_an_archive_with_a_stretch_of_zeros_never_passes(tmp_path, name):
    clean = files_of(EXAMPLES / "producer_consumer")
    members = {f"{number}/{path}": data for number in range(3) for path, data in clean.items()} | RACY
    data = pack(tmp_path / name, members).read_bytes()
    starts = [len(data) * quarter // 4 for quarter in range(4)]
    if name == "a.tar":
        with tarfile.open(tmp_path / name) as tar:
            starts += [tar.getmember(f"{folder}/{next(iter(clean))}").offset for folder in ("1", "war_buffer")]
    for start in starts:
        (tmp_path / name).write_bytes(data[:start].ljust(len(data), b"\0"))
        assert verdicts(tmp_path / name)[name] == "unreadable"
    start, end = starts[-2:]
    (tmp_path / name).write_bytes(data[:start].ljust(end, b"\0") + data[end:])
    assert "unreadable" in verdicts(tmp_path / name).values()


def test_zips_that_were_joined_are_all_read_and_anything_else_beside_them_gets_a_row(tmp_path):
    racy, empty = pack(tmp_path / "a.zip", RACY).read_bytes(), pack(tmp_path / "a.zip", {}).read_bytes()
    other = pack(tmp_path / "a.zip", moved(RACY, "war_buffer", "other")).read_bytes()
    (tmp_path / "a.zip").write_bytes(racy + empty + other + bytes(100))
    assert verdicts(tmp_path / "a.zip") == {"war_buffer": "violations", "other": "violations"}
    tar = pack(tmp_path / "a.tgz", RACY).read_bytes()
    for pieces in ((racy[:-40], other), (other, racy[:-40]), (other, tar), (tar, other), (bytes(900), other)):
        (tmp_path / "a.zip").write_bytes(b"".join(pieces))
        assert verdicts(tmp_path / "a.zip")["a.zip"] == "unreadable"


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
@pytest.mark.parametrize(
    ("extra", "seconds_before_packing"),
    [
        (b"", 0),
        (struct.pack("<HHBI", 0x5455, 5, 1, 1_798_761_540), 60),
        (struct.pack("<HH4xHHQ16x", 10, 32, 1, 24, (1_798_761_540 + 11_644_473_600) * 10**7), 60),
    ],
    ids=["python", "info-zip", "7-zip"],
)
def test_a_zip_from_shanghai(tmp_path, encoding, extra, seconds_before_packing):
    name, packed = "夜间測試診".encode(encoding), datetime(2027, 1, 1, tzinfo=UTC)
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        for member, data in moved(RACY, "war_buffer", "@" * len(name)).items():
            info = zipfile.ZipInfo(member, (2027, 1, 1, 23, 59, 0))
            info.extra = extra
            archive.writestr(info, data)
    path.write_bytes(path.read_bytes().replace(b"@" * len(name), name))
    os.utime(path, (packed.timestamp(),) * 2)
    expected = "夜间測試診", packed.timestamp() - seconds_before_packing
    [trace] = traces_in(finder_for(["read-write-race"]), str(path))
    assert (trace.name, trace.files["dyn_topo.txt"].modified) == expected


@pytest.mark.parametrize("protocol", ["tar", "zip"])
def test_a_chained_url_does_not_take_a_part_of_an_archive_for_all(tmp_path, protocol):
    clean = {f"in/a/{name}": data for name, data in files_of(EXAMPLES / "producer_consumer").items()}
    path, racy = tmp_path / f"a.{protocol}", moved(RACY, "war_buffer", "in/b")
    first, second, both = (pack(path, members).read_bytes() for members in (clean, racy, clean | racy))
    assert verdicts(f"{protocol}://in::{path}") == {"a": "clean", "b": "violations"}
    for data in (
        (second + first, first + second) if protocol == "zip" else (first + second, both[: both.index(b"in/b")])
    ):
        path.write_bytes(data)
        with pytest.raises(auditor.AuditorError, match="give the archive itself"):
            auditor.check(f"{protocol}://in::{path}")


def test_slices_together_are_the_archive_and_keep_a_folder_together(tmp_path):
    linked = {f"linked/{name}": (tarfile.LNKTYPE, name) for name in RACY}
    inner = {"inner.bin": pack(tmp_path / "a.zip", RACY).read_bytes()}
    data = pack(tmp_path / "a.tgz", files_of(EXAMPLES) | linked | inner).read_bytes()
    archive, finder = Archive("a.tgz", "", HeldFile(len(data), 0, data)), finder_for(RULES)

    def described(traces):
        return sorted((one.url, one.kind, [file.read() for file in one.files.values()]) for one in traces)

    found = [pair for number in range(SLICES) for pair in unpack_slices(archive, finder, [number])]
    assert described(trace for _, trace in found) == described(unpack(archive, finder))
    together = {
        (number, id((one.files | one.extras)["program.json"])) for number, one in found if one.name == "war_buffer"
    }
    assert len(together) == 1


def test_a_member_with_too_long_a_name_gets_a_row_and_costs_no_other(tmp_path):
    long = {"1" * 10_000 + "x": b"", "link": (tarfile.SYMTYPE, "a/" * 10_000)}
    rows = check(pack(tmp_path / "a.tgz", long | RACY)).traces["verdict", "reason"].rows()
    refusal = "unreadable", "is past the limit of 4,096 characters in the path of a member"
    assert rows == [refusal, refusal, ("violations", None)]


def test_a_bad_member_of_a_zip_costs_only_its_own_trace(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, data in RACY.items():
            archive.writestr(f"a/{name}", data)
            archive.writestr(f"b/{name}", data)
    (tmp_path / "a.zip").write_bytes((tmp_path / "a.zip").read_bytes().replace(b"0,65536,", b"0,65537,", 1))
    assert verdicts(tmp_path / "a.zip") == {"a/war_buffer": "unreadable", "b/war_buffer": "violations"}


@pytest.mark.parametrize(
    ("ending", "compress"),
    [("gz", gzip.compress), ("ZST", zstandard.compress), ("xz", bz2.compress), ("zip", zipped), ("gz", bytes)],
)
def test_compressed_files_give_the_rows_of_plain_ones(tmp_path, ending, compress):
    corpus = copy_of(EXAMPLES, tmp_path / "in")
    for path in [path for path in corpus.rglob("*") if path.is_file()]:
        path.with_name(f"{path.name}.{ending}").write_bytes(compress(path.read_bytes()))
        path.unlink()
    expected = comparable(auditor.check(EXAMPLES), "trace")
    assert comparable(auditor.check(pack(tmp_path / "a.tar", files_of(corpus))), "trace") == expected
    for audited in (len(expected[0]), 0):
        results = auditor.scan(corpus, tmp_path / "store")
        assert (comparable(results, "trace"), results.manifest["audited"]) == (expected, audited)
    assert auditor.explain(corpus / "war_buffer", tasks=[0])["gaps"] == []
    assert auditor.plan(corpus / f"superkernel_tasks.json.{ending}") == auditor.plan(
        EXAMPLES / "superkernel_tasks.json"
    )


def test_compressed_tables_of_a_large_dump(tmp_path, monkeypatch):
    dump = copy_of("war_buffer", tmp_path / "war_buffer")
    expected = comparable(auditor.check(dump))
    for path in [*dump.rglob("*.csv"), dump / "dyn_topo.txt"]:
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    monkeypatch.setattr("auditor.scanning.shards.LARGE_TRACE_BYTES", 0)
    monkeypatch.setattr(spool, "HELD_BYTES", 0)
    monkeypatch.setattr(spool, "CHUNK_BYTES", 100)
    assert comparable(auditor.check(dump)) == expected


def test_files_wait_in_memory_and_then_on_disk(monkeypatch):
    monkeypatch.setattr(spool, "HELD_BYTES", 5000)
    monkeypatch.setattr(spool, "CHUNK_BYTES", 1000)
    data, room = random.Random(0).randbytes(9000), spool.Spool()
    files = {size: room.put(io.BytesIO(data).read, size, 0) for size in (0, 999, 1000, 8001, 7, 1 << 40)}
    for size, file in files.items():
        assert (file.read(), file.read(500, 7500)) == (data[:size], data[:size][500:7500])


def test_no_part_of_a_long_file_waits_in_memory():
    data = bytes(20 << 20)
    tracemalloc.start()
    try:
        file = spool.Spool().put(io.BytesIO(data).read, len(data), 0)
        assert tracemalloc.get_traced_memory()[0] < len(data) / 10
    finally:
        tracemalloc.stop()
    assert file.read() == data


@pytest.mark.parametrize("is_archived", [False, True])
def test_a_large_compressed_file_is_in_memory_once(monkeypatch, is_archived):
    monkeypatch.setattr(spool, "HELD_BYTES", 0)
    data = b"[1,2,3] " * (4 << 20)
    packed = HeldFile(len(small := zstandard.compress(data)), 0, small)
    file = spool.Spool().put(io.BytesIO(data).read, len(data), 0) if is_archived else Compressed.of("a.zst", packed)
    tracemalloc.start()
    try:
        assert file.read() == data
        kept, most = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (kept < len(data) / 10, most < 1.3 * len(data)) == (True, True)


@pytest.mark.parametrize(
    ("ending", "spoil"),
    [("lz4", lambda data: b"\4\x22\x4d\x18\0" + data), ("gz", lambda data: gzip.compress(data)[:-30])],
)
def test_a_table_that_cannot_be_unpacked_is_named(tmp_path, ending, spoil):
    table = copy_of("war_buffer", tmp_path) / "dep_verify_dump" / "mem_rawtensor_access.csv"
    table.with_name(f"{table.name}.{ending}").write_bytes(spoil(table.read_bytes()))
    table.unlink()
    verdict, reason = check(tmp_path).traces["verdict", "reason"].row(0)
    assert (verdict, reason.partition(": cannot be unpacked: ")[0]) == ("unreadable", f"{table.name}.{ending}")

"""Where `extract` takes a dump from, and what it writes and says."""

import json
import shutil
from pathlib import Path

import pytest

import auditor
from auditor.kinds.runtime.extract.extractor import RuntimeExtractor
from tests.extract.helpers import fingerprint_of
from tests.support import EXAMPLES, SNAPSHOTS
from tests.triage.helpers import Bucket, cli, kernel

WAR = EXAMPLES / "war_buffer"


@pytest.fixture(scope="module")
def war():
    return fingerprint_of(WAR)


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz", ".TGZ", ".tar.xz", ".tar.zst", ".tar"])
def test_the_commands_of_its_text_work_on_each_format(tmp_path, war, suffix):
    out = tmp_path / "new" / f"cut{suffix}"
    made = json.loads(cli("extract", EXAMPLES, war[:8], "--out", out, "--json").stdout)
    assert (made["fingerprint"], made["bytes"]) == (war, out.stat().st_size)
    commands = [
        line.replace("ARCHIVE", str(out)).split()[1:] for line in made["text"].splitlines() if "ARCHIVE" in line
    ]
    assert [(done.exit_code, war in done.stdout) for done in (cli(*own) for own in commands)] == [(1, True), (0, True)]


def test_a_store_leads_to_the_newest_dump_that_is_still_there(tmp_path):
    bucket = Bucket(tmp_path)
    older, newer = bucket.dump(1, case="t[a*]"), bucket.dump(2, case="t[a*]")
    shutil.make_archive(str(older), "gztar", older.parent, older.name)
    shutil.rmtree(older)
    fingerprint = bucket.scan(labels={"pypto": "9.2.0"}).violations["fingerprint"][0]
    made = auditor.extract(bucket.store, fingerprint, tmp_path / "cut.zip")
    assert (made.trace, "- Release: 9.2.0\n" in made.text) == (str(newer), True)
    kernel(racy=False).save(newer)
    assert auditor.extract(bucket.store, fingerprint, tmp_path / "old.zip").trace.startswith(f"{older}.tar.gz!/")
    bucket.empty()
    with pytest.raises(auditor.AuditorError, match=f"no dump with {fingerprint} is at hand"):
        auditor.extract(bucket.store, fingerprint, tmp_path / "none.zip")


def test_a_store_leads_to_a_graph_with_the_files_before_it(tmp_path):
    fingerprint = auditor.scan(EXAMPLES / "gather_chain", tmp_path / "store").violations["fingerprint"][0]
    assert "before SplitLargeFanoutTensor" in auditor.extract(tmp_path / "store", fingerprint, tmp_path / "a.zip").text


def test_no_file_is_written_over(tmp_path, war):
    first = Path(shutil.make_archive(str(tmp_path / "a"), "zip", WAR))
    data = first.read_bytes()
    (second := tmp_path / "b.zip").write_bytes(data)
    (link := tmp_path / "link.zip").symlink_to(first)
    for out in (first, second, link):
        with pytest.raises(auditor.AuditorError, match="exists already"):
            auditor.extract(tmp_path, war, out)
        assert out.read_bytes() == data


def test_a_finding_that_only_follows_from_another_is_extracted_with_it(tmp_path):
    fingerprint = fingerprint_of(dump := SNAPSHOTS / "cell-write-conflict" / "dump", "cell-write-conflict")
    auditor.scan(dump, tmp_path / "store")
    made = auditor.extract(tmp_path / "store", fingerprint, tmp_path / "cut.zip", anonymise=True)
    assert {"cell-write-conflict", "write-write-race"} <= set(auditor.check(made.out).violations["rule"])
    assert fingerprint_of(dump, "write-write-race") not in made.text


def test_nothing_is_written_without_the_finding(tmp_path, war, monkeypatch):
    archive = shutil.make_archive(str(tmp_path / "dump"), "zip", WAR)
    for fingerprint, out, why in (
        (war, tmp_path / "cut.rar", "name the file with"),
        ("0123abcd", tmp_path / "cut.zip", "has no finding"),
    ):
        with pytest.raises(auditor.AuditorError, match=why):
            auditor.extract(archive, fingerprint, out)
    monkeypatch.setattr(RuntimeExtractor, "anonymised", lambda _, files: {"dyn_topo.txt": files["dyn_topo.txt"]})
    with pytest.raises(auditor.AuditorError, match="once its names are replaced; nothing was written"):
        auditor.extract(archive, war, tmp_path / "cut.zip", anonymise=True)
    assert [path.name for path in tmp_path.iterdir()] == ["dump.zip"]


def test_a_name_cannot_leave_the_text_s_fence(tmp_path):
    dump = kernel(tensor="``` <img src=x>").save(tmp_path / "dump")
    text = auditor.extract(dump, fingerprint_of(dump), tmp_path / "cut.zip").text
    assert ["<img" in part for part in text.split("````")] == [False, True, False, True, False]

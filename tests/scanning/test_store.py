import json
import os
import re
import shutil
import time

import polars as pl
import pyarrow.dataset as ds
import pytest

import auditor
from auditor import AuditorError
from auditor.io.storage import read_range
from auditor.store import merge, schema
from tests.runtime.helpers import copy_of, replace_in
from tests.support import EXAMPLES, REPOSITORY, comparable

FORMAT_1 = REPOSITORY / "tests" / "fixtures" / "store-format-1"


def test_polars_and_arrow_read_a_store_without_our_code(corpus, tmp_path):
    store = tmp_path / "store"
    runs = [auditor.scan(source, store) for source in (corpus / "producer_consumer", corpus, corpus)]
    assert [run.run for run in runs] == auditor.open_store(store).runs
    assert all(re.fullmatch(r"\d{8}T\d{6}Z-\w+", run.run) for run in runs)
    assert runs[0].violations.is_empty()
    for table in ("traces", "violations"):
        own = getattr(auditor.open_store(store), table)
        assert len(own) == sum(len(getattr(run, table)) for run in runs)
        assert pl.scan_parquet(store / table).collect().equals(own)
        assert pl.from_arrow(ds.dataset(store / table, partitioning="hive").to_table()).equals(own)
        assert sorted(path.name for path in (store / table).glob("*/*")) == ["part-0.parquet"] * 3
    assert list((store / "_work").iterdir()) == []


@pytest.mark.parametrize("workers", [1, 5])
def test_the_rows_do_not_depend_on_the_workers_or_on_batch_sizes(corpus, expected, tmp_path, monkeypatch, workers):
    monkeypatch.setattr("auditor.scanning.shards.SHARD_SECONDS", (0.001, 0.001))
    monkeypatch.setattr(merge, "MERGE_ROWS", 2)
    assert comparable(auditor.scan(corpus, tmp_path / "store [1]", workers=workers), "trace") == expected


def test_only_what_changed_is_audited_again(corpus, tmp_path, monkeypatch):
    def audited(**settings):
        results = auditor.scan(corpus, tmp_path / "store", **settings)
        assert comparable(results) == comparable(auditor.check(corpus, **settings))
        return results.manifest["audited"]

    total = audited()
    assert audited() == 0
    copy_of("atomic_add", corpus / "new")
    shutil.rmtree(corpus / "race_output_only")
    assert audited() == 2
    replace_in(corpus / "war_buffer", "dyn_topo.txt", "0,65536,", "0,6553x,")
    os.utime(corpus / "atomic_add" / "program.json", (1, 1))
    os.utime(corpus / "packed.tar.gz", (1, 1))
    assert audited() == 7
    assert audited(fail_on="warning", workers=1) == 0
    assert audited(full=True) == total
    assert audited(ignore="unwritten-read") == total
    monkeypatch.setattr("auditor.scanning.stamps.shared_digest", lambda: "another")
    assert audited(ignore="unwritten-read") == total


@pytest.mark.parametrize("is_footer_kept", [False, True])
def test_a_new_run_does_not_need_the_last_one_to_be_readable(corpus, expected, tmp_path, is_footer_kept):
    table = tmp_path / "store" / schema.table_path("violations", auditor.scan(corpus, tmp_path / "store").run)
    data = table.read_bytes()
    table.write_bytes(data[:1000] + bytes(2000) + data[3000:] if is_footer_kept else b"rot")
    assert comparable(auditor.scan(corpus, tmp_path / "store"), "trace") == expected


def test_a_file_that_could_not_be_read_is_tried_again(tmp_path, monkeypatch):
    def refuse(fs, path, *span):
        if path.endswith("dyn_topo.txt"):
            raise PermissionError(13, "Permission denied")
        return read_range(fs, path, *span)

    with monkeypatch.context() as patch:
        patch.setattr("auditor.io.files.read_range", refuse)
        assert auditor.scan(EXAMPLES / "atomic_add", tmp_path).traces["verdict"].to_list() == ["clean", "unreadable"]
    assert auditor.scan(EXAMPLES / "atomic_add", tmp_path).traces["verdict"].to_list() == ["clean", "clean"]


@pytest.mark.parametrize("since", ["36h", "1.5d", time.strftime("%Y-%m-%d", time.gmtime(time.time() - 86400))])
def test_since_leaves_out_older_traces(corpus, tmp_path, since):
    for path in corpus.rglob("*"):
        os.utime(path, (time.time() - 5 * 86400,) * 2)
    (corpus / "war_buffer" / "dyn_topo.txt").touch()
    assert auditor.scan(corpus, tmp_path / "store", since=since).traces["name"].to_list() == ["war_buffer"]


def test_a_later_run_sorts_later_even_if_a_clock_ran_ahead(tmp_path):
    first = auditor.scan(EXAMPLES / "atomic_add", tmp_path).run
    (tmp_path / "runs" / f"{first}.json").rename(tmp_path / "runs" / "20990101T000000Z-zz.json")
    assert auditor.scan(EXAMPLES / "atomic_add", tmp_path).run.startswith("20990101T000001Z-")


def test_a_run_without_a_manifest_is_not_seen(tmp_path):
    first, second = (auditor.scan(EXAMPLES / "war_buffer", tmp_path).run for _ in range(2))
    (tmp_path / "runs" / f"{second}.json").unlink()
    assert auditor.open_store(tmp_path).violations["run"].to_list() == [first]


def test_a_store_of_format_1_opens_whole_and_takes_more_runs(tmp_path):
    store = auditor.open_store(FORMAT_1)
    assert dict(store.traces["name", "verdict"].rows())["war_buffer"] == "violations"
    assert (len(store.traces), len(store.violations), store.run().exit_code) == (6, 4, 1)
    for table in ("traces", "violations"):
        assert getattr(store, table).equals(pl.scan_parquet(FORMAT_1 / table).collect())
    added = auditor.scan(EXAMPLES, copy_of(FORMAT_1, tmp_path))
    assert len(pl.scan_parquet(tmp_path / "violations").collect()) == 4 + len(added.violations)
    # The same faults must keep their fingerprints, or `FINGERPRINT_VERSION` must rise.
    assert set(store.violations["fingerprint"]) <= set(added.violations["fingerprint"])


def test_a_newer_format_is_refused_by_name(tmp_path):
    (manifest,) = (copy_of(FORMAT_1, tmp_path) / "runs").iterdir()
    manifest.write_text(json.dumps({"format_version": 4, "tool_version": "9.0"}))
    for action in (lambda: auditor.open_store(tmp_path), lambda: auditor.scan(EXAMPLES, tmp_path)):
        with pytest.raises(AuditorError, match=r"has store format 4, written by auditor 9\.0"):
            action()

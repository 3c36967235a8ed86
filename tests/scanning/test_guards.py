"""What keeps a scan honest when it is slow, stalls, loses its workers or meets a bug."""

import dataclasses
import json
import os
import time

import pytest

import auditor
from auditor.io import files
from auditor.io.watchdog import LostWorkError
from auditor.kinds.registry import KINDS
from auditor.scanning import run, steps
from auditor.store import lease
from auditor.store.folder import Folder
from auditor.store.schema import work_path
from tests.runtime.helpers import copy_of, replace_in
from tests.scanning.servers import wait_for
from tests.scanning.test_corpus import files_of, pack
from tests.support import EXAMPLES, comparable

RUN = "20200101T000000Z-a"


def test_a_lease_is_renewed_also_after_a_renewal_has_failed(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.01)
    folder, failures, replace = Folder.at(str(tmp_path)), [], os.replace
    held = lease.Lease(folder, work_path(RUN))

    def fail_twice(*paths):
        if len(failures) < 2:
            failures.append(paths)
            raise OSError("the disk is full")
        replace(*paths)

    monkeypatch.setattr(os, "replace", fail_twice)
    wait_for(lambda: len(failures) == 2)
    path = tmp_path / work_path(RUN) / "lease.json"
    path.write_text(json.dumps({"renewed": 1}))
    wait_for(lambda: json.loads(path.read_text())["renewed"] > 1)
    held.end()
    assert not lease.is_abandoned(folder, RUN)
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0)
    assert lease.is_abandoned(folder, RUN)


@pytest.mark.parametrize("stage", ["_merged", "judge"])
def test_a_scan_that_stalled_until_another_took_it_for_dead_publishes_nothing(
    corpus, expected, tmp_path, monkeypatch, stage
):
    store, original = tmp_path / "store", getattr(run, stage)

    def stall(*arguments, **options):
        monkeypatch.setattr(run, stage, original)
        monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0)
        auditor.scan(corpus, store)
        time.sleep(0.1)  # in which its lease is due for renewal
        return original(*arguments, **options)

    def renew_after_the_stall(held, renew=lease.Lease._renew):
        wait_for(lambda: held._ended.is_set() or not list(store.glob("_work/*")))
        renew(held)

    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.01)
    monkeypatch.setattr(lease.Lease, "_renew", renew_after_the_stall)
    monkeypatch.setattr(run, stage, stall)
    with pytest.raises(auditor.AuditorError, match="for dead"):
        auditor.scan(corpus, store)
    assert (len(auditor.open_store(store).runs), len(list((store / "traces").iterdir()))) == (1, 1)
    assert comparable(auditor.open_store(store), "trace") == expected


def test_workers_that_keep_dying_end_the_scan_and_give_no_verdict(corpus, tmp_path, monkeypatch):
    deaths = []

    def die(*_):
        deaths.append(1)
        raise LostWorkError

    monkeypatch.setattr(steps, "audit_whole", die)
    monkeypatch.setattr(steps, "audit_suspect", die)
    with pytest.raises(auditor.AuditorError, match=r"workers keep dying, even while .*war_buffer"):
        auditor.scan(corpus / "war_buffer", tmp_path / "store")
    assert (len(deaths), list((tmp_path / "store").glob("runs/*"))) == (4, [])


def test_a_rule_that_crashes_costs_one_trace_until_it_is_mended(corpus, expected, tmp_path, monkeypatch):
    def crash(batch):
        if any(dump.trace.name == "producer_consumer" for dump in batch.dumps):
            raise ZeroDivisionError("oops")
        return rule.check(batch)

    [rule] = (rule for rule in KINDS["runtime"].rules if rule.name == "write-write-race")
    with monkeypatch.context() as patch:
        rules = [dataclasses.replace(rule, check=crash) if one is rule else one for one in KINDS["runtime"].rules]
        patch.setattr(KINDS["runtime"], "rules", rules)
        traces = comparable(auditor.scan(corpus, tmp_path / "store"), "trace")[0]
    [failed] = [row for row in traces if row not in expected[0]]
    assert (failed["name"], failed["verdict"]) == ("producer_consumer", "incomplete")
    assert "write-write-race failed, which is a bug: ZeroDivisionError: oops" in failed["reason"]
    results = auditor.scan(corpus, tmp_path / "store")
    assert (comparable(results, "trace"), results.manifest["audited"]) == (expected, 1)


@pytest.mark.parametrize(
    "error", [PermissionError(13, "Permission denied"), OSError(5, "Input/output error"), MemoryError()]
)
@pytest.mark.parametrize("name", ["program.json", "dyn_topo.txt", "night.tgz"])
def test_what_a_passing_fault_has_shaped_is_not_reused(tmp_path, monkeypatch, name, error):
    corpus, read = tmp_path / "corpus", files.read_range
    dump = copy_of("producer_consumer", corpus / "dump")
    replace_in(dump, "dyn_topo.txt", "\n0,65536,", ",99999999\n0,65536,")  # a finding that can do without program.json
    pack(corpus / "night.tgz", files_of(EXAMPLES / "war_buffer"))

    def refuse(fs, path, *span):
        if path.endswith(name):
            raise error
        return read(fs, path, *span)

    with monkeypatch.context() as patch:
        patch.setattr(files, "read_range", refuse)
        auditor.scan(corpus, tmp_path / "store")
    results = auditor.scan(corpus, tmp_path / "store")
    audited = 1 if name == "dyn_topo.txt" else 2  # the dump, or its program as well
    assert (comparable(results), results.manifest["audited"]) == (comparable(auditor.check(corpus)), audited)

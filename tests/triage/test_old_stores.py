"""Stores of every format, and damaged ones."""

import json
import shutil

import polars as pl
import pytest

import auditor
from auditor import AuditorError
from auditor.store.schema import LEDGER, table_path
from tests.support import EXAMPLES, REPOSITORY
from tests.triage.helpers import cli


@pytest.mark.parametrize("number", [1, 2])
def test_a_store_opens_whole_in_every_command(tmp_path, number):
    store = shutil.copytree(REPOSITORY / "tests" / "fixtures" / f"store-format-{number}", tmp_path / "store")
    files = sorted(store.rglob("*"))
    opened = auditor.open_store(store)
    assert [cli(command, store).exit_code for command in ("summary", "diff", "history")] == [1, 1, 0]
    faults = opened.query("SELECT * FROM faults", opened.runs[-1:])
    assert set(faults["fingerprint"]) == set(opened.violations["fingerprint"])
    assert opened.query("SELECT COUNT(*) FROM dumps").item() == opened.query("SELECT SUM(traces) FROM runs").item()
    for fingerprint in faults["fingerprint"]:
        assert all(fingerprint in cli(command, store, fingerprint).stdout for command in ("explain", "history"))
    for name in ("html", "junit", "sarif", "markdown"):
        assert "read-write-race" in cli("report", store, "--format", name).stdout
    assert sorted(store.rglob("*")) == files

    added = auditor.scan(EXAMPLES / "producer_consumer", store)
    for table in ("traces", "violations"):
        assert len(pl.read_parquet(store / table)) == len(getattr(opened, table)) + len(getattr(added, table))
    assert auditor.prune(store, keep=1).dropped == opened.runs
    kept = "fingerprint", "case", "state", "first_seen", "seen"
    assert added.faults[kept].equals(faults[kept])


def as_format_1(store):
    for table in LEDGER:
        shutil.rmtree(store / table_path(table, "").partition("/")[0])
    for path in (store / "runs").iterdir():
        manifest = {
            key: value
            for key, value in json.loads(path.read_text()).items()
            if key not in ("ledger", "diff", "case_version")
        }
        path.write_text(json.dumps(manifest | {"format_version": 1}))


def test_the_first_scan_builds_the_ledger_from_all_old_runs(nights):
    for day, case, racy in ((1, "job-1/a", True), (2, "job-2/a", False), (3, "job-3/a", True), (4, "job-4/b", False)):
        nights.dump(day, case=case, racy=racy)
        nights.scan(case_pattern="(.+)/output")
        nights.empty()
    as_format_1(nights.store)
    shutil.rmtree(nights.store / "_inputs")
    assert auditor.open_store(nights.store).query("SELECT open_errors FROM runs").to_series().to_list() == [1, 1, 2, 2]
    nights.dump(5, case="job-5/b", racy=False)
    assert nights.gate() == (1, "new")
    assert [nights.fault[key] for key in ("case", "reopened", "seen", "checked")] == ["a", 1, 2, 3]
    assert "demo.py:11" in cli("summary", nights.store).stdout


@pytest.mark.parametrize("table", ["sightings", "faults", "examples", "violations"])
def test_a_damaged_run_stops_no_scan_and_loses_no_fault(nights, table):
    for day, case in ((1, "a"), (2, "b")):
        nights.dump(day, case=case, name=case)
        run = nights.scan().run
        nights.empty()
    (nights.store / table_path(table, run)).write_bytes(b"cut")
    if table != "sightings":
        with pytest.raises(AuditorError, match=r"part-0\.parquet: is damaged"):
            cli("diff", nights.store)
    nights.dump(3, case="c", racy=False)
    assert nights.gate() == (1, "new", "new")
    printed = cli("diff", nights.store).stdout
    assert ("is damaged" in printed) == (table in ("sightings", "faults"))

"""Stores of every format, and damaged ones."""

import itertools
import json
import shutil

import polars as pl
import pytest

import auditor
from auditor import AuditorError
from auditor.store.folder import Folder
from auditor.store.schema import LEDGER_TABLES, PUBLIC_TABLES, table_path
from tests.support import EXAMPLES, REPOSITORY
from tests.triage.helpers import cli


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_store_opens_whole_in_every_command(tmp_path, number):
    store = shutil.copytree(REPOSITORY / "tests" / "fixtures" / f"store-format-{number}", tmp_path / "store")
    files = sorted(store.rglob("*"))
    opened = auditor.open_store(store)
    assert [cli(command, store).exit_code for command in ("summary", "diff", "history")] == [1, 1, 0]
    faults = opened.query("SELECT * FROM faults", opened.runs[-1:])
    assert set(faults["fingerprints"].explode()) == set(opened.violations["fingerprint"])
    assert opened.query("SELECT COUNT(*) FROM dumps").item() == opened.query("SELECT SUM(traces) FROM runs").item()
    for fingerprint in faults["fingerprint"]:
        assert all(fingerprint in cli(command, store, fingerprint).stdout for command in ("explain", "history"))
    for name in ("html", "junit", "sarif", "markdown"):
        assert "read-write-race" in cli("report", store, "--format", name).stdout
    assert sorted(store.rglob("*")) == files

    before = {table: opened.scan(table).collect() for table in PUBLIC_TABLES}
    added = auditor.scan(EXAMPLES / "producer_consumer", store)
    for table, rows in before.items():
        assert pl.read_parquet(store / table).filter(pl.col("run") != added.run).equals(rows)
    assert auditor.prune(store, keep=1).dropped == opened.runs
    kept = "fingerprint", "case", "state", "first_seen", "seen"
    assert added.faults[kept].equals(faults[kept])


class Killed(BaseException):
    pass


@pytest.mark.parametrize(("number", "writes"), [(1, 3), (1, 7), (2, 1), (2, 5), (2, 8), (2, 13)])
def test_a_killed_migration_loses_nothing(tmp_path, monkeypatch, number, writes):
    def migrated(name):
        auditor.scan(EXAMPLES / "producer_consumer", tmp_path / name)
        auditor.prune(tmp_path / name, keep=1)
        return auditor.history(tmp_path / name).drop("last_run")

    def until_killed(folder, path, aside):
        if not path.startswith("_work") and not next(left):
            raise Killed
        return writing(folder, path, aside)

    for name in ("killed", "whole"):
        shutil.copytree(REPOSITORY / "tests" / "fixtures" / f"store-format-{number}", tmp_path / name)
    writing, left, before = Folder.writing, itertools.count(writes, -1), auditor.history(tmp_path / "killed")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Folder, "writing", until_killed)
        migrated("killed")
    assert auditor.history(tmp_path / "killed").equals(before)
    assert migrated("killed").equals(migrated("whole"))


def as_format_1(store):
    for table in LEDGER_TABLES:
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
    assert nights.gate() == (1, "open")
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
    assert nights.gate() == (1, "open", "open")
    printed = cli("diff", nights.store).stdout
    assert ("is damaged" in printed) == (table == "sightings")


@pytest.fixture
def only_run(nights):
    """A store whose one run alone knows an open fault and a fixed one. Damages the tables that it is given."""
    for day in (1, 2, 3):
        nights.dump(day, case="a")
        nights.dump(day, case="b", racy=day < 3)
    nights.scan(labels={"job": "1"})
    nights.empty()
    nights.dump(4, case="c", racy=False)
    run = nights.scan().run
    auditor.prune(nights.store, keep=1)
    return lambda *tables: [(nights.store / table_path(table, run)).write_bytes(b"cut") for table in tables]


@pytest.mark.parametrize("tables", [["sightings"], ["earlier_dumps", "traces"], ["faults", "cases"]])
def test_the_only_ledger_is_rebuilt_from_what_is_whole(nights, only_run, tables):
    kept = "fingerprint", "case", "state", "is_new", "first_seen", "first_labels", "fixed_trace", "seen", "checked"
    before = auditor.history(nights.store)[kept]
    only_run(*tables)
    for _ in range(2):
        assert nights.gate() == (1, "open", "fixed")
        assert auditor.history(nights.store)[kept].equals(before)
    nights.dump(5, case="a", racy=False)
    assert nights.gate() == (0, "fixed", "fixed")


def test_faults_that_are_lost_keep_the_gate_from_passing_until_someone_accepts_it(nights, only_run):
    only_run(*LEDGER_TABLES)
    for day in (5, 6):
        nights.dump(day, case="c", racy=False)
        assert nights.gate() == (3,)
        auditor.prune(nights.store, keep=1)
    assert "accept the loss" in cli("diff", nights.store).stdout
    [case] = auditor.diff(nights.store).cases("unchecked")["case"]
    assert nights.gate(suppress=[{"case": case, "gaps": True, "reason": "rescanned"}]) == (0,)


def test_a_prune_before_the_first_new_scan_forgets_nothing(nights):
    for day, case in enumerate("aabb", 1):
        nights.dump(day, case=case, racy=case == "a")
        nights.scan()
        nights.empty()
    as_format_1(nights.store)
    before = nights.fault
    for keep in (3, 1):
        auditor.prune(nights.store, keep=keep)
        assert (len(auditor.open_store(nights.store).runs), nights.fault) == (keep, before)
    nights.dump(5, case="b", racy=False)
    assert nights.gate() == (1, "open")
    auditor.prune(nights.store, keep=1)
    assert nights.fault == before
    assert "demo.py:11" in cli("summary", nights.store).stdout

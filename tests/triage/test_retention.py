import json
import shutil

import polars as pl
import pytest

import auditor
from auditor.errors import StorageError
from auditor.store.folder import Folder
from auditor.store.writer import RunWriter
from tests.support import REPOSITORY
from tests.triage.helpers import cli, kernel


@pytest.fixture
def runs(nights):
    nights.add("a", kernel())
    return [nights.scan().run for _ in range(3)]


def runs_with_files(store):
    return sorted({path.parent.name[4:] for path in store.rglob("*.parquet")})


def test_the_last_runs_are_kept_whole(nights, runs):
    assert json.loads(cli("prune", nights.store, "--keep", 1, "--dry-run", "--json").stdout)["dropped"] == runs[:2]
    assert runs_with_files(nights.store) == runs
    assert f"Dropped {runs[0]}" in cli("prune", nights.store, "--keep", 2).stdout
    assert auditor.open_store(nights.store).runs == runs_with_files(nights.store) == runs[1:]
    assert len(pl.read_parquet(nights.store / "violations")) == 2
    assert cli("prune", nights.store, "--keep", 0).exit_code == 2


def test_a_running_scan_keeps_the_run_that_it_reuses(nights, runs, monkeypatch):
    finish, pruned = RunWriter.publish, []

    def finish_after_others(writer, *arguments):
        monkeypatch.undo()
        nights.scan()
        pruned.append(auditor.prune(nights.store, keep=1))
        return finish(writer, *arguments)

    monkeypatch.setattr(RunWriter, "publish", finish_after_others)
    results = nights.scan(fail_on="new")
    assert (pruned[0].dropped, pruned[0].in_use) == (runs[:2], runs[2:])
    assert (results.manifest["audited"], len(results.violations), results.exit_code) == (0, 1, 1)


def test_an_interrupted_prune_leaves_no_half_run(nights, runs, monkeypatch):
    remove = Folder.remove

    def fail_at_traces(folder, path):
        if path.startswith("traces/"):
            raise StorageError("refused")
        remove(folder, path)

    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(Folder, "remove", fail_at_traces)
        auditor.prune(nights.store, keep=1)
    assert auditor.open_store(nights.store).violations["run"].to_list() == runs[1:]
    auditor.prune(nights.store, keep=1)
    assert runs_with_files(nights.store) == runs[2:]


def test_a_store_of_format_1_opens_in_every_command(tmp_path):
    store = shutil.copytree(REPOSITORY / "tests" / "fixtures" / "store-format-1", tmp_path / "store")
    assert [cli(command, store).exit_code for command in ("summary", "diff")] == [1, 1]
    for fingerprint in auditor.open_store(store).query("SELECT DISTINCT fingerprint FROM violations").to_series():
        assert fingerprint in cli("explain", store, fingerprint).stdout
    for name in ("html", "junit", "sarif"):
        assert "read-write-race" in cli("report", store, "--format", name).stdout
    auditor.scan(REPOSITORY / "examples", store)
    assert len(auditor.prune(store, keep=1).dropped) == 1

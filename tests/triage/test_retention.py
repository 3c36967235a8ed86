import json

import polars as pl
import pytest

import auditor
from auditor.errors import StorageError
from auditor.report import views
from auditor.store.folder import Folder
from auditor.store.writer import RunWriter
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


def test_a_scan_can_print_its_run_though_a_prune_has_dropped_it(nights, runs):
    results = nights.scan(fail_on="open")
    nights.scan()
    assert results.run in auditor.prune(nights.store, keep=1).dropped
    assert "demo.py:11" in "\n".join(views.run(results, "store", 5, None).lines())

"""A night costs what is new, and results do not depend on how listing, auditing and merging were cut."""

import itertools
import json
import random
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

import auditor
from auditor.core.kind import Trace
from auditor.io.files import HeldFile
from auditor.report.terminal import progress
from auditor.scanning import driver, run, shards, tables, version
from auditor.scanning.progress import Progress, Tally
from auditor.settings import load_settings
from auditor.sources.selection import EVERYTHING
from auditor.store import merge, parts, writer
from auditor.store.folder import Folder
from auditor.store.schema import TRACES
from tests.runtime.helpers import copy_of
from tests.scanning.servers import HOOKS, Cluster
from tests.scanning.test_faults import assert_only_run
from tests.support import REPOSITORY, comparable, run_cli


@pytest.fixture
def tiny_steps(monkeypatch):
    """Every bound is met many times, in this process."""
    monkeypatch.setattr(driver, "_STEP_ENTRIES", (1, 1))
    monkeypatch.setattr(driver, "_WAITING_BYTES", 10_000)
    monkeypatch.setattr("auditor.sources.walk._NAMES_TOGETHER", 2)
    monkeypatch.setattr(shards, "SHARD_SECONDS", (0.001, 0.001))
    monkeypatch.setattr(tables, "_AT_A_TIME", 2)
    monkeypatch.setattr(merge, "MERGE_ROWS", 3)
    monkeypatch.setattr(writer, "GROUP_ROWS", 2)
    monkeypatch.setattr("auditor.scanning.executors.choice.PROCESS_SECONDS", 1e9)


def test_tiny_steps_give_the_same_rows_and_reuse_them_all(corpus, expected, tmp_path, tiny_steps):
    for audited in (len(expected[0]), 0):
        results = auditor.scan(corpus, tmp_path / "store")
        assert (comparable(results, "trace"), results.manifest["audited"]) == (expected, audited)
    copy_of("war_buffer", corpus / "m")
    assert auditor.scan(corpus, tmp_path / "store").manifest["audited"] == 2


def test_auditing_starts_while_listing_goes_on(corpus, tmp_path, tiny_steps):
    seen = []

    class Listener(Progress):
        def count(self, tally):
            seen.append((tally.listed, tally.audited))

    run.scan_sources([str(corpus)], str(tmp_path / "store"), load_settings(), Listener())
    assert any(listed < 1 and audited for listed, audited in seen)
    assert seen[-1][0] == 1


def test_reuse_survives_partial_scans(corpus, expected, tmp_path):
    store = tmp_path / "store"
    auditor.scan(corpus, store)
    auditor.scan(corpus / "war_buffer", store)
    auditor.scan(corpus, store, select="write-write-race")
    for _ in range(2):
        assert auditor.scan(corpus, store, exclude=["race_*", "*.gz"]).manifest["audited"] == 0
    results = auditor.scan(corpus, store)
    assert (comparable(results, "trace"), results.manifest["audited"]) == (expected, 0)


def test_an_upgrade_audits_again_only_what_it_can_change(corpus, tmp_path):
    package = shutil.copytree(REPOSITORY / "auditor", tmp_path / "auditor")

    def audited(*edits):
        for name, text in edits:
            (package / name).write_text((package / name).read_text().replace("\n\n\n", f"\n\n{text}\n", 1))
        done = run_cli("scan", corpus, "--out", tmp_path / "store", "--json", "--exclude", "*.gz", cwd=tmp_path)
        return json.loads(done.stdout)["audited"]

    audited()
    comment, change = "# a comment\n", "CHANGED = 1\n"
    edits = ("report/views.py", change), ("scanning/tables.py", comment), ("kinds/superkernel/kind.py", change)
    assert audited(*edits) == 1


def test_the_code_that_shapes_rows_imports_no_other_that_could():
    package = Path(auditor.__file__).parent
    covered = {path for pattern in (*version.ROW_CODE, "kinds/**/*.py") for path in package.glob(pattern)}
    names = {name for path in covered for name in re.findall(r"from auditor\.([\w.]+) import", path.read_text())}
    outside = {
        name for name in names if not any(path in covered for path in package.glob(f"{name.replace('.', '/')}*"))
    }
    carriers = r"core|io(\.filesystems)?|sources|settings|triage\.streaming|"
    carriers += r"scanning\.(shards|stamps|isolation|tuning)|(store|algorithms|kinds)\..*"
    assert {name for name in outside if not re.fullmatch(carriers, name)} == set()


def test_a_scan_that_is_killed_while_it_lists_ends_with_the_same_rows(corpus, expected, tmp_path):
    arguments = "scan", corpus, "--out", tmp_path / "store"
    killed = run_cli(
        *arguments, env=HOOKS | {"FAULT": "kill:/war_buffer/dep_verify_dump:1", "FAULT_EVENT": "os.scandir"}
    )
    assert killed.returncode == -signal.SIGKILL
    assert run_cli(*arguments).returncode == 1
    assert_only_run(tmp_path / "store", expected)


def test_a_worker_that_is_killed_while_it_lists_loses_nothing(corpus, expected, tmp_path):
    fault = {
        "FAULT": "kill:/war_buffer/dep_verify_dump:1",
        "FAULT_EVENT": "os.scandir",
        "FAULT_ONCE": tmp_path / "once",
    }
    script = "import sys, auditor, auditor.scanning.driver as d; d._STEP_ENTRIES = 1, 1; auditor.scan(*sys.argv[1:3], "
    with Cluster(tmp_path, workers=1, worker_env={name: str(value) for name, value in fault.items()}) as cluster:
        command = sys.executable, "-c", f"{script}scheduler={cluster.address!r})", corpus, tmp_path / "store"
        subprocess.run(command, check=True, timeout=200)
    assert (tmp_path / "once").exists()
    assert_only_run(tmp_path / "store", expected)


@pytest.mark.parametrize("seed", range(3))
def test_ranges_merge_any_chunks_in_order_and_stay_small(tmp_path, monkeypatch, seed):
    for module in (parts, merge):
        monkeypatch.setattr(module, "MARK_ROWS", 5)
    monkeypatch.setattr(merge, "MERGE_ROWS", 100)
    dice, folder = random.Random(seed), Folder.at(str(tmp_path))
    keys = [f"{number:04}" for number in dice.sample(range(600), 600)]
    cuts = [0, *sorted(dice.sample(range(600), 9)), 600]
    frames = [pl.DataFrame([{"trace": key} for key in sorted(keys[a:b])], TRACES) for a, b in itertools.pairwise(cuts)]
    chunks = parts.Part(("traces", frame) for frame in frames).write(folder, "work", "key")
    assert parts.chunks_of(folder, "work/key.part") == chunks
    merged = [merge.merge_range(folder, one) for one in merge.cut_ranges("traces", chunks)]
    assert pl.concat(merged)["trace"].to_list() == sorted(keys)
    assert max(map(len, merged)) <= 100 + 5 * len(chunks)


@pytest.mark.parametrize(("count", "planned", "shared"), [(2, 2, 2), (10_000, 41, 0)])
def test_shards_grow_with_the_corpus_and_large_dumps_are_shared_only_in_a_small_one(count, planned, shared):
    trace = Trace("runtime", "", {"dyn_topo.txt": HeldFile(50_000_000, 0, b"")})
    cut = shards.cut_shards(
        [shards.Entry(replace(trace, url=str(n)), None, 0) for n in range(count)], EVERYTHING, known_cost=0, workers=2
    )
    assert (len(cut), sum(one.is_divisible for one in cut), sum(one.count for one in cut)) == (planned, shared, count)


def test_progress_tells_what_is_listed_and_the_time_left(monkeypatch):
    now, state = [0], progress._State()
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    state.stage("Auditing")
    state.count(Tally(listed=0.5, cost=100, cost_done=50, audited=6000, reused=7, failed=3))
    now[0] = 60
    assert state.status() == "25%, 50% listed, 6,000 audited (100/s), 7 unchanged, 3 not clean, about 3 min left"
    state.stage("Merging")
    state.advance(0.8)
    now[0] = 100
    assert state.status() == "80%, about 10 s left"

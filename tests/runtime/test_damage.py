"""Damage makes a trace incomplete, causes no finding, and hides none in what is whole."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from tests.runtime.builder import HUB, IN, OUT, TEMP, Builder, path_of, read, write
from tests.runtime.helpers import (
    FRAGMENT,
    WITHOUT_BYTES,
    check,
    copy_of,
    edit,
    found,
    replace_in,
    strip_to_cells,
    verdict,
)

RUN_TIME = [
    "dyn_topo.txt",
    "dyn_stitch_edges.csv",
    "dyn_slot_access.csv",
    "mem_rawtensor_access.csv",
    "mem_workspace_range.csv",
]


def cut_everywhere(original, name, target):
    data = path_of(original, name).read_bytes()
    line_ends = [at + 1 for at, byte in enumerate(data) if byte == 10]
    for size in {0, 3, *line_ends[:-1], *(end - 1 for end in line_ends), *(end - 4 for end in line_ends)}:
        path_of(copy_of(original, target / str(size)), name).write_bytes(data[:size])
    return check(target)


@pytest.mark.parametrize("name", RUN_TIME)
@pytest.mark.parametrize("case", ["producer_consumer", "multi_sequence", "launched_twice"])
def test_a_file_cut_anywhere(samples, tmp_path, case, name):
    results = cut_everywhere(samples / "runtime" / "real" / case, name, tmp_path)
    assert results.violations["name", "message"].rows() == []
    for size in results.traces.filter(pl.col("verdict") != "incomplete")["name"]:
        # Nothing need show that the last rows of a slot without partial cells are lost, and no rule reads them.
        original = samples / "runtime" / "real" / case
        lost = [line.split(",") for line in path_of(original, name).read_text()[int(size) :].splitlines()]
        table = path_of(original, "slot_cell_table.csv").read_text()
        assert name == "dyn_slot_access.csv"
        assert all(f"\n{row[1]},partial" not in table for row in lost), size
    assert results.traces["reason"].str.contains(name, literal=True).all()


def test_a_task_file_cut_anywhere_beside_only_upstreams_files(tmp_path):
    original = strip_to_cells(copy_of("producer_consumer", tmp_path / "original"))
    assert set(cut_everywhere(original, "dyn_topo.txt", tmp_path / "cut").traces["verdict"]) == {"incomplete"}


@pytest.mark.parametrize("name", ["static_topo.csv", "slot_cell_table.csv", "slot_mapping.csv"])
@pytest.mark.parametrize("kept", [0, 0.7])
def test_a_cut_compile_time_file(tmp_path, name, kept):
    path = path_of(copy_of("producer_consumer", tmp_path), name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)].rstrip())
    assert verdict(tmp_path)[0] == "incomplete"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, "incomplete") for name in [*RUN_TIME[:4], "static_topo.csv", "slot_cell_table.csv"]),
        *((name, "clean") for name in ["mem_workspace_range.csv", "mem_overview.txt", "slot_mapping.csv"]),
    ],
)
def test_a_missing_file(tmp_path, name, expected):
    path_of(copy_of("producer_consumer", tmp_path), name).unlink()
    assert verdict(tmp_path) == (expected, f"{name} is missing" if expected == "incomplete" else None)


def test_without_the_debug_folder_the_reason_names_the_option(tmp_path):
    shutil.rmtree(copy_of("producer_consumer", tmp_path) / "dep_verify_dump")
    (trace,) = check(tmp_path).traces.to_dicts()
    assert trace["verdict"] == "incomplete"
    assert "runtime_debug_mode" in trace["reason"]
    assert trace["rules_run"] == ["dependency-cycle", "dangling-successor", "wrap-deadlock"]


@pytest.mark.parametrize("name", RUN_TIME)
def test_a_race_before_the_damage_is_still_found(tmp_path, name):
    path = path_of(copy_of("war_buffer", tmp_path), name)
    path.write_bytes(path.read_bytes()[:-30])
    results = check(tmp_path)
    assert results.violations["rule", "tasks"].rows() == [("read-write-race", [131072, 262144])]
    assert results.traces["verdict"].item() == "violations"
    assert name in results.traces["reason"].item()


def test_a_task_missing_from_the_middle_causes_no_race(tmp_path):
    dump = Builder()
    for _ in range(4):
        dump.task(write(OUT), after=dump.tasks[-1:])
    state, reason = verdict(edit(dump.save(tmp_path), "dyn_topo.txt", lambda lines: lines[:2] + lines[3:]))
    assert state == "incomplete"
    assert "lacks tasks" in reason


def test_the_static_file_of_another_kernel(tmp_path):
    folder = copy_of("war_buffer", tmp_path / "a")
    shutil.copy(path_of(copy_of("producer_consumer", tmp_path / "b"), "static_topo.csv"), folder / "dep_verify_dump")
    state, reason = verdict(folder)
    assert state == "incomplete"
    assert "another kernel" in reason


@pytest.mark.parametrize(
    ("damage", "expected", "cause"),
    [
        (lambda text: text[:5000], "incomplete", "program.json: is cut short at line"),
        (lambda text: "", "incomplete", "program.json: is cut short"),
        (lambda text: text.replace("[", "(", 1), "unreadable", "program.json line"),
        (lambda text: text.replace('"hash": "', '"hash": "1'), "incomplete", "describes another kernel"),
    ],
)
def test_a_damaged_program_does_not_turn_atomic_adds_into_races(tmp_path, damage, expected, cause):
    program = copy_of("atomic_add", tmp_path) / "program.json"
    program.write_text(damage(program.read_text()))
    state, reason = verdict(tmp_path)
    assert state == expected
    assert cause in reason


def test_rows_that_were_not_evaluated_are_not_called_clean(tmp_path):
    folder = replace_in(copy_of("producer_consumer", tmp_path), "mem_rawtensor_access.csv", "OUTCAST,1,", "OUTCAST,0,")
    assert verdict(folder)[0] == "incomplete"


@pytest.mark.parametrize("memory", [False, True])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (1, 3), (3, 1, 2), (2, 2)])
def test_each_launch_is_audited_by_itself(tmp_path, sizes, memory):
    """Merged, the launches would conflict: each gives its tiles to other tasks."""
    dump = Builder()
    for launch, size in enumerate(sizes):
        for instance in range(size):
            for op in range(2):
                tile = (2 * instance + op + launch) % 6
                box = OUT, (8 * tile, 0), (8, 64)
                dump.task(read(*box, cells=(tile,)), write(*box, cells=(tile,)), root=0, joins=bool(op))
        dump.next_sequence(0)
    results = check(dump.save(tmp_path, memory=memory), **({} if memory else WITHOUT_BYTES))
    assert results.traces["verdict", "sequences"].row(0) == ("clean", len(sizes))


def test_launches_of_a_single_task(tmp_path):
    dump = Builder()
    for _ in range(3):
        dump.task(read(IN), write(OUT, cells=(0,)), root=0)
        dump.next_sequence(0)
    assert found(dump.save(tmp_path)) == []


@pytest.mark.parametrize("outputs", [[OUT], [OUT, IN]])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (1, 2), (2, 1, 1, 3, 1)])
def test_launches_that_only_write(tmp_path, sizes, outputs):
    dump = Builder()
    for size in sizes:
        for tile in range(size):
            dump.task(*(write(one, (8 * tile, 0), (8, 64), cells=(tile,)) for one in outputs), root=0)
        dump.next_sequence(0)
    assert found(dump.save(tmp_path)) == []
    edit(tmp_path, "mem_rawtensor_access.csv", lambda lines: lines[:-1])
    assert verdict(tmp_path)[0] == "incomplete"


def test_a_finding_names_its_launch_and_a_repeated_sequence_counts_once(tmp_path):
    dump = Builder()
    for number, row in ((0, 8), (1, 8), (1, 0), (2, 0), (None, 8)):
        dump.task(write(OUT, (0, 0), (8, 64)), root=0)
        dump.task(write(OUT, (row, 0), (8, 64)), root=0)
        dump.next_sequence(number)
    results = check(dump.save(tmp_path), **FRAGMENT)
    assert results.violations["launch", "seq"].rows() == [(1, 1)]
    assert results.traces["reason", "sequences"].row(0) == (None, 4)


@pytest.mark.parametrize("memory", [False, True])
@pytest.mark.parametrize("silent_after", [False, True])
def test_launches_whose_first_or_last_iteration_logs_nothing(tmp_path, memory, silent_after):
    dump = Builder()
    for launch in range(3):
        dump.task(root=0, core=HUB)
        for op in range(2):
            box = TEMP, (8 * ((op + launch) % 2), 0), (8, 64)
            dump.task(write(*box, cells=((op + launch) % 2,)), root=1, joins=bool(op))
        if silent_after:
            dump.task(read(TEMP, shape=(16, 64)), write(OUT), after=dump.tasks[-2:], root=2)
        dump.next_sequence(0)
    assert found(dump.save(tmp_path, memory=memory), **({} if memory else WITHOUT_BYTES)) == []


def test_every_small_sample_launched_again_is_judged_alike(samples, tmp_path):
    for group in ("real", "constructed"):
        copy_of(samples / "runtime" / group, tmp_path / group)
    for archive in tmp_path.rglob("*.tar.zst"):
        archive.unlink()
    once = check(tmp_path).traces.filter(pl.col("reason").is_null())
    for folder in once["trace"]:
        for name in RUN_TIME:
            if path_of(Path(folder), name).exists():
                edit(Path(folder), name, lambda lines: lines + lines[1:] + lines[1:])
    thrice = check(once["trace"]).traces
    assert thrice["trace", "verdict", "reason"].rows() == once["trace", "verdict", "reason"].rows()


@pytest.mark.parametrize("lines", range(2, 12))
def test_all_run_time_files_cut_at_once(tmp_path, lines):
    folder = copy_of("producer_consumer", tmp_path)
    for name in RUN_TIME:
        edit(folder, name, lambda whole: whole[:lines])
    assert verdict(tmp_path)[0] == "incomplete"


def test_a_program_that_lacks_a_leaf_is_not_called_another_kernel_s(tmp_path):
    program = copy_of("producer_consumer", tmp_path) / "program.json"
    document = json.loads(program.read_text())
    document["functions"].remove(next(one for one in document["functions"] if one["graphtype"] == 3))
    program.write_text(json.dumps(document))
    state, reason = verdict(tmp_path)
    assert (state, "program.json does not describe every task" in reason) == ("incomplete", True)

"""The rules that need no addresses."""

from functools import partial

import pytest

from tests.runtime import helpers
from tests.runtime.builder import IN, MIX_HUB, OUT, TEMP, Builder, read, write
from tests.runtime.helpers import WITHOUT_BYTES, check, copy_of, edit, replace_in, strip_to_cells

found, only_finding = partial(helpers.found, **WITHOUT_BYTES), partial(helpers.only_finding, **WITHOUT_BYTES)


def chain(folder):
    """Two iterations of a body with the edges 0 -> 1 and 0 -> 2."""
    dump = Builder()
    for _ in range(2):
        first = dump.task(root=0)
        dump.task(after=[first], joins=True)
        dump.task(after=[first], joins=True)
    return dump.save(folder, memory=False)


@pytest.mark.parametrize(
    ("successors", "witness"),
    [("2,65538,65537", None), ("3,65537,65538,65538", None), ("1,65537", [65536, 65538]), ("0", [65536, 65537])],
)
def test_static_successors_are_compared_as_sets(tmp_path, successors, witness):
    folder = replace_in(chain(tmp_path), "dyn_topo.txt", ",2,65537,65538", f",{successors}")
    assert found(folder) == ([("static-integrity", "error", witness)] if witness else [])


def test_an_uncompiled_edge_counts_once_for_all_iterations(tmp_path):
    finding = only_finding(replace_in(chain(tmp_path), "static_topo.csv", "[],[],1,2", "[],[],1"))
    assert (finding["tasks"], finding["occurrences"]) == ([0, 2], 2)
    assert "has the uncompiled successors 2" in finding["message"]


def test_an_undeclared_op(tmp_path):
    folder = edit(chain(tmp_path), "static_topo.csv", lambda lines: lines[:2] + lines[3:])
    assert found(folder) == [("static-integrity", "error", [1])]


@pytest.mark.parametrize(
    ("kind", "slot", "cause"),
    [
        ("default", TEMP.slot, None),
        ("fullCover", OUT.slot, None),
        ("reuse", -1, None),
        ("default", IN.slot, "both roots only read that slot"),
        ("default", 9, "neither reads nor writes"),
    ],
)
def test_a_stitch_needs_a_slot_that_one_end_writes(tmp_path, kind, slot, cause):
    dump = Builder()
    dump.task(read(IN), write(TEMP), write(OUT), after=[dump.task(read(IN), read(TEMP), write(OUT))])
    folder = replace_in(dump.save(tmp_path, memory=False), "dyn_stitch_edges.csv", "reuse,-1", f"{kind},{slot}")
    assert found(folder) == ([("stitch-legality", "error", [0, 65536])] if cause else [])
    assert not cause or cause in only_finding(folder)["message"]


def two_sequences(folder):
    dump = Builder()
    for _ in range(2):
        producer = dump.task(write(TEMP), root=0)
        dump.task(write(TEMP, (0, 0), (0, 0)), root=0)
        dump.task(read(TEMP), write(OUT), after=[producer], root=1)
        dump.next_sequence()
    return dump.save(folder, memory=False)


def test_a_stitch_gets_its_sequence_and_its_true_producer(tmp_path):
    stale = "default,9,0,1,0,65536,1,2,0,131072"
    finding = only_finding(edit(two_sequences(tmp_path), "dyn_stitch_edges.csv", lambda lines: [*lines[:2], stale]))
    assert (finding["seq"], finding["tasks"], finding["slot"]) == (1, [0, 131072], 9)


def test_where_the_counts_differ_a_stitchs_sequence_stays_unknown(tmp_path):
    extra = "default,9,0,1,0,65536,1,2,0,131072"
    folder = edit(two_sequences(tmp_path), "dyn_stitch_edges.csv", lambda lines: [lines[0], extra, *lines[1:]])
    assert only_finding(folder)["seq"] is None


def test_unlogged_edges_to_a_wrap_are_no_damage(tmp_path):
    dump = Builder()
    second = dump.task(after=[dump.task()])
    dump.task(after=[second], wrap=0)
    dump.task(after=[second], wrap=0, joins=True)
    assert found(edit(dump.save(tmp_path, memory=False), "dyn_stitch_edges.csv", lambda lines: lines[:2])) == []


@pytest.mark.parametrize("skipped", [None, 2500])
def test_one_conflict_among_5000_writers_of_a_cell(tmp_path, skipped):
    dump = Builder()
    for number in range(5000):
        dump.task(write(TEMP, cells=(3,)), root=0, after=dump.tasks[-1:] if number != skipped else ())
    dump.task(read(TEMP, cells=(3,)), after=dump.tasks[-1:])
    conflicts = check(dump.save(tmp_path, memory=False)).violations
    assert conflicts["tasks", "cells"].rows() == ([([2499 << 16, 2500 << 16], [3])] if skipped else [])


def test_a_shared_cell_is_a_conflict_only_where_bytes_are_shared(tmp_path):
    dump = Builder()
    writers = [dump.task(write(TEMP, (row, 0), (8, 64), cells=(0,)), root=0) for row in (0, 8)]
    dump.task(read(TEMP, (0, 0), (16, 64), cells=(0,)), write(OUT), after=writers)
    assert helpers.found(dump.save(tmp_path)) == []
    results = check(strip_to_cells(tmp_path), **WITHOUT_BYTES)
    assert results.violations["rule", "severity", "tasks"].rows() == [("cell-write-conflict", "warning", [0, 65536])]
    assert results.traces["verdict"].item() == "incomplete"


def test_by_cells_alone_atomic_leaves_are_exempt(tmp_path):
    folder = copy_of("atomic_add", tmp_path)
    for path in folder.rglob("mem_*"):
        path.unlink()
    assert found(folder) == []


def test_by_cells_alone_a_leaf_with_mixed_outputs_is_a_warning(tmp_path):
    dump = Builder()
    writers = [dump.task(write(TEMP, cells=(0,)), write(OUT, use="atomic"), root=0) for _ in range(2)]
    dump.task(read(TEMP, cells=(0,)), after=writers)
    finding = only_finding(dump.save(tmp_path, memory=False))
    assert (finding["rule"], finding["severity"], finding["tasks"]) == ("cell-write-conflict", "warning", [0, 65536])


@pytest.mark.parametrize("length", [1, 2, 3000])
def test_a_cycle_is_named_in_order(tmp_path, length):
    dump = Builder()
    ring = [dump.task(after=dump.tasks[-1:], joins=bool(op)) for op in range(length)]
    ring[-1].successors.append(ring[0])
    assert found(dump.save(tmp_path, memory=False)) == [("dependency-cycle", "error", list(range(length)))]


@pytest.mark.parametrize("successor", [7, 65536 + 9, 9 << 16])
def test_a_successor_that_no_file_knows(tmp_path, successor):
    dump = Builder()
    dump.task(write(IN), after=[dump.task(write(OUT))])
    folder = replace_in(dump.save(tmp_path), "dyn_topo.txt", ",65536\n", f",65536,{successor}\n")
    assert found(folder) == [("dangling-successor", "error", [0, successor])]


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        ([], []),
        ([("outside", "hub")], []),
        ([("outside", "cube"), ("outside", "vector")], []),
        ([("outside", "hub"), ("outside", "vector")], []),
        ([("outside", "vector")], [("warning", [5, 2, 1])]),
        ([("cube", "vector")], [("warning", [1, 2])]),
        ([("cube", "outside"), ("outside", "vector")], [("error", [1, 5, 2])]),
        ([("cube", "other cube"), ("other vector", "vector")], [("error", [1, 3, 4, 2])]),
    ],
)
def test_wraps(tmp_path, edges, expected):
    dump = Builder()
    tasks = {"hub": dump.task(core=MIX_HUB)}
    for name, wrap in (("cube", 0), ("vector", 0), ("other cube", 1), ("other vector", 1)):
        tasks[name] = dump.task(after=[tasks["hub"]], joins=True, wrap=wrap)
    tasks["outside"] = dump.task(joins=True)
    for source, target in edges:
        tasks[source].successors.append(tasks[target])
    assert found(dump.save(tmp_path, memory=False)) == [("wrap-deadlock", *finding) for finding in expected]

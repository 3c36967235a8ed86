import json
import shutil
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given

import auditor
from auditor import AuditorError
from auditor.algorithms.dag import SWEEP_WIDTH
from auditor.algorithms.dag.ancestry import nearest_forks
from auditor.kinds.runtime.load import pieces
from tests.runtime.builder import OUT, Builder, read, write
from tests.runtime.helpers import copy_of, replace_in
from tests.support import EXAMPLES
from tests.test_dag import build, edge_lists
from tests.triage.helpers import cli, kernel

GRAPH = next((EXAMPLES / "gather_chain").glob("Pass_09*/*"))
SUPERKERNEL = EXAMPLES / "superkernel_relayed_event"


def ids(records):
    return [record.get("task", record.get("sync")) for record in records]


@given(edge_lists())
def test_common_ancestors_against_a_plain_search(drawn):
    size, edges = drawn
    graph, below = build(size, edges)
    pairs = [(a, b) for a, b in combinations(range(size), 2) if a not in below[b] and b not in below[a]]
    forks = nearest_forks(graph, *np.array(pairs, np.int64).reshape(-1, 2).T)
    for pair, fork in zip(pairs, forks, strict=True):
        common = {node for node in range(size) if set(pair) <= set(below[node])}
        assert bool(fork) == bool(common)
        for path, end in zip(fork or (), pair, strict=False):
            assert (path[0], path[-1]) == (fork[0][0], end)
            assert set(pairwise(path)) <= set(edges)
            assert all(path[0] in below[other] for other in common & set(below[path[0]]))


def test_common_ancestors_of_more_pairs_than_one_sweep_holds():
    tops = 3 * np.arange(SWEEP_WIDTH + 70)
    graph, _ = build(3 * len(tops), [(top, top + side) for top in tops.tolist() for side in (1, 2)])
    assert nearest_forks(graph, tops + 1, tops + 2) == [([top, top + 1], [top, top + 2]) for top in tops.tolist()]


def test_a_fingerprint_is_explained_when_the_dump_is_gone(nights):
    dump = Builder()
    chain = [dump.task(line=5)]
    for _ in range(50):
        chain.append(dump.task(after=chain[-1:]))
    first, second = dump.task(write(OUT), after=chain[-1:]), dump.task(write(OUT), after=chain[1:2])
    nights.add("a", dump)
    fingerprint = nights.scan().violations["fingerprint"][0]
    of_dump = auditor.explain(nights.corpus, fingerprint)
    nights.empty()
    nights.add("a", kernel(racy=False))
    nights.scan()

    ancestry = auditor.explain(nights.store, fingerprint[:6])["evidence"]["ancestry"]
    assert ancestry == of_dump["evidence"]["ancestry"]
    assert ancestry["paths"] == [
        {"edges": 50, "tasks": [chain[1].id, chain[2].id, None, chain[-1].id, first.id]},
        {"edges": 1, "tasks": [chain[1].id, second.id]},
    ]
    printed = cli("explain", nights.store, fingerprint).stdout
    assert f"Nearest common ancestor: Task {chain[1].id} " in printed
    assert f"The edge {first.id} -> {second.id} would order them." in printed
    assert "It is not in the last run" in printed


def test_every_stored_cause_can_be_explained(mixed_store):
    for cause in auditor.diff(mixed_store).causes.iter_rows(named=True):
        printed = cli("explain", mixed_store, cause["fingerprint"]).stdout
        assert {"runtime": "ancestor", "graph": "op op=", "superkernel": "AIV queue"}[cause["kind"]] in printed
        assert "\x1b" not in printed


def test_one_task_and_two(tmp_path):
    dump = Builder()
    a = dump.task(write(OUT))
    b = dump.task(after=[a], joins=True)
    c, d = dump.task(after=[b]), dump.task(after=[a])
    halves = dump.task(wrap=0), dump.task(wrap=0, joins=True)
    dump.save(tmp_path)

    lines = [line.split() for line in cli("explain", tmp_path, "--task", b.id).stdout.splitlines()]
    assert [(line[0], line[1], line[-1]) for line in lines[2:]] == [
        ("waits-for", f"task={a.id}", "via=static"),
        ("waited-for-by", f"task={c.id}", "via=stitch"),
        ("in-all", "before=1", "after=1"),
    ]
    assert ids(auditor.explain(tmp_path, tasks=[c.id], indirect=True)["waits_for"]) == [a.id, b.id]
    assert list(map(ids, auditor.explain(tmp_path, tasks=[c.id, a.id])["paths"])) == [[a.id, b.id, c.id]]
    apart = cli("explain", tmp_path, "--task", c.id, "--task", d.id).stdout
    assert f"\ncommon-ancestor task={a.id} " in apart
    assert f"\nmissing-edge from={c.id} to={d.id}" in apart
    assert "\nsame-wrap " in cli("explain", tmp_path, "--task", halves[0].id, "--task", halves[1].id).stdout


def test_a_slice_across_pieces_layouts_and_an_archive(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1)
    dump = Builder()
    top = dump.task(write(OUT, (0, 0), (16, 64)))
    dump.task(write(OUT, (16, 0), (16, 64)))
    flat = dump.task(read(replace(OUT, shape=(4096,)), (64,), (8,)), after=[top])
    dump.task(read(replace(OUT, shape=(4096,)), (2048,), (8,)), after=[top])
    racer = dump.task(read(OUT))
    dump.next_sequence()
    late = dump.task(write(OUT))
    dump.save(tmp_path / "all" / "one")
    kernel().save(tmp_path / "all" / "two")
    url = shutil.make_archive(tmp_path / "dumps", "zip", tmp_path / "all") + "!/one"

    answer = auditor.explain(url, slice="out[1, :32]")
    assert {(one["seq"], one["task"], one["access"], one["ordered"]) for one in answer["accesses"]} == {
        (0, top.id, "write", None),
        (0, flat.id, "read", True),
        (0, racer.id, "read", False),
        (1, late.id, "write", None),
    }
    assert [one["access"] for one in answer["accesses"]] == ["write", "read", "read", "write"]
    assert len(auditor.explain(url, slice="slot 0", seq=1)["accesses"]) == 1
    assert auditor.explain(url, slice="out", top=2)["truncated"]
    assert auditor.explain(url, slice="out[64:70]")["accesses"] == []
    assert auditor.explain(url, tasks=[0], seq=1)["waited_for_by"] == []
    assert f"unordered-with={top.id}" in cli("explain", url, "--slice", "out[0]").stdout


def test_a_graph():
    assert ids(auditor.explain(GRAPH, tasks=[10013])["waits_for"]) == [10010, 10011, 10012]
    assert list(map(ids, auditor.explain(GRAPH, tasks=[10012, 10014])["paths"])) == [[10012, 10013, 10014]]
    assert not auditor.explain(GRAPH, tasks=[10010, 10011])["ordered"]
    accesses = json.loads(cli("explain", GRAPH, "--slice", "119[0]", "--json").stdout)["accesses"]
    assert [(one["task"], one["access"]) for one in accesses] == [(10013, "write"), (10014, "read")]


def test_a_superkernel_without_its_sync():
    assert ids(auditor.explain(SUPERKERNEL, tasks=[0])["waited_for_by"]) == [2]
    assert list(map(ids, auditor.explain(SUPERKERNEL, tasks=[0, 2])["paths"])) == [[0, "barrier", 2]]
    assert not auditor.explain(SUPERKERNEL, tasks=[0, 1])["ordered"]


def test_a_superkernel_path_goes_through_a_set_and_its_wait(samples):
    [path] = auditor.explain(samples / "superkernel" / "05-redundant", tasks=[0, 2])["paths"]
    assert ids(path) == [0, "barrier", "set", "wait", 2]


def test_an_answer_from_a_damaged_dump_says_so(tmp_path):
    done = cli("explain", EXAMPLES / "killed_before_flush", "--task", 0)
    assert (done.exit_code, "INCOMPLETE: dyn_stitch_edges.csv is empty" in done.stdout) == (3, True)
    replace_in(copy_of("war_buffer", tmp_path), "dyn_topo.txt", "0,65536,", "0,x,")
    with pytest.raises(AuditorError, match=r"dyn_topo\.txt line"):
        auditor.explain(tmp_path, tasks=[0])


@pytest.mark.parametrize(
    ("where", "question", "complaint"),
    [
        ("war_buffer", {}, "give one of these"),
        ("war_buffer", {"tasks": [7]}, "has no task 7"),
        ("war_buffer", {"tasks": [0], "seq": 5}, "has no task 0 in sequence 5"),
        ("war_buffer", {"tasks": [0, 0]}, "two different"),
        ("war_buffer", {"slice": "q"}, "they touch buf, out, x"),
        ("war_buffer", {"slice": "out[1:2:3]"}, "is no slice"),
        ("war_buffer", {"slice": "out[4:2]"}, "is empty"),
        ("war_buffer", {"slice": "out[0,0,0]"}, "has 3 axes"),
        ("war_buffer", {"fingerprint": "xyz"}, "is no fingerprint"),
        ("war_buffer", {"fingerprint": "0000"}, "has no finding"),
        ("", {"tasks": [0]}, "traces; give one"),
        (SUPERKERNEL, {"slice": "x"}, "does not tell"),
    ],
)
def test_a_bad_question(where, question, complaint):
    with pytest.raises(AuditorError, match=complaint):
        auditor.explain(EXAMPLES / where, **question)


def test_a_borrowed_line_is_called_near(samples):
    heading = cli("check", samples / "graph" / "faulty" / "assemble-coverage").stdout.splitlines()[2]
    assert " near kernels/assemble_twice_local.py:14 [" in heading

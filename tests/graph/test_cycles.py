"""A cycle is looked for in every file, and is one cause however many show it."""

import pytest

import auditor
from auditor.kinds.graph.evidence import lineage
from tests.graph.builder import AFTER_COPIES, AFTER_DUPLICATION, BEFORE_DUPLICATION, Builder, rows

STEPS = [f"{side}_{number:03}_Pass{number}" for number in range(20, 52) for side in ("Before", "After")]


def with_cycle(graph, opcodes=("EXP", "ABS"), line=10, subgraphs=(0, 0, 0)):
    tensors = [graph.tensor() for _ in opcodes]
    for at, opcode in enumerate(opcodes):
        graph.op(opcode, [tensors[at - 1]], [tensors[at]], line=line + at, subgraph=subgraphs[at])
    return graph


def causes(source):
    return {
        (row["rule"], row["fingerprint"], (row["evidence"]["blame"] or {}).get("introduced_by"))
        for row in rows(auditor.check(source).violations)
    }


def test_a_cycle_that_later_passes_change_is_one_cause(tmp_path):
    Builder().write(tmp_path, *STEPS[:7])
    with_cycle(Builder()).write(tmp_path, *STEPS[7:20])
    with_cycle(Builder(first_magic=500), ("EXP", "COPY_IN", "ABS")).write(tmp_path, *STEPS[20:])
    [(rule, _, culprit)] = causes(tmp_path)
    assert (rule, culprit) == ("op-cycle", "Pass23")
    assert auditor.check(tmp_path).traces["verdict"].to_list().count("violations") == len(STEPS) - 7


def test_two_cycles_have_their_own_blame(tmp_path):
    graph = Builder()
    graph.write(tmp_path, STEPS[0])
    with_cycle(graph).write(tmp_path, *STEPS[1:5])
    with_cycle(graph, line=20).write(tmp_path, *STEPS[5:10])
    assert sorted(culprit for _, _, culprit in causes(tmp_path)) == ["Pass20", "Pass22"]


def test_a_subgraph_cycle_is_followed_when_other_ops_carry_its_edges(tmp_path):
    def partitioned(back):
        graph = Builder()
        graph.subgraphs, (a, b, c) = 2, (graph.tensor() for _ in range(3))
        graph.op("EXP", [graph.x], [a], subgraph=0)
        graph.op("SQRT", [a], [b], subgraph=1)
        graph.op("ABS", [b if back == "ABS" else graph.x], [c], subgraph=0)
        graph.op("NEG", [b if back == "NEG" else graph.x], subgraph=0)
        return graph

    partitioned(None).write(tmp_path, *STEPS[:3])
    partitioned("ABS").write(tmp_path, *STEPS[3:6])
    partitioned("NEG").write(tmp_path, *STEPS[6:10])
    [(rule, _, culprit)] = causes(tmp_path)
    assert (rule, culprit) == ("subgraph-cycle", "Pass21")


def test_the_fingerprint_does_not_depend_on_the_passes_that_were_dumped(tmp_path):
    with_cycle(Builder(first_magic=500), ("EXP", "VIEW", "ABS")).write(tmp_path / "all", BEFORE_DUPLICATION)
    for folder in ("all", "one"):
        with_cycle(Builder()).write(tmp_path / folder, AFTER_COPIES)
    assert {cause[1] for cause in causes(tmp_path / "all")} == {cause[1] for cause in causes(tmp_path / "one")}


def test_a_cycle_is_followed_from_one_strategy_to_the_next(tmp_path):
    main, last = (
        tmp_path / "computation_graph" / name for name in ("Strategy_00_PVC2_OOO", "Strategy_01_ExecuteGraph")
    )
    Builder().write(main, STEPS[0])
    with_cycle(Builder()).write(main, STEPS[1])
    with_cycle(Builder()).write(last, "Before_000_DynAttrToStatic", "After_000_DynAttrToStatic")
    assert [culprit for _, _, culprit in causes(tmp_path)] == ["Pass20"]


def test_finding_the_first_file_reads_few(tmp_path, monkeypatch):
    with_cycle(Builder()).write(tmp_path, *STEPS)
    read, reads = lineage.read_function, []
    monkeypatch.setattr(lineage, "read_function", lambda *arguments: reads.append(1) or read(*arguments))
    assert len({fingerprint for _, fingerprint, _ in causes(tmp_path)}) == 1
    assert len(reads) <= 7 * len(STEPS)


@pytest.mark.parametrize(
    ("name", "has_op", "verdict"),
    [
        ("TENSOR___entry___2", False, "clean"),
        ("TENSOR___entry___2", True, "violations"),
        ("TENSOR_kernel_2", False, "violations"),
    ],
)
def test_only_the_empty_entry_function_is_exempt(tmp_path, name, has_op, verdict):
    graph = Builder(name, bare=True)
    if has_op:
        graph.op("VEC_DUP", [])
    graph.write(tmp_path, AFTER_DUPLICATION)
    assert auditor.check(tmp_path).traces["verdict"].to_list() == [verdict]

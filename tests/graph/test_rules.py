import pytest

from auditor.kinds.graph.rules import RULES
from tests.graph.builder import (
    AFTER_COPIES,
    AFTER_DUPLICATION,
    AFTER_PARTITION,
    AT_START,
    BEFORE_DUPLICATION,
    DDR,
    SYMBOLIC,
    UB,
    Builder,
    attr,
)


@pytest.fixture
def graph():
    return Builder()


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_each_rule_is_documented(rule):
    assert rule.summary.endswith(".")
    assert all(f"**{part}:**" in rule.text for part in ("Proves", "Can miss", "Remedy"))


@pytest.mark.parametrize("step", [BEFORE_DUPLICATION, AFTER_DUPLICATION])
def test_all_four_cast_rules_run(step):
    graph = Builder(bare=True)
    assert [finding.rule for finding in graph.findings(step)] == ["no-incast", "no-outcast"]
    graph.incasts, graph.outcasts = [graph.tensor(symbol="a"), graph.tensor(symbol="b")], [graph.tensor(symbol="c")]
    found = [(finding.rule, finding.tensor) for finding in graph.findings(step)]
    assert found == [("incast-unused", "a"), ("incast-unused", "b"), ("outcast-unwritten", "c")]


@pytest.mark.parametrize(
    ("opcode", "readers", "keys", "fires"),
    [
        ("VIEW", ["EXP"], {}, False),
        ("VIEW", ["EXP"] * 5, {}, True),
        ("SLICE", ["EXP", "ASSEMBLE"], {}, True),
        ("VIEW", ["EXP", "VIEW", "SLICE"], {}, False),
        *(("VIEW", ["EXP", "ABS"], {"attr": attr([0, 0], memory=memory)}, False) for memory in (1, 6, 12)),
        ("VIEW", ["EXP", "ABS"], {"attr": attr([0, 0], memory=2)}, True),
        ("VIEW", ["EXP", "ABS"], {"attr": [1, 2, 0]}, True),
        ("GATHER_IN_L1", [], {}, False),
        ("GATHER_IN_L1", ["VIEW", "VIEW"], {}, True),
        ("EXP", ["EXP", "ABS"], {}, False),
    ],
)
def test_fan_out(graph, opcode, readers, keys, fires):
    op = graph.shared(opcode, readers, **keys)
    assert [finding.evidence.document()["op"] for finding in graph.findings(AFTER_DUPLICATION)] == [op] * fires
    assert graph.findings(BEFORE_DUPLICATION) == []


def test_an_op_that_reads_a_view_twice_is_one_consumer(graph):
    window = graph.tensor()
    graph.op("VIEW", [graph.x], [window])
    graph.op("MUL", [window, window])
    assert graph.findings(AFTER_DUPLICATION) == []


def test_only_the_gathers_among_a_gathers_readers_are_named(graph):
    op = graph.shared("GATHER_IN_L1", ["VIEW", "GATHER_IN_L1"])
    assert graph.witnesses(BEFORE_DUPLICATION, "gather-feeds-gather") == [[op, graph.ops[-1]["opmagic"]]]


def test_a_long_cycle_needs_no_recursion_and_gives_a_short_message(graph):
    tensors = [graph.tensor() for _ in range(3000)]
    ops = [graph.op("EXP", [tensors[index - 1]], [tensor]) for index, tensor in enumerate(tensors)]
    [finding] = graph.findings(AFTER_COPIES)
    assert finding.evidence.document()["path"] == [*ops, ops[0]]
    assert len(finding.message) < 400


@pytest.mark.parametrize(
    ("producers", "shape", "memory", "fires"),
    [
        (["VIEW"], (4, 4), DDR, True),
        (["SLICE"], (4, 4), DDR, True),
        (["VIEW"], (-1, 4), DDR, False),
        (["VIEW"], (4, 4), UB, False),
        (["VIEW"], (4, 4), None, False),
        (["VIEW", "VIEW"], (4, 4), DDR, False),
        (["EXP"], (4, 4), DDR, False),
    ],
)
@pytest.mark.parametrize("opcode", ["ASSEMBLE", "CONTRACT", "ASSEMBLE_SSA"])
def test_view_assemble_ddr(graph, opcode, producers, shape, memory, fires):
    source = graph.tensor(shape, memory=memory)
    for producer in producers:
        graph.op(producer, [graph.x], [source])
    op = graph.assemble(source, graph.tensor(), [0, 0], opcode=opcode)
    assert graph.witnesses(AFTER_COPIES, "view-assemble-ddr") == [[op]] * (fires and opcode != "ASSEMBLE_SSA")


@pytest.mark.parametrize(
    "bad",
    [
        None,
        [],
        "x",
        {},
        [0],
        [0, 2, 0],
        [0, 2, 0, 0, 0],
        [0, -1, 0, 0],
        [0, 2, 0, "0", 0, 0],
        [0, 2, 0, 0, 1, 7, 0],
        attr([0]),
    ],
)
def test_an_assemble_with_a_bad_attr_is_reported_and_its_destination_skipped(graph, bad):
    destination = graph.tensor()
    op = graph.op("ASSEMBLE", [graph.tensor()], [destination], attr=bad)
    graph.assemble(graph.tensor((2, 4), raw=graph.raw((4, 4))), destination, [0, 0])
    assert [(finding.rule, finding.tasks) for finding in graph.findings(AFTER_COPIES)] == [("assemble-no-attr", [op])]


@pytest.mark.parametrize(
    ("static", "dynamic", "fires"),
    [
        ([3, 0], [], False),
        ([0, 0], [], True),
        ([0, 0], [3, 0], False),
        ([3, 0], [-1, 0], True),
        ([0, 0], [SYMBOLIC, 0], False),
    ],
)
def test_shifts_use_the_effective_offset(graph, static, dynamic, fires):
    raw, destination = graph.raw((4, 4)), graph.tensor((8, 4))
    first = graph.assemble(graph.tensor((2, 4), raw=raw), destination, [1, 0])
    second = graph.assemble(graph.tensor((2, 4), [2, 0], raw), destination, static, dynamic)
    assert graph.witnesses(AFTER_COPIES, "assemble-shift") == [[first, second]] * fires


@pytest.mark.parametrize(
    ("source", "other", "destination", "fires"),
    [(UB, UB, UB, True), (None, 23, None, True), (UB, UB, DDR, False), (UB, DDR, UB, False)],
)
def test_one_tensor_placed_twice_is_a_shift_only_within_one_memory(graph, source, other, destination, fires):
    twice, whole = graph.tensor(memory=source), graph.tensor((12, 4), memory=destination)
    ops = [graph.assemble(twice, whole, [0, 0]), graph.assemble(twice, whole, [4, 0])]
    graph.assemble(graph.tensor(memory=other), whole, [8, 0])
    assert [finding.tasks for finding in graph.findings(AFTER_COPIES)] == [ops] * fires


@pytest.mark.parametrize(
    ("other", "fires"), [("VIEW", False), ("SLICE", False), ("RESHAPE", False), ("INDEX_OUTCAST", False), ("EXP", True)]
)
def test_some_other_producers_exempt_a_destination(graph, other, fires):
    destination = graph.tensor()
    op = graph.assemble(graph.tensor((2, 4), raw=graph.raw((4, 4))), destination, [0, 0])
    graph.op(other, [graph.x], [destination])
    assert graph.witnesses(AFTER_COPIES, "assemble-coverage") == [[op]] * fires


@pytest.mark.parametrize(
    ("whole", "windows", "flaw"),
    [
        ((4, 4), [([0, 0], (2, 4)), ([1, 0], (2, 4))], "overlaps"),  # the sizes add up
        ((4, 4), [([1, 0], (4, 4))], "sticks out"),
        ((4, 4), [([0], (16,))], "sticks out"),
        ((4, 4), [([0], (4, 4))], "sticks out"),
        ((4, 4), [([0, 0], (0, 4))], "hold 0 of its 16"),
        ((-1, 4), [([0, 0], (2, 4))], None),
        ((4, 4), [([0, 0], (-1, 4))], None),
        ((2**32, 2**32), [([0, 0], (2**31, 2**32)), ([2**31, 0], (2**31, 2**32))], None),
        ((2**33, 2**32), [([0, 0], (2**32, 2**32))], f"not [{2**32}:{2**33}, 0:{2**32}]"),  # both are 0 modulo 2**64
    ],
)
def test_coverage(graph, whole, windows, flaw):
    raw, destination = graph.raw(whole), graph.tensor()
    for offset, shape in windows:
        graph.assemble(graph.tensor(shape, offset, raw), destination, [0, 0])
    found = graph.findings(AFTER_COPIES, "assemble-coverage")
    assert [flaw in finding.message for finding in found] == ([True] if flaw else [])


@pytest.mark.parametrize(
    ("source", "placed", "fires"),
    [
        ({}, {}, True),
        ({"valid": [3, 9]}, {}, True),
        ({"valid": []}, {}, True),
        ({"valid": [2, 4]}, {}, False),
        ({"valid": [4, 0]}, {}, False),
        ({"valid": [SYMBOLIC, 4]}, {}, False),
        ({"shape": (-1, 4)}, {}, False),
        ({"shape": (16,)}, {}, False),
        ({}, {"dynamic": [SYMBOLIC, 0]}, False),
        ({}, {"dynamic": [-1, 0]}, False),
        ({}, {"op_attr": {"op_attr_atomic_add": True}}, False),
        ({}, {"op_attr": {"op_attr_atomic_add": False}}, True),
    ],
)
def test_destination_overlap(graph, source, placed, fires):
    destination = graph.tensor((8, 4))
    ops = [graph.assemble(graph.tensor(**source), destination, [0, 0], **placed)]
    ops.append(graph.assemble(graph.tensor(), destination, [2, 0]))
    assert graph.witnesses(AFTER_COPIES, "assemble-dest-overlap") == [ops] * fires


def test_a_read_of_what_nothing_produces(graph):
    op = graph.op("ADD", [graph.x, graph.tensor(symbol="t")])
    assert [(finding.rule, finding.tasks, finding.tensor) for finding in graph.findings(AT_START)] == [
        ("unproduced-read", [op], "t")
    ]


@pytest.mark.parametrize("is_destination", [True, False])
def test_a_view_that_only_names_a_destination_reads_nothing(graph, is_destination):
    window = graph.tensor()
    view = graph.op("VIEW", [graph.tensor()], [window])
    graph.op("ASSEMBLE_SSA", [graph.x, window] if is_destination else [window, graph.x])
    assert graph.witnesses(AT_START, "unproduced-read") == [[view]] * (not is_destination)


def partitioned(subgraphs, count, load="VIEW", store="ASSEMBLE"):
    graph = Builder()
    graph.subgraphs, loaded, result = count, graph.tensor(), graph.tensor()
    chain = (load, graph.x, loaded), ("EXP", loaded, result), (store, result, graph.out)
    for (opcode, source, target), subgraph in zip(chain, subgraphs, strict=True):
        graph.op(opcode, [source], [target], subgraph=subgraph)
    return [finding.rule for finding in graph.findings(AFTER_PARTITION)]


@pytest.mark.parametrize(("load", "store"), [("VIEW", "ASSEMBLE"), ("SLICE", "CONTRACT"), ("COPY_IN", "COPY_OUT")])
def test_loads_and_stores_stay_with_their_computation(load, store):
    assert partitioned([1, 1, 1], 2, load, store) == []
    assert partitioned([0, 1, 1], 2, load, store) == ["load-without-consumer"]
    assert partitioned([0, 0, 1], 2, load, store) == ["store-without-producer"]


def test_subgraph_ids_must_fill_their_range():
    assert partitioned([-1, 0, 0], 1) == partitioned([0, 0, 1], 1) == ["op-outside-subgraphs"]
    assert partitioned([2, 2, 2], 3) == partitioned([0, 0, 0], 2**62) == ["subgraph-empty"]


@pytest.mark.parametrize(
    ("step", "left"),
    [("After_019_GenerateMoveOp", ["DUPLICATE", "CONVERT"]), ("After_015_ProcessAtomic", ["REDUCE_ACC", "ATOMIC_RMW"])],
)
def test_each_pass_has_its_own_leftovers(graph, step, left):
    ops = {opcode: graph.op(opcode, [graph.x]) for opcode in ("DUPLICATE", "CONVERT", "REDUCE_ACC", "ATOMIC_RMW")}
    assert graph.witnesses(step, "leftover-op") == [[ops[opcode]] for opcode in left]

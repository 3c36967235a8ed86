"""Coverage, overlap and cycles against brute force."""

from collections import Counter
from itertools import pairwise, permutations, product

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.graph.builder import AFTER_COPIES, AFTER_PARTITION, Builder

# Stretching every axis changes no answer, and takes volumes and corners past 64 bits.
scales = st.sampled_from([1, 2**61])


def cells(offset, shape):
    return set(product(*(range(start, start + size) for start, size in zip(offset, shape, strict=True))))


def scaled(vector, scale):
    return [value * scale for value in vector]


def vectors(rank, low, high):
    return st.tuples(*[st.integers(low, high)] * rank)


@st.composite
def near_tilings(draw):
    """A shape cut into boxes, of which a few may then be slid within it, dropped, moved anywhere or repeated."""
    whole = draw(vectors(rank := draw(st.integers(1, 3)), 2, 5))
    boxes = [((0,) * rank, whole)]
    for _ in range(draw(st.integers(1, 8))):
        offset, shape = boxes.pop(draw(st.integers(0, len(boxes) - 1)))
        axis = draw(st.integers(0, rank - 1))
        cut = draw(st.sampled_from(range(1, shape[axis]) or [0]))
        boxes.append((offset, (*shape[:axis], cut, *shape[axis + 1 :])))
        rest = (*shape[:axis], shape[axis] - cut, *shape[axis + 1 :])
        boxes.append(((*offset[:axis], offset[axis] + cut, *offset[axis + 1 :]), rest))
    for edit in draw(st.lists(st.sampled_from(["slide", "drop", "move", "repeat"]), max_size=2)):
        index = draw(st.integers(0, len(boxes) - 1))
        if edit == "slide":  # keeps the sum of the volumes
            shape = boxes[index][1]
            boxes[index] = (
                tuple(draw(st.integers(0, end - size)) for end, size in zip(whole, shape, strict=True)),
                shape,
            )
        elif edit == "move":
            boxes[index] = draw(vectors(rank, -1, 2)), boxes[index][1]
        elif edit == "repeat":
            boxes.append(boxes[index])
        elif len(boxes) > 1:
            del boxes[index]
    return whole, boxes


@settings(max_examples=200)
@given(st.lists(near_tilings(), min_size=1, max_size=3), scales)
def test_coverage_agrees_with_counting_cells(tilings, scale):
    graph, expected, uncovered = Builder(), set(), {}
    destination = graph.tensor()
    for whole, boxes in tilings:
        raw = graph.raw(scaled(whole, scale))
        for offset, shape in boxes:
            graph.assemble(graph.tensor(scaled(shape, scale), scaled(offset, scale), raw), destination, [0, 0])
        counts = Counter(cell for box in set(boxes) for cell in cells(*box))
        everything = cells([0] * len(whole), whole)
        uncovered[raw] = everything - set(counts)
        spans = [span for box in boxes for span in zip(*box, whole, strict=True)]
        if counts != Counter(everything) or any(start < 0 or start + size > end for start, size, end in spans):
            expected.add(raw)
    found = [finding.evidence.document() for finding in graph.findings(AFTER_COPIES, "assemble-coverage")]
    assert sorted(evidence["rawtensor"] for evidence in found) == sorted(expected)
    for evidence in found:
        if evidence["hole"]:
            hole = cells(*([value // scale for value in evidence["hole"][key]] for key in ("offset", "shape")))
            assert hole and hole <= uncovered[evidence["rawtensor"]]


box_sets = st.integers(1, 3).flatmap(
    lambda rank: st.lists(st.tuples(vectors(rank, 0, 7), vectors(rank, 0, 3)), min_size=1, max_size=20)
)


@settings(max_examples=200)
@given(st.lists(box_sets, min_size=1, max_size=3), scales)
def test_overlap_agrees_with_all_pairs(sets, scale):
    graph, expected, written = Builder(), {}, {}
    for boxes in sets:
        destination, ops = graph.tensor([10] * len(boxes[0][0])), []
        for offset, shape in boxes:
            ops.append(graph.assemble(graph.tensor(scaled(shape, scale)), destination, scaled(offset, scale)))
            written[ops[-1]] = cells(offset, shape)
        if clashing := {one for one, other in permutations(ops, 2) if written[one] & written[other]}:
            expected[destination] = sorted(clashing)
    found = graph.findings(AFTER_COPIES, "assemble-dest-overlap")
    assert {finding.evidence.document()["tensor"]: finding.tasks for finding in found} == expected
    for finding in found:
        first, second, *_ = (box["op"] for box in finding.evidence.document()["boxes"])
        assert first != second and written[first] & written[second]


def components(edges):
    reach = set(edges)
    while more := {(a, d) for a, b in reach for c, d in edges if b == c} - reach:
        reach |= more
    return sorted({tuple(sorted(b for a, b in reach if a == node and (b, a) in reach)) for node, _ in reach} - {()})


operands = st.lists(st.integers(0, 11), max_size=2)
wirings = st.lists(st.tuples(operands, operands, st.integers(-1, 4)), max_size=12)


def wired(wiring, shuffler):
    graph = Builder(bare=True)
    graph.subgraphs, tensors = 5, [graph.tensor() for _ in range(12)]
    for inputs, outputs, subgraph in wiring:
        graph.op("ADD", [tensors[index] for index in inputs], [tensors[index] for index in outputs], subgraph)
    shuffler.shuffle(graph.ops)
    pairs = product(graph.ops, repeat=2)
    return graph, [(a, tensor, b) for a, b in pairs for tensor in set(a["ooperands"]) & set(b["ioperands"])]


@settings(max_examples=200)
@given(wirings, st.randoms())
def test_op_cycles_agree_with_the_transitive_closure(wiring, shuffler):
    graph, links = wired(wiring, shuffler)
    links = {(a["opmagic"], tensor, b["opmagic"]) for a, tensor, b in links}
    found = graph.findings(AFTER_COPIES, "op-cycle")
    assert sorted(tuple(finding.tasks) for finding in found) == components({(a, b) for a, _, b in links})
    for finding in found:
        path, tensors = finding.evidence.document()["path"], finding.evidence.document()["path_tensors"]
        assert path[0] == path[-1] == min(finding.tasks) == finding.evidence.document()["op"]
        assert set(zip(path[:-1], tensors, path[1:], strict=True)) <= links


@settings(max_examples=200)
@given(wirings, st.randoms())
def test_subgraph_cycles_agree_with_the_transitive_closure(wiring, shuffler):
    graph, links = wired(wiring, shuffler)
    produced = {(op["subgraphid"], tensor) for op in graph.ops for tensor in op["ooperands"]}
    crossings = {
        (a["opmagic"], tensor, b["opmagic"]): (a["subgraphid"], b["subgraphid"])
        for a, tensor, b in links
        if min(a["subgraphid"], b["subgraphid"]) >= 0 and (b["subgraphid"], tensor) not in produced
    }
    found = [finding.evidence.document() for finding in graph.findings(AFTER_PARTITION, "subgraph-cycle")]
    assert sorted(tuple(evidence["subgraphs"]) for evidence in found) == components(set(crossings.values()))
    for evidence in found:
        assert [crossings[tuple(edge)] for edge in evidence["edges"]] == list(pairwise(evidence["subgraph_path"]))
    graph.subgraphs = 0
    assert graph.findings(AFTER_COPIES, "subgraph-cycle") == []

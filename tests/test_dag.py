from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditor.algorithms.dag import SWEEP_WIDTH, Graph
from tests.runtime.oracle import descendants


@st.composite
def edge_lists(draw):
    size = draw(st.integers(1, 14))
    node = st.integers(0, size - 1)
    return size, draw(st.lists(st.tuples(node, node), max_size=2 * size))


def build(size, edges):
    sources, targets = np.array(edges, np.int64).reshape(-1, 2).T
    successors = {node: [] for node in range(size)}
    for source, target in edges:
        successors[source].append(target)
    return Graph(size, sources, targets), descendants(successors)


def assert_reachability(graph, reach):
    sources, targets = np.indices((graph.size, graph.size)).reshape(2, -1)
    expected = np.array([a == b or b in reach[a] for a, b in zip(sources.tolist(), targets.tolist(), strict=True)])
    assert (graph.reaches(sources, targets) == expected).all()
    assert (graph.are_ordered(sources, targets) == expected | graph.reaches(targets, sources)).all()

    some = np.arange(graph.size)[:SWEEP_WIDTH]
    bits = np.unpackbits(graph.unordered(some, np.arange(graph.size)), axis=1, bitorder="little")[:, : len(some)]
    matrix = expected.reshape(graph.size, -1)
    assert (bits == ~(matrix | matrix.T)[:, some]).all()


@given(edge_lists())
def test_reachability_is_that_of_a_search(routine_mode, case):
    assert_reachability(*build(*case))


def test_reachability_across_several_sweeps():
    size, random = SWEEP_WIDTH + 200, np.random.default_rng(1)
    starts = random.integers(0, size - 40, 2 * size)
    shuffle = random.permutation(size)
    edges = shuffle[np.stack([starts, starts + random.integers(1, 40, len(starts))], axis=1)]
    assert_reachability(*build(size, edges.tolist()))


@given(edge_lists())
def test_order_cycles_and_paths(routine_mode, case):
    size, edges = case
    graph, reach = build(size, edges)
    assert sorted(graph.order) == list(range(size))
    assert all(graph.position[a] < graph.position[b] or a in reach[b] for a, b in edges)
    components = {tuple(sorted(b for b in reach[a] if a in reach[b])) for a in range(size)} - {()}
    assert sorted(tuple(cycle) for cycle in graph.cycles()) == sorted(components)
    for target in range(size):
        path = graph.path(0, target)
        assert (path is not None) == (target in reach[0])
        if path:
            assert (path[0], path[-1]) == (0, target)
            assert set(pairwise(path)) <= set(edges)


def test_a_long_chain_needs_no_recursion():
    nodes = np.arange(200_000)
    graph = Graph(len(nodes), nodes[1:], nodes[:-1])
    assert (graph.order == nodes[::-1]).all()
    assert graph.reaches(nodes[[-1, 0]], nodes[[0, -1]]).tolist() == [True, False]


def test_an_edge_to_no_node_is_refused():
    with pytest.raises(IndexError):
        Graph(2, np.array([0]), np.array([2]))

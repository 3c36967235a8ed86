from itertools import combinations, product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from auditor.algorithms.geometry import WIDTHS, BoxIndex, Views, hulls, place, regions, shared_nibbles
from auditor.algorithms.geometry.unions import with_unions
from tests.runtime.oracle import nibbles


@st.composite
def view(draw):
    """(base, offset, shape, extent, width). A few boxes run past the end of an axis."""
    extent = draw(st.lists(st.integers(1, 5), min_size=1, max_size=3))
    offset = [draw(st.integers(0, size - 1)) for size in extent]
    slack = draw(st.sampled_from([0, 0, 0, 2]))
    shape = [draw(st.integers(1, size - start + slack)) for start, size in zip(offset, extent, strict=True)]
    return draw(st.sampled_from([0, 0, 3, 8, 20])), offset, shape, extent, draw(st.sampled_from([1, 2, 4]))


@st.composite
def box(draw, axes=3):
    low = [draw(st.integers(0, 1))] + [draw(st.integers(0, 6)) for _ in range(axes)]
    return [*low, low[0] + 1, *(start + draw(st.integers(1, 4)) for start in low[1:])]


def as_views(views):
    vectors = sorted({tuple(vector) for one in views for vector in one[1:4]})
    table = np.array([[*vector, 0, 0][:3] for vector in vectors])
    codes = np.array([[vectors.index(tuple(vector)) for vector in one[1:4]] for one in views])
    return Views(table, np.array([one[0] for one in views]), np.array([one[4] for one in views]), codes)


def points(corners):
    axes = len(corners) // 2
    return set(product(*map(range, corners[:axes], corners[axes:])))


def all_pairs(boxes, sources=None, limit=None, family=0, variant=0):
    count = len(boxes)
    tags = np.stack(np.broadcast_arrays(np.arange(count), family, variant), axis=1)
    sources = np.ones(count, bool) if sources is None else sources
    found = BoxIndex(boxes).pairs(
        sources, np.full(count, limit or count), tags, lambda _, rows: np.full((len(rows), 1), 255, np.uint8), 8
    )
    return list(zip(*(side.tolist() for side in found), strict=True))


@settings(max_examples=200)
@given(st.lists(view(), min_size=2, max_size=6))
def test_placed_boxes_meet_exactly_where_bytes_do(routine_mode, views):
    # One layout has one element size.
    widths = {(one[0], tuple(one[3])): one[4] for one in views}
    views = [(*one[:4], widths[one[0], tuple(one[3])]) for one in views]
    placed = place(as_views(views), np.zeros(len(views), np.int64))
    met = {
        tuple(sorted(placed.owner[list(pair)]))
        for pair in all_pairs(placed.boxes, family=placed.family, variant=placed.width)
    }
    touched = [nibbles(*one) for one in views]
    expected = {(a, b) for a, b in combinations(range(len(views)), 2) if touched[a] & touched[b]}
    assert {(a, b) for a, b in met if a != b} == expected
    spans = hulls(as_views(views), np.zeros(len(views), np.int64), np.arange(len(views)))
    assert {tuple(sorted(spans.owner[list(pair)])) for pair in all_pairs(spans.boxes)} >= expected


@given(view(), view(), st.integers(1, 31), st.integers(1, 31))
def test_shared_size_spans_all_possible_element_sizes(first, second, first_widths, second_widths):
    inside = all(start + size <= whole for one in (first, second) for start, size, whole in zip(*one[1:4], strict=True))
    views = as_views([(*first[:4], first_widths), (*second[:4], second_widths)])
    is_reshape = (first[0], np.prod(first[3]), first_widths) == (second[0], np.prod(second[3]), second_widths)
    sizes = [
        len(nibbles(*first[:4], a) & nibbles(*second[:4], b))
        for a, b in product(WIDTHS.tolist(), repeat=2)
        if a & first_widths and b & second_widths and (a == b or not is_reshape)
    ]
    least, most = (int(bound[0]) for bound in shared_nibbles(views.take(np.array([0])), views.take(np.array([1]))))
    assert (least > 0, most > 0) == (min(sizes) > 0, max(sizes) > 0)
    assert not inside or (least, most) == (min(sizes), max(sizes))


@given(st.lists(box(), max_size=40), st.lists(box(), min_size=1, max_size=5))
def test_holes_and_volumes_are_those_of_sets_of_points(routine_mode, covers, wanted):
    index = BoxIndex(np.array(covers, np.int64).reshape(-1, 8))
    covered = set().union(*map(points, covers))
    for own, hole, volume in zip(
        wanted, index.holes(np.array(wanted)), index.shared_volume(np.array(wanted)), strict=True
    ):
        assert bool(points(hole)) == bool(points(own) - covered)
        assert points(hole) <= points(own) - covered
        assert volume == sum(len(points(own) & points(cover)) for cover in covers)


@given(st.lists(st.tuples(box(axes=2), st.booleans()), min_size=1, max_size=80), st.integers(1, 80))
def test_each_target_gets_its_overlapping_sources_up_to_the_limit(routine_mode, marked, limit):
    boxes, sources = (np.array(column) for column in zip(*marked, strict=True))
    found, sets = all_pairs(boxes, sources, limit), [points(corners) for corners in boxes]
    assert len(set(found)) == len(found)
    for target, own in enumerate(sets):
        expected = {source for source in np.flatnonzero(sources) if source != target and sets[source] & own}
        partners = {source for source, other in found if other == target}
        assert partners <= expected
        assert len(partners) == min(limit, len(expected))


def test_a_box_cut_by_very_many_others_outgrows_the_first_stack():
    steps = np.arange(1, 3000)
    covers = np.stack([0 * steps, steps, 0 * steps + 1, 0 * steps + 1, steps + 1, 0 * steps + 2], axis=1)
    (hole,) = BoxIndex(covers).holes(np.array([[0, 1, 0, 1, 3000, 2]]))
    assert (hole[2], hole[5]) == (0, 1)


def test_regions_join_ranges_that_overlap_through_others():
    low, high = np.array([[0, 10, 2, 20, 0, 0, 1 << 63], [15, 20, 3, 30, 99, 15, (1 << 63) + 1]], np.uint64)
    assert regions(np.array([0, 0, 0, 0, 1, 0, 0]), low, high).tolist() == [0, 0, 0, 1, 3, 0, 2]


@given(st.lists(box(), min_size=1, max_size=30), st.integers(1, 6))
def test_unions_cover_just_what_their_parts_do(boxes, rows):
    group, _, left, start, _, bottom, right, stop = boxes[0]
    stacked = [
        [group, bottom + row, left, start + row % 2, group + 1, bottom + row + 1, right, stop + 1]
        for row in range(rows)
    ]
    joined = with_unions(np.array(boxes + stacked)).tolist()
    assert set().union(*map(points, joined)) == set().union(*map(points, boxes + stacked))


def test_a_column_across_many_rows_takes_few_cuts_of_their_unions():
    rows = np.array([[0, row, 0, row, 1, row + 1, 8, 5000] for row in range(1000)])
    columns = np.array([[0, 3, 2, time, 1, 990, 3, time + 1] for time in (989, 988)])
    assert BoxIndex(rows).holes(columns, 40)[:, -1].tolist() == [-1, -1]
    covered, early = BoxIndex(with_unions(rows), is_sorted=True).holes(columns, 40).tolist()
    assert (any(covered), early[1], early[5]) == (False, 989, 990)

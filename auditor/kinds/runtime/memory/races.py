"""The search for unordered tasks that touch a common byte, which several rules share."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import msgspec
import numpy as np
import polars as pl

from auditor.algorithms.arrays import Bools, Ints, changes, marks
from auditor.algorithms.columns import Columns, objects
from auditor.algorithms.dag import SWEEP_WIDTH, Graph
from auditor.algorithms.geometry import BoxIndex, Placement, Views, hulls, place, shared_nibbles
from auditor.algorithms.groups import grouped
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.sharing import with_shared_memory
from auditor.kinds.runtime.memory.tiles import in_orderly_tiles
from auditor.kinds.runtime.memory.touches import (
    in_live_regions,
    live_operands,
    real_operands,
    with_sizes,
    with_tasks,
)
from auditor.kinds.runtime.memory.uses import DOUBTS, Use, is_anchored
from auditor.kinds.runtime.model.batch import Batch, per_batch
from auditor.kinds.runtime.model.dump import Dump

# Pairs are never all listed: n unordered writers give about this many times n, not n squared.
PARTNERS_PER_ACCESS = 16

_WIDTH_DOUBT = "whether they meet depends on an element size that the dump leaves open"
_NO_ROWS = np.empty(0, np.int64)
_NO_PAIRS = Columns({"a": _NO_ROWS, "b": _NO_ROWS, "doubt": objects([])}).with_columns(is_certain=False, is_owed=False)

Pairs = tuple[Ints, Ints]


class Races(msgspec.Struct, frozen=True):
    """`pairs` has rows `a` and `b` of `operands`, the earlier task first. Each `is_certain` or has a `doubt`.

    One that `is_owed` is certain only in that the stitcher had to order it.
    """

    operands: Operands
    pairs: Columns


class Order(msgspec.Struct, frozen=True):
    """Nodes with one leader are never unordered."""

    graph: Graph
    leaders: Ints

    def unordered(
        self, nodes: Ints, placed: Placement, sources: Bools, targets: Bools, limit: int, *tags: Ints
    ) -> Pairs:
        """Overlapping pairs of a source and a target, at most `limit` for each box of a target.

        `tags` are a further family and variant of each operand, as in `BoxIndex.pairs`.
        """
        if not (len(placed.owner) and sources.any() and targets.any()):
            return _NO_ROWS, _NO_ROWS
        node = nodes[placed.owner]
        found = BoxIndex(placed.boxes, is_sorted=True).pairs(
            sources[placed.owner],
            limit * targets[placed.owner],
            np.stack([self.leaders[node], placed.family, placed.width, *(tag[placed.owner] for tag in tags)], axis=1),
            lambda some, others: self.graph.unordered(node[some], node[others]),
            SWEEP_WIDTH,
        )
        return placed.owner[found[0]], placed.owner[found[1]]


@per_batch
def races_within_sequences(batch: Batch) -> Races:
    is_sharing = any(dump.shared for dump in batch.dumps)
    operands = in_live_regions(with_shared_memory(batch, real_operands(batch))) if is_sharing else live_operands(batch)
    return find_races(operands, batch.graph, batch.leaders, batch.dumps, partial(with_tasks, batch))


def find_races(
    operands: Operands,
    graph: Graph,
    leaders: Ints,
    dumps: Sequence[Dump],
    detail: Callable[[Operands], Operands],
    partners: int = PARTNERS_PER_ACCESS,
) -> Races:
    """Operands have a `region`, and a `node` of the graph. `detail` brings some to the state of `with_tasks`."""
    order = Order(graph, leaders)
    operands = _suspects(operands, order)
    if not len(operands):
        return Races(operands, _NO_PAIRS)
    operands = with_sizes(detail(operands), dumps)
    first, second = (np.concatenate(side) for side in zip(*_overlaps(operands, order, partners), strict=True))
    pairs = np.sort(np.minimum(first, second) * len(operands) + np.maximum(first, second))
    a, b = np.divmod(pairs[changes(pairs)], len(operands))

    base, end, is_argument = operands["base"], operands["end"], operands["is_argument"]
    is_guess = ((end[a] <= base[b]) | (end[b] <= base[a])) & (is_argument[a] | is_argument[b])
    # The simulator's workspace can be too small, and run over its copies of the arguments. A device's cannot.
    is_guess |= (base[a] != base[b]) & (is_argument[a] != is_argument[b])
    is_judged = ~is_guess & (operands["use"][a] != Use.UNREADABLE)
    a, b = a[is_judged], b[is_judged]
    return Races(operands, _judged(operands, order, a, b))


def _suspects(operands: Operands, order: Order) -> Operands:
    """The operands that may race. Comparing layouts by address is costly, so here their hulls stand in."""
    is_mixed = operands.has_other_layouts()
    is_suspect = operands.sharing("region", is_mixed & (operands["use"] == Use.PACKED))
    for is_searched, placement in ((~in_orderly_tiles(operands, order.graph), _by_layout), (is_mixed, _by_hull)):
        if is_searched.any():
            some = operands.where(is_searched)
            writes, search = some["write"], partial(order.unordered, some["node"], placement(some), limit=1)
            is_met = marks(len(some), search(writes, np.ones_like(writes))[1])
            is_suspect[is_searched] |= is_met | marks(len(some), search(is_met & ~writes, writes)[1])
    return operands.where(with_whole_conversions(operands, is_suspect))


def _by_layout(operands: Operands) -> Placement:
    return place(operands.views, operands["layout"])


def _by_hull(operands: Operands) -> Placement:
    return hulls(operands.views, operands["region"], operands["layout"])


def with_whole_conversions(operands: Operands, is_chosen: Bools) -> Bools:
    """A layout conversion is judged by all of its tiles."""
    if not is_chosen.any():
        return is_chosen
    conversions = grouped(operands["group"])
    return is_chosen | (operands["group"] >= 0) & conversions.having(is_chosen)[conversions.number]


def _overlaps(operands: Operands, order: Order, partners: int) -> Iterator[Pairs]:
    """Each class is searched by itself, so that exempt or doubtful partners never crowd out a certain one."""
    writes, is_atomic = operands.rows.arrays("write", "is_atomic")
    use, group, region, row = operands["use"], operands["group"], operands["region"], np.arange(len(operands))

    def search(placed: Placement, left: Bools, right: Bools, *tags: Ints) -> Iterator[Pairs]:
        for sources, targets in ((left & writes & ~is_atomic, right), (left & is_atomic, right & ~is_atomic)):
            yield order.unordered(operands["node"], placed, sources, targets, partners, *tags)

    is_exact, is_packed, everyone = use == Use.PLAIN, use == Use.PACKED, np.ones_like(writes)
    placed = place(operands.views, region)
    # Tiles of one conversion race only if they have one place, as two statements then store there.
    yield from search(placed, ~is_exact, everyone, group, operands["tile"])
    yield from search(placed, is_exact, ~is_exact)
    yield from search(placed, is_packed, is_packed)
    if (has_anchor := is_anchored(use)).any():
        placed = place(_certain_parts(operands), region)
        has_anchor &= (group < 0) | marks(len(group), grouped(group).firsts)
    yield from search(placed, is_exact | has_anchor, is_exact | has_anchor)
    if is_packed.any():  # against any other layout, a packed copy may touch all of its buffer
        placed = place(operands.filling_buffers(is_packed).views, region)
        layout = operands.rows.groups("base", "extent").number
        yield from search(placed, is_packed, everyone, layout, row)
        yield from search(placed, ~is_packed, is_packed, layout, row)


def _certain_parts(operands: Operands) -> Views:
    return operands.views.first_elements(is_anchored(operands["use"]))


def _judged(operands: Operands, order: Order, a: Ints, b: Ints) -> Columns:
    use, views = operands["use"], _certain_parts(operands)
    is_one_layout = (views.base[a] == views.base[b]) & (operands["extent"][a] == operands["extent"][b])
    vaguer = np.maximum(use[a], use[b])
    is_certain = (vaguer <= Use.CONVERSION) | ((use[a] == Use.PACKED) & (use[b] == Use.PACKED) & is_one_layout)

    is_open = np.bitwise_count(views.widths) > 1
    unsure = np.flatnonzero(is_certain & (is_anchored(vaguer) | (is_open[a] | is_open[b]) & ~is_one_layout))
    for start in range(0, len(unsure), 20_000):  # each pair is placed once for each pair of sizes
        some = unsure[start : start + 20_000]
        is_certain[some] = shared_nibbles(views.take(a[some]), views.take(b[some]))[0] > 0
    tiles = np.flatnonzero(is_certain & (vaguer == Use.CONVERSION))
    if len(tiles):
        is_certain[tiles] = _are_all_tiles_unordered(operands, order, a[tiles], b[tiles])
    doubts = objects([DOUBTS.get(one, _WIDTH_DOUBT) for one in Use] + [None])
    pairs = Columns({"a": a, "b": b, "is_certain": is_certain, "doubt": doubts[np.where(is_certain, len(Use), vaguer)]})
    return pairs.with_columns(is_owed=False)


def _are_all_tiles_unordered(operands: Operands, order: Order, a: Ints, b: Ints) -> Bools:
    """Any tile of a conversion may be the one that writes its first element."""
    group = np.where(operands["group"] >= 0, operands["group"], -1 - np.arange(len(operands)))
    members = pl.DataFrame({"group": group, "node": operands["node"]})
    sides = pl.DataFrame({"a": group[a], "b": group[b]})
    pairs = sides.unique().join(members, left_on="a", right_on="group").join(members, left_on="b", right_on="group")
    one, other = pairs["node"].to_numpy(), pairs["node_right"].to_numpy()
    is_ordered = order.graph.are_ordered(one, other)
    ordered = pairs.filter(is_ordered | (order.leaders[one] == order.leaders[other])).select("a", "b", ordered=True)
    return (
        sides.join(ordered.unique(), on=("a", "b"), how="left", maintain_order="left")["ordered"].is_null().to_numpy()
    )

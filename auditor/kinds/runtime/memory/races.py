"""The search for unordered tasks that touch a common byte, which several rules share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Bools, Ints, marks
from auditor.algorithms.dag import SWEEP_WIDTH, Graph
from auditor.algorithms.geometry import BoxIndex, Placement, hulls, place, shared_nibbles
from auditor.kinds.runtime.formats.program import Use
from auditor.kinds.runtime.memory.operands import Operands, live_operands, with_tasks, with_uses
from auditor.kinds.runtime.model.batch import Batch, per_batch
from auditor.kinds.runtime.model.dump import Dump, Gaps

# Pairs are never all listed: n unordered writers give about this many times n, not n squared.
PARTNERS_PER_ACCESS = 16

DOUBTS = {
    "indexed": "a gather or scatter touches only the rows that its indices select, and the dump has no indices",
    "width": "whether they meet depends on an element size that the dump leaves open",
    "wrap": "a wrap member also lists its partners' operands, and only program.json tells which it touches",
}


@dataclass(frozen=True)
class Races:
    """`pairs` has rows `a` and `b` of `operands`, with `a` of the earlier task, and a key of `DOUBTS` or null."""

    operands: Operands
    pairs: pl.DataFrame
    gaps: Gaps


@per_batch
def races_within_sequences(batch: Batch) -> Races:
    return find_races(live_operands(batch), batch.graph, batch.leaders, batch.dumps, partial(with_tasks, batch))


def find_races(
    operands: Operands, graph: Graph, leaders: Ints, dumps: Sequence[Dump], detail: Callable[[Operands], Operands]
) -> Races:
    """Operands have a `region`, and a `node` of the graph. `detail` brings some to the state of `with_tasks`.

    Nodes with one leader are never a pair. The first searches take every row at face value, and only where they
    find something is the program opened.
    """
    search = partial(_search, graph, leaders)
    suspects = _suspects(operands, leaders, search)
    writes, racing = suspects.rows["write"].to_numpy(), np.empty(0, np.int64)
    if len(suspects):
        racing = search(suspects, place(suspects.views, suspects["region"]), writes, np.ones_like(writes), 1)[1]
    if not len(racing):
        return Races(suspects, pl.DataFrame(schema={"a": pl.Int64, "b": pl.Int64, "doubt": pl.String}), [])
    operands, gaps = with_uses(detail(suspects.where(suspects.sharing("region", marks(len(suspects), racing)))), dumps)

    writes, use = operands.rows["write"].to_numpy(), operands["use"]
    atomic, indexed = use == Use.ATOMIC, use == Use.INDEXED
    plain = ~atomic & ~indexed
    # Each class is searched by itself, so that exempt or doubtful partners never crowd out a certain one.
    classes = (
        (plain & writes, ~indexed),
        (atomic, plain),
        (indexed & writes, np.ones_like(writes)),
        (~indexed & writes, indexed),
    )
    placed = place(operands.views, operands["region"])
    found = [search(operands, placed, sources, targets, PARTNERS_PER_ACCESS) for sources, targets in classes]
    first, second = (np.concatenate(side) for side in zip(*found, strict=True))
    pairs = pl.DataFrame({"a": np.minimum(first, second), "b": np.maximum(first, second)}).unique().sort("a", "b")
    a, b = pairs["a"].to_numpy(), pairs["b"].to_numpy()
    doubt = (
        pl.when(pl.Series(indexed[a] | indexed[b])).then(pl.lit("indexed"))
        .when(pl.Series(_depends_on_width(operands, a, b))).then(pl.lit("width"))
        .when(pl.Series(_may_be_partners_operand(operands, leaders, a, b))).then(pl.lit("wrap"))
    )  # fmt: skip
    return Races(operands, pairs.with_columns(doubt=doubt), gaps)


def _suspects(operands: Operands, leaders: Ints, search: Callable[..., tuple[Ints, Ints]]) -> Operands:
    """The operands that may race. Comparing layouts by address is costly, so here their hulls stand in."""
    writes, mixed = operands.rows["write"].to_numpy(), np.flatnonzero(operands.has_other_layouts())
    spans = hulls(operands.views.take(mixed), operands["region"][mixed], operands["layout"][mixed])
    is_suspect = np.zeros_like(writes)
    for placed in (operands.by_layout, replace(spans, owner=mixed[spans.owner])):
        is_met = marks(len(writes), search(operands, placed, writes, np.ones_like(writes), 1)[1])
        is_suspect |= is_met | marks(len(writes), search(operands, placed, is_met & ~writes, writes, 1)[1])
    # Which member of a wrap touches a box is judged from all that list it.
    leader = leaders[operands["node"]]
    return operands.where(marks(len(leaders), leader[is_suspect])[leader] & operands.sharing("region", is_suspect))


def _search(
    graph: Graph, leaders: Ints, operands: Operands, placed: Placement, sources: Bools, targets: Bools, limit: int
) -> tuple[Ints, Ints]:
    """Unordered, overlapping pairs of a source and a target, at most `limit` for each box of a target."""
    if not (len(placed.owner) and sources.any() and targets.any()):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    node = operands["node"][placed.owner]
    tags = np.stack([leaders[node], placed.family, placed.width], axis=1)
    found = BoxIndex(placed.boxes, is_sorted=True).pairs(
        sources[placed.owner],
        limit * targets[placed.owner],
        tags,
        lambda some, others: graph.unordered(node[some], node[others]),
        SWEEP_WIDTH,
    )
    return placed.owner[found[0]], placed.owner[found[1]]


def _depends_on_width(operands: Operands, a: Ints, b: Ints) -> Bools:
    views, result = operands.views, np.zeros(len(a), np.bool_)
    is_open = np.bitwise_count(views.widths) > 1
    differs = (views.base[a] != views.base[b]) | (operands["extent"][a] != operands["extent"][b])
    unsure = np.flatnonzero((is_open[a] | is_open[b]) & differs)
    for start in range(0, len(unsure), 20_000):  # each pair is placed once for each pair of sizes
        some = unsure[start : start + 20_000]
        result[some] = shared_nibbles(views.take(a[some]), views.take(b[some]))[0] == 0
    return result


def _may_be_partners_operand(operands: Operands, leaders: Ints, a: Ints, b: Ints) -> Bools:
    """With no program, a box that several members list is raced for certain only if it is for each of them."""
    is_listed = (pl.col("use") == int(Use.UNKNOWN)) & (pl.col("wrap") >= 0)
    if not operands.rows.select(is_listed.any()).item():
        return np.zeros(len(a), np.bool_)
    leader = pl.when(is_listed).then(pl.Series(leaders[operands["node"]])).otherwise(pl.col("node"))
    box = leader, "write", "base", "offset", "shape", "extent"
    listings = operands.rows.with_row_index().select(
        "node", box=pl.first("index").over(box), listers=pl.col("node").n_unique().over(box)
    )
    pairs = listings[a].hstack(listings[b].select(pl.all().name.suffix("_b")))
    raced = (
        pl.struct("node", "node_b")
        .n_unique()
        .over(pl.min_horizontal("box", "box_b"), pl.max_horizontal("box", "box_b"))
    )
    return pairs.select(raced < pl.col("listers") * pl.col("listers_b")).to_series().to_numpy()

"""From boxes in row-major buffers to boxes that overlap exactly where their bytes do.

Sizes and addresses inside this module count nibbles, since an element can be half a byte.
"""

from dataclasses import dataclass, fields, replace

import numpy as np
import polars as pl

from auditor import limits
from auditor.arrays import Bools, Ints, changes, marks, unroll
from auditor.geometry import kernels
from auditor.geometry.boxes import Boxes, BoxIndex, spatial_order

WIDTHS = np.array([1, 2, 4, 8, 16])
_NO_PITCH = 1 << 61


@dataclass(frozen=True)
class Views:
    """Boxes of `shape` elements at `offset`, in buffers of `extent` elements at the byte address `base`.

    Those three are rows of `table`, in which a vector of lower rank is filled up with zeros. `widths` is
    the sum of the element sizes, out of `WIDTHS`, that the buffer might have.
    """

    table: Ints
    base: Ints
    widths: Ints
    offset: Ints
    shape: Ints
    extent: Ints

    def take(self, rows: Ints) -> "Views":
        return Views(self.table, *(getattr(self, field.name)[rows] for field in fields(self)[1:]))

    def sizes(self, vectors: Ints) -> Ints:
        return np.maximum(self.table.take(vectors, axis=0), 1)


@dataclass(frozen=True)
class Placement:
    """Boxes in a space that is common to a region, each with the view that owns it, in spatial order.

    A view whose element size is open is placed once per size: `width` tells those variants apart.
    Views of one `family` are reshapes of one another, so they have the same size, whichever it is.
    """

    boxes: Boxes
    owner: Ints
    family: Ints
    width: Ints

    def take(self, rows: Ints) -> "Placement":
        return Placement(*(getattr(self, field.name).take(rows, axis=0) for field in fields(self)))


def regions(space: pl.Series, start: pl.Series, end: pl.Series) -> Ints:
    """Number the ranges from 0 so that ranges of a space that overlap, even through others, share a number."""
    ranges = pl.DataFrame({"space": space, "start": start, "end": end})
    reach = pl.col("end").cum_max().shift().over("space")
    is_first = (pl.col("start") >= reach).fill_null(True)
    distinct = ranges.unique().sort(ranges.columns).with_columns(region=is_first.cum_sum().cast(pl.Int64) - 1)
    return ranges.join(distinct, on=ranges.columns, how="left", maintain_order="left")["region"].to_numpy(writable=True)


def place(views: Views, region: Ints) -> Placement:
    """Where a region has one layout its own axes serve, whatever the element size. Others go by address."""
    count = region.max(initial=0) + 1
    model = np.zeros(count, np.int64)
    model[region] = np.arange(len(region))
    model = model[region]
    axes = 1 + max(views.table.shape[1], 2)
    table = np.pad(views.table, ((0, 0), (0, axes - 1 - views.table.shape[1])))
    boxes = np.empty((len(region), 2 * axes), np.int64)
    is_odd = (views.base != views.base[model]) | (views.extent != views.extent[model])
    kernels.lay_out(table, views.offset, views.shape, views.extent, region, boxes, is_odd, steps=boxes.size)
    mixed = np.flatnonzero(marks(count, region[is_odd])[region])

    owner, zeros = np.arange(len(region)), np.zeros(len(region), np.int64)
    placed = Placement(boxes, owner, zeros, zeros.copy())
    if len(mixed):
        flat = _place_by_address(views.take(mixed), region[mixed])
        wide = np.tile(np.repeat([0, 1], axes), (len(flat.owner), 1))
        wide[:, :3], wide[:, axes : axes + 3] = flat.boxes[:, :3], flat.boxes[:, 3:]
        placed = _replace_rows(placed, mixed, replace(flat, boxes=wide, owner=mixed[flat.owner]))
    return placed.take(spatial_order(placed.boxes))


def _replace_rows(placed: Placement, rows: Ints, new: Placement) -> Placement:
    """There are at least as many new rows. Mostly there are no more, and then nothing is copied."""
    columns = []
    for field in fields(placed):
        old, values = getattr(placed, field.name), getattr(new, field.name)
        old[rows] = values[: len(rows)]
        columns.append(np.concatenate([old, values[len(rows) :]]) if len(values) > len(rows) else old)
    return Placement(*columns)


def shared_nibbles(first: Views, second: Views) -> tuple[Ints, Ints]:
    """The least and the most that each view shares with the one beside it, over their possible sizes.

    Both sets must have the same `table`.
    """
    pair, left, right = np.nonzero(_fits(first)[:, :, None] & _fits(second)[:, None, :])
    is_family = (first.base == second.base) & (_elements(first) == _elements(second))
    is_family &= first.widths == second.widths
    possible = (left == right) | ~is_family[pair]
    pair, left, right = pair[possible], left[possible], right[possible]

    sides = replace(first.take(pair), widths=WIDTHS[left]), replace(second.take(pair), widths=WIDTHS[right])
    columns = (np.concatenate([getattr(side, field.name) for side in sides]) for field in fields(Views)[1:])
    both = Views(first.table, *columns)
    placed = _place_by_address(both, np.tile(np.arange(len(pair)), 2))
    is_first = placed.owner < len(pair)
    shared = np.zeros(len(pair), np.int64)
    volumes = BoxIndex(placed.boxes[~is_first]).shared_volume(placed.boxes[is_first])
    np.add.at(shared, placed.owner[is_first], volumes)
    starts = np.flatnonzero(changes(pair))
    return np.minimum.reduceat(shared, starts), np.maximum.reduceat(shared, starts)


def _elements(views: Views) -> Ints:
    return views.sizes(views.extent).prod(axis=1)


def _fits(views: Views) -> Bools:
    return (views.widths[:, None] & WIDTHS) != 0


def _place_by_address(views: Views, region: Ints) -> Placement:
    """Fold each region's addresses into rows of one pitch, so that most strided views stay one rectangle."""
    layouts = pl.DataFrame({"base": views.base, "size": _elements(views), "widths": views.widths})
    family = layouts.with_row_index().select(pl.first("index").over(layouts.columns)).to_series().to_numpy()
    owner, choice = np.nonzero(_fits(views))
    views, region, width = views.take(owner), region[owner], WIDTHS[choice]

    offset, shape, extent = views.table.take(views.offset, axis=0), views.sizes(views.shape), views.sizes(views.extent)
    start, length, counts, strides = _runs(offset, shape, extent, width)
    origin = np.full(region.max(initial=0) + 1, np.iinfo(np.int64).max)
    np.minimum.at(origin, region, views.base)
    start += 2 * (views.base - origin[region])
    pitch = _pitches(region, counts, strides)[region]
    on_pitch = (strides == pitch[:, None]) & (counts > 1) & (offset + shape <= extent).all(axis=1, keepdims=True)
    height = np.where(on_pitch, counts, 1).prod(axis=1)
    counts[on_pitch] = 1

    runs = counts.prod(axis=1)
    limits.BYTE_RUNS.check(int(runs.sum(dtype=np.float64)))
    view, index = unroll(runs)
    start = start[view]
    for axis in np.flatnonzero((counts > 1).any(axis=0)):
        index, step = np.divmod(index, counts[view, axis])
        start += step * strides[view, axis]
    run, corners = _fold(start, length[view], height[view], pitch[view])
    view = view[run]
    group = region[view]
    boxes = np.stack([group, corners[0], corners[1], group + 1, corners[2], corners[3]], axis=1)
    return Placement(boxes, owner[view], family[owner[view]], width[view])


def _runs(offset: Ints, shape: Ints, extent: Ints, width: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """Each view as unbroken runs: where the first starts, their length, and counts and strides per axis."""
    counts, strides = shape.copy(), np.empty_like(shape)
    stride, length = width.copy(), width.copy()
    for axis in reversed(range(counts.shape[1])):
        strides[:, axis] = stride
        is_unbroken = length == stride
        length[is_unbroken] *= counts[is_unbroken, axis]
        counts[is_unbroken, axis] = 1
        stride = stride * extent[:, axis]
    return (offset * strides).sum(axis=1), length, counts, strides


def _pitches(region: Ints, counts: Ints, strides: Ints) -> Ints:
    """For each region, the stride along which most runs repeat."""
    view, axis = np.nonzero(counts > 1)
    repeats = pl.DataFrame({"region": region[view], "stride": strides[view, axis], "count": counts[view, axis]})
    best = repeats.group_by("region", "stride").sum().sort("count", "stride").unique("region", keep="last")
    pitches = np.full(region.max(initial=0) + 1, _NO_PITCH)
    pitches[best["region"].to_numpy()] = best["stride"].to_numpy()
    return pitches


def _fold(start: Ints, length: Ints, height: Ints, pitch: Ints) -> tuple[Ints, Ints]:
    """Cut runs, each repeated `height` times at `pitch`, into a head, whole rows and a tail.

    Returns the run of each rectangle, and rows of their tops, lefts, bottoms and rights.
    """
    top, left = np.divmod(start, pitch)
    last, right = np.divmod(start + length, pitch)
    head = np.stack([top, left, top + height, np.minimum(left + length, pitch)])
    body = np.flatnonzero(last > top + 1)
    tail = np.flatnonzero((last > top) & (right > 0))
    rectangles = [
        head,
        np.stack([top[body] + 1, np.zeros_like(body), last[body], pitch[body]]),
        np.stack([last[tail], np.zeros_like(tail), last[tail] + height[tail], right[tail]]),
    ]
    return np.concatenate([np.arange(len(start)), body, tail]), np.concatenate(rectangles, axis=1)

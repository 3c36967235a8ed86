"""From boxes in row-major buffers to boxes that overlap exactly where their bytes do.

Sizes and addresses inside this module count nibbles, since an element can be half a byte.
"""

import msgspec
import numpy as np
from msgspec.structs import astuple, replace
from numpy.typing import NDArray

from auditor import limits
from auditor.algorithms.arrays import Bools, Ints, changes, marks
from auditor.algorithms.geometry import address_routines
from auditor.algorithms.geometry.boxes import Boxes, BoxIndex, spatial_order
from auditor.algorithms.groups import grouped

Addresses = NDArray[np.uint64]

WIDTHS = np.array([1, 2, 4, 8, 16])
_PER_VIEW = ("base", "widths", "vectors")
_STEPS_PER_RANGE = 20
_NO_PITCH = 1 << 61


class Views(msgspec.Struct, frozen=True):
    """Boxes in buffers at the byte address `base`.

    A view's row of `vectors` names three rows of `table`: the box's offset, its shape, and the buffer's
    extent, in elements and filled up with zeros to one rank. `widths` is the sum of the element sizes, out
    of `WIDTHS`, that the buffer might have.
    """

    table: Ints
    base: Ints
    widths: Ints
    vectors: Ints

    def take(self, rows: Ints) -> "Views":
        return Views(self.table, self.base[rows], self.widths[rows], self.vectors.take(rows, axis=0))

    def first_elements(self, is_chosen: Bools) -> "Views":
        """With the chosen boxes cut down to their first element. A shape of zeros counts as one of ones."""
        vectors = self.vectors.copy()
        vectors[is_chosen, 1] = len(self.table)
        return replace(self, table=np.pad(self.table, ((0, 1), (0, 0))), vectors=vectors)

    def reach(self) -> tuple[Addresses, Addresses]:
        """The range of byte addresses that each view can touch, whatever its element size."""
        boxes, group = np.empty((len(self.base), 4), np.int64), np.zeros(len(self.base), np.int64)
        address_routines.span(self.table, self.vectors, group, self.widths, group, boxes, steps=self.vectors.size)
        base, steps = self.base.view(np.uint64), np.stack([boxes[:, 1], boxes[:, 3] + 1]) >> 1
        first, last = np.where(np.maximum(-steps, 0).view(np.uint64) > base, 0, base + steps.view(np.uint64))
        return first, last

    def families(self) -> Ints:
        """A number that is the same for reshapes of one buffer."""
        elements = np.maximum(self.table.take(self.vectors[:, 2], axis=0), 1).prod(axis=1)
        return grouped(self.base, elements, self.widths).number


class Placement(msgspec.Struct, frozen=True):
    """Boxes in a space that is common to a region, each with the view that owns it, in spatial order.

    A view whose element size is open is placed once per size: `width` tells those variants apart.
    Views of one `family` are reshapes of one another, so they have the same size, whichever it is.
    """

    boxes: Boxes
    owner: Ints
    family: Ints
    width: Ints

    def take(self, rows: Ints) -> "Placement":
        return Placement(*(column.take(rows, axis=0) for column in astuple(self)))


def regions(space: Ints, low: Addresses, high: Addresses) -> Ints:
    """Ranges of a space that overlap, even through others, share a number. Numbers ascend with space and address."""
    order, region = np.lexsort((low, space)), np.empty(len(space), np.int64)
    address_routines.join_ranges(order, space, low, high, region, steps=len(space))
    return region


def overruns(table: Ints, offset: Ints, shape: Ints, extent: Ints) -> Bools:
    """Mark the boxes that leave their buffer's extent on some axis. Each is given as three rows of `table`."""
    result = np.zeros(len(offset), np.bool_)
    address_routines.mark_overruns(table, offset, shape, extent, result, steps=len(offset) * table.shape[1])
    return result


def on_grids(table: Ints, offset: Ints, shape: Ints, group: Ints) -> Bools:
    """Mark the groups whose boxes all start at multiples of their greatest shape. Those meet only at equal offsets."""
    count = group.max(initial=-1) + 1
    pitches, result = np.ones((count, table.shape[1]), np.int64), np.ones(count, np.bool_)
    address_routines.unmark_off_grid(table, offset, shape, group, pitches, result, steps=len(offset) * table.shape[1])
    return result


def hulls(views: Views, region: Ints, layout: Ints) -> Placement:
    """Each view as the span from its first byte to its last, which is cheap and errs towards overlap.

    A layout is one family here, so its views never meet: their own axes compare them better.
    """
    boxes = np.empty((len(region), 4), np.int64)
    addresses = _addresses(views.base, region)
    address_routines.span(views.table, views.vectors, region, views.widths, addresses, boxes, steps=views.vectors.size)
    owner = spatial_order(boxes)
    return Placement(boxes.take(owner, axis=0), owner, layout[owner], owner)


def place(views: Views, region: Ints) -> Placement:
    """Where a region has one layout its own axes serve, whatever the element size. Others go by address."""
    model = np.zeros(region.max(initial=0) + 1, np.int64)
    model[region] = np.arange(len(region))
    extent, own_model = views.vectors[:, 2], model[region]
    is_odd = (
        (views.base != views.base[own_model]) | (extent != extent[own_model]) | overruns(views.table, *views.vectors.T)
    )
    placed = _place(views, region, by_address=marks(len(model), region[is_odd])[region])
    return placed.take(spatial_order(placed.boxes))


def shared_nibbles(first: Views, second: Views) -> tuple[Ints, Ints]:
    """The least and the most that each view shares with the one beside it, over their possible sizes.

    Both sets must have the same `table`.
    """
    count = len(first.base)
    both = Views(first.table, *(np.concatenate([getattr(first, name), getattr(second, name)]) for name in _PER_VIEW))
    family = both.families()
    pair, left, right = np.nonzero(_fits(first.widths)[:, :, None] & _fits(second.widths)[:, None, :])
    is_possible = (left == right) | (family[pair] != family[count + pair])
    pair, left, right = pair[is_possible], left[is_possible], right[is_possible]

    cases = replace(both.take(np.append(pair, count + pair)), widths=WIDTHS[np.append(left, right)])
    placed = _place(cases, np.tile(np.arange(len(pair)), 2), by_address=np.ones(2 * len(pair), np.bool_))
    is_first = placed.owner < len(pair)
    shared = np.zeros(len(pair), np.int64)
    volumes = BoxIndex(placed.boxes[~is_first]).shared_volume(placed.boxes[is_first])
    np.add.at(shared, placed.owner[is_first], volumes)
    starts = np.flatnonzero(changes(pair))
    return np.minimum.reduceat(shared, starts), np.maximum.reduceat(shared, starts)


def _addresses(base: Ints, region: Ints) -> Ints:
    """Nibbles from the start of the region."""
    origin = np.full(region.max(initial=0) + 1, np.iinfo(np.int64).max)
    np.minimum.at(origin, region, base)
    return 2 * (base - origin[region])


def _fits(widths: Ints) -> Bools:
    return (widths[:, None] & WIDTHS) != 0


def _place(views: Views, region: Ints, by_address: Bools) -> Placement:
    """A region's addresses are folded into rows of one pitch, so that most strided views stay one rectangle."""
    plain, mixed = np.flatnonzero(~by_address), np.flatnonzero(by_address)
    is_open = np.bitwise_count(views.widths[mixed]) > 1
    settled, unsettled = mixed[~is_open], mixed[is_open]
    choices, width = np.nonzero(_fits(views.widths[unsettled]))
    variants, widths = np.append(settled, unsettled[choices]), np.append(views.widths[settled], WIDTHS[width])

    rank = max(views.table.shape[1], 2)
    table = views.table if rank == views.table.shape[1] else np.pad(views.table, ((0, 0), (0, 1)))
    pitches = np.tile([_NO_PITCH, 0], (region.max(initial=0) + 1, 1))
    ranges_of = table, views.vectors, region, variants, widths, np.empty((rank, 2), np.int64), pitches
    ranges = int(address_routines.choose_pitches(*ranges_of, steps=_STEPS_PER_RANGE * len(variants)))
    limits.BYTE_RANGES.check(ranges)

    addresses = _addresses(views.base[variants], region[variants])
    boxes, rows = np.empty((len(plain) + 3 * ranges, 2 * rank + 2), np.int64), np.empty(3 * ranges, np.int64)
    address_routines.lay_out(table, views.vectors, region, plain, boxes, steps=len(plain) * rank)
    rows = rows[
        : address_routines.fold(*ranges_of, addresses, boxes[len(plain) :], rows, steps=_STEPS_PER_RANGE * ranges)
    ]

    family, variant = np.full(len(plain) + len(rows), -1), np.zeros(len(plain) + len(rows), np.int64)
    if len(unsettled):
        at = np.flatnonzero(rows >= len(settled))
        family[len(plain) + at] = views.take(unsettled).families()[choices[rows[at] - len(settled)]]
        variant[len(plain) + at] = widths[rows[at]]
    return Placement(boxes[: len(family)], np.append(plain, variants[rows]), family, variant)

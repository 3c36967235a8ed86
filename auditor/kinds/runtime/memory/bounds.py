"""The boxes of rows that are not what they seem. `uses.py` says where each comes from."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Ints
from auditor.kinds.runtime.formats.program_schema import Operation
from auditor.kinds.runtime.formats.scalars import Call, call_of, copy_of
from auditor.kinds.runtime.memory.operands import VECTORS, Operands
from auditor.kinds.runtime.memory.uses import ANCHORED, Box, Operand, Use
from auditor.kinds.runtime.model.dump import Dump

_TO_END = 1 << 60
_BYTE = 2  # nibbles
_SITE = "dump_index", "operand", "root_hash", "opmagic", "magic", "rank"
# For the rank of a convolution's result, and whether it is 3D: the axes of height and width, and whether it is blocked.
_RESULT_LAYOUTS = {
    (4, False): (2, 3, False),
    (5, False): (2, 3, True),
    (5, True): (3, 4, False),
    (6, True): (3, 4, True),
}


class _Recipe(NamedTuple):
    """All that the program adds to a row. Many sites share one."""

    rank: int
    box: Box
    spans: frozenset[int]
    nibbles: int
    tile: tuple[int, ...] = ()
    cut_width: int = 0
    is_3d: bool = False


def with_true_boxes(operands: Operands, table: Sequence[Operand], dumps: Sequence[Dump]) -> Iterator[Operands]:
    """Rows have an `operand` of the table, and their task's `root_hash` and `opmagic`. Empty boxes are left out."""
    rows = operands.rows.with_columns(rank=operands.vectors.lengths[operands["extent"]])
    recipes: dict[_Recipe, int] = {}
    places: dict[object, int] = {}
    sites, answers = rows.select(_SITE).unique(), []
    for dump_index, number, root_hash, opmagic, magic, rank in sites.iter_rows():
        operand, program = table[number], dumps[dump_index].program
        call = call_of(program.call(root_hash, opmagic) if program and operand.box is Box.TILE else None)
        recipe = _recipe(operand, call, rank, dumps[dump_index].nibbles(root_hash, magic))
        statement = places.setdefault(operand.ops[0].opcode, len(places)) if operand.use is Use.CONVERSION else -1
        place = places.setdefault(call.tile_place or opmagic, len(places))
        answers.append((recipes.setdefault(recipe, len(recipes)), statement, place))
    sites = sites.hstack(pl.DataFrame(answers, dict.fromkeys(("recipe", "opcode", "place"), pl.Int64), orient="row"))
    rows = rows.join(sites, on=_SITE, maintain_order="left")
    group = pl.first("row").over("sequence", "instance", "opcode", "base", "offset", "extent")
    is_tile = pl.col("opcode") >= 0
    rows = rows.with_columns(
        group=pl.when(is_tile).then(group).otherwise(-1), tile=pl.when(is_tile).then("place").otherwise(-1)
    )
    by_number = list(recipes)
    for (number,), own in rows.partition_by("recipe", as_dict=True).items():
        yield from _follow(by_number[number], Operands(own.select(operands.rows.columns), operands.vectors))


def _recipe(operand: Operand, call: Call, rank: int, nibbles: int) -> _Recipe:
    recipe = _Recipe(rank, operand.box, operand.spans, nibbles)
    if operand.box is Box.TILE and len(tiles := {_tile(op, call, rank) for op in operand.ops}) == 1:
        return recipe._replace(tile=tiles.pop())
    store = operand.ops[0].op_attr if operand.box is Box.STORE else None
    if store and all(op.op_attr == store for op in operand.ops):
        width, is_3d = store.cut_width, bool(store.is_3d)
        if isinstance(width, int) and 0 < width < _TO_END and (rank, is_3d) in _RESULT_LAYOUTS:
            return recipe._replace(cut_width=width, is_3d=is_3d)
    return recipe


def _tile(op: Operation, call: Call, rank: int) -> tuple[int, ...]:
    sizes = map(call.resolve, copy.tile) if (copy := copy_of(op)) and len(copy.tile) == rank else ()
    return tuple(size if isinstance(size, int) and 0 < size < _TO_END else _TO_END for size in sizes)


def _follow(recipe: _Recipe, operands: Operands) -> Iterator[Operands]:
    offset, shape, extent = (operands.matrix(name, recipe.rank) for name in VECTORS)
    size, use = (operands["end"] - operands["base"]).astype(np.int64), operands["use"].copy()
    is_face_value = (use == Use.PLAIN) | (use >= Use.UNKNOWN)

    # The first axis can be dynamic. Without the element size it is as long as the smallest would make it.
    is_dynamic = extent[:, 0] < 0
    row_size = np.maximum(extent[:, 1:], 1).prod(axis=1) * (recipe.nibbles or 1)
    extent[:, 0] = np.where(is_dynamic, _BYTE * size // row_size, extent[:, 0])
    nibbles = np.where(is_dynamic & (recipe.nibbles == 0), -1, recipe.nibbles)

    if recipe.box is Box.STORE:
        shape = _stored(recipe, offset, shape, extent)
    elif recipe.box in (Box.TILE, Box.TO_END, Box.BUFFER):
        shape[:] = recipe.tile or _TO_END
    axes = list(range(recipe.rank)) if recipe.box is Box.BUFFER else [at for at in recipe.spans if at < recipe.rank]
    offset[:, axes], shape[:, axes] = 0, _TO_END

    is_lost = (extent.min(axis=1) <= 0) & (shape.min(axis=1) > 0)
    if is_lost.any():  # with no strides, all that is known is the buffer
        whole = size[is_lost, None]
        lost = operands.where(is_lost).with_columns(
            use=pl.col("use").clip(int(Use.BOUND)), nibbles=pl.lit(_BYTE, pl.Int64)
        )
        yield lost.with_boxes(0 * whole, whole, whole)

    use[np.isin(use, ANCHORED) & (offset < 0).any(axis=1)] = Use.BOUND
    cut = np.flatnonzero(~is_face_value)
    high = np.minimum(offset[cut] + shape[cut], extent[cut])
    offset[cut] = np.maximum(offset[cut], 0)
    shape[cut] = high - offset[cut]
    kept = ~is_lost & (shape.min(axis=1) > 0)
    yield (
        operands.with_columns(use=use, nibbles=nibbles).where(kept).with_boxes(offset[kept], shape[kept], extent[kept])
    )


def _stored(recipe: _Recipe, offset: Ints, logged: Ints, extent: Ints) -> Ints:
    """A convolution store logs its number of positions and of channels, and then anything."""
    positions, channels = logged[:, 0], logged[:, min(1, recipe.rank - 1)]
    shape = np.full_like(logged, 1 if recipe.cut_width else _TO_END)
    if recipe.cut_width:
        height, width, is_blocked = _RESULT_LAYOUTS[recipe.rank, recipe.is_3d]
        shape[:, width] = np.clip(extent[:, width] - offset[:, width], 1, recipe.cut_width)
        shape[:, height] = -(-positions // shape[:, width])
        if is_blocked:
            shape[:, height - 1], shape[:, -1] = -(-channels // np.maximum(extent[:, -1], 1)), extent[:, -1]
        else:
            shape[:, 1] = channels
    shape[(positions <= 0) | (channels <= 0)] = 0
    return shape

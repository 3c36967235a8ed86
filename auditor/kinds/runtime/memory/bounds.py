"""The boxes of rows that are not what they seem. `uses.py` says where each comes from."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from auditor.algorithms.arrays import Ints
from auditor.algorithms.groups import grouped
from auditor.kinds.program_file.scalars import Call, call_of, copy_of
from auditor.kinds.program_file.schema import Operation
from auditor.kinds.runtime.memory.operands import VECTORS, Operands
from auditor.kinds.runtime.memory.uses import Box, Operand, Use, is_anchored, is_at_face_value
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
    sites, answers = rows.groups(*_SITE), []
    for dump_index, number, root_hash, opmagic, magic, rank in rows.take(sites.firsts).tuples(*_SITE):
        operand, program = table[number], dumps[dump_index].program
        call = call_of(program.call(root_hash, opmagic) if program and operand.box is Box.TILE else None)
        recipe = _recipe(operand, call, rank, dumps[dump_index].nibbles(root_hash, magic))
        statement = places.setdefault(operand.ops[0].opcode, len(places)) if operand.use is Use.CONVERSION else -1
        place = places.setdefault(call.tile_place or opmagic, len(places))
        answers.append((recipes.setdefault(recipe, len(recipes)), statement, place))
    number, opcode, tile = np.array(answers, np.int64).reshape(-1, 3)[sites.number].T
    statements = rows.with_columns(opcode=opcode).groups("sequence", "instance", "opcode", "base", "offset", "extent")
    group = operands["row"][statements.firsts][statements.number]
    operands = operands.with_columns(group=np.where(opcode >= 0, group, -1), tile=np.where(opcode >= 0, tile, -1))
    for recipe, own in zip(recipes, grouped(number).members(), strict=True):
        yield from _follow(recipe, operands.take(own))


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
    is_face_value = is_at_face_value(use)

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
        lost = operands.where(is_lost).with_columns(use=np.maximum(use[is_lost], int(Use.BOUND)), nibbles=_BYTE)
        yield lost.with_boxes(0 * whole, whole, whole)

    use[is_anchored(use) & (offset < 0).any(axis=1)] = Use.BOUND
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

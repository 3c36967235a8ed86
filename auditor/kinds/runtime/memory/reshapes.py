"""The true boxes of copies behind a reshape, whose rows show only the reshape's whole tensor.

A copy's own `attr` has its box, in terms of loop indices and argument sizes. Those are not logged, but the exact rows
of the same instance give them away.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import polars as pl

from auditor import limits
from auditor.algorithms.arrays import Bools, Ints, changes, marks
from auditor.kinds.runtime.formats.scalars import Call, Copy, Scalar, call_of, copy_of
from auditor.kinds.runtime.formats.tables import MEMORY
from auditor.kinds.runtime.memory.equations import Values, evaluate, solve_for, unknowns
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.uses import Operand, Use
from auditor.kinds.runtime.model.dump import Dump

# The offset, valid shape and raw shape of a copy, end to end.
_Items = list[Scalar | None]


def solved(operands: Operands, table: Sequence[Operand], dump: Dump, root_hash: int) -> Iterator[Operands]:
    """Of all rows of one root, those behind a reshape: exact, and one for each copy, or else as they were."""
    instance = np.cumsum(changes(operands["sequence"], operands["instance"])) - 1
    count, use = instance[-1] + 1, operands["use"]
    calls = cache(lambda opmagic: call_of(dump.program.call(root_hash, opmagic) if dump.program else None))
    copies = cache(copy_of)
    sites = [
        (rows, _boxes(list(map(copies, table[number].ops)), calls(opmagic)))
        for number, opmagic, rows in _by_site(operands, use == Use.RESHAPED)
    ]
    items = {item for _, boxes in sites for box in boxes for item in box}
    wanted = set[Scalar]().union(*(unknowns(item) for item in items if item is not None))

    def equations() -> Iterator[tuple[Scalar, Values]]:
        """Exact rows, whose offsets and raw shapes equal the items of their copies."""
        vectors, codes = operands.vectors, {name: operands[name] for name in ("offset", "extent")}
        for number, opmagic, rows in _by_site(operands, use == Use.PLAIN):
            copy = copies(table[number].ops[0]) if len(table[number].ops) == 1 else None
            for name, own in (("offset", copy.offset), ("extent", copy.extent)) if copy else ():
                starts = vectors.starts[codes[name][rows]]
                fits = (vectors.starts[codes[name][rows] + 1] - starts == len(own)).all()
                for axis, scalar in enumerate(map(calls(opmagic).resolve, own if fits else ())):
                    if not isinstance(scalar, int | None):
                        values = np.full(count, np.nan)
                        values[instance[rows]] = vectors.values[starts + axis]
                        yield scalar, values

    known = solve_for(wanted, equations())
    value_of = {item: evaluate(item, known, count) for item in items}
    by_rank: dict[int, list[tuple[Ints, Values]]] = {}
    for rows, boxes in sites:
        for box in boxes:
            by_rank.setdefault(len(box), []).append(
                (rows, np.array([value_of[item] for item in box]).T[instance[rows]])
            )
    stacks = [[np.concatenate(side) for side in zip(*own, strict=True)] for own in by_rank.values()]

    is_exact = marks(len(operands), np.concatenate([rows for rows, _ in stacks] or [instance[:0]]))
    for rows, values in stacks:
        offset, shape, extent = np.split(np.abs(values), 3, axis=1)
        sizes = np.stack([offset.max(axis=1), np.maximum(shape, 1).prod(axis=1), extent.prod(axis=1)])
        is_exact[rows[~(sizes.max(axis=0) <= limits.TENSOR_SIZE.most)]] = False  # and so for NaN
    if dump.is_intact(MEMORY):  # or else a lost row may have given the box away
        yield operands.where((use == Use.RESHAPED) & ~is_exact).compact()
    for rows, values in stacks:
        exact = operands.take(rows[is_exact[rows]]).with_columns(use=pl.lit(int(Use.PLAIN), pl.Int8))
        yield exact.with_boxes(*np.split(values[is_exact[rows]].astype(np.int64), 3, axis=1))


def _by_site(operands: Operands, is_chosen: Bools) -> Iterator[tuple[int, int, Ints]]:
    """The chosen rows of each operand of each op."""
    number, opmagic, rows = operands["operand"], operands["opmagic"], np.flatnonzero(is_chosen)
    rows = rows[np.lexsort((number[rows], opmagic[rows]))]
    for own in np.split(rows, np.flatnonzero(changes(number[rows], opmagic[rows])))[1:]:
        yield number[own[0]], opmagic[own[0]], own


def _boxes(copies: list[Copy | None], call: Call) -> list[_Items]:
    """Nothing, unless each of the copies has all three parts."""
    whole = [copy for copy in copies if copy and 0 < len(copy.valid) == len(copy.offset) <= limits.TENSOR_RANK.most]
    if len(whole) < len(copies):
        return []
    return [list(map(call.resolve, (*copy.offset, *copy.valid, *copy.extent))) for copy in whole]

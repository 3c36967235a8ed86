"""The true boxes of copies behind a reshape, whose rows show only the reshape's whole tensor.

A copy's own `attr` has its box, in terms of loop indices and argument sizes. Those are not logged, but the exact rows
of the same instance give them away.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from auditor import limits
from auditor.algorithms.arrays import Ints, changes
from auditor.kinds.program_file.scalars import Call, Copy, Scalar, call_of, copy_of
from auditor.kinds.runtime.formats.program import Program
from auditor.kinds.runtime.formats.tables import MEMORY
from auditor.kinds.runtime.memory.equations import Values, evaluate, solve_for, unknowns
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.uses import Operand, Use
from auditor.kinds.runtime.model.dump import Dump

# The offset, valid shape and raw shape of a copy, end to end.
_Items = list[Scalar | None]


class _Root:
    """The rows of all instances of one root."""

    def __init__(self, operands: Operands, table: Sequence[Operand], program: Program | None, root_hash: int) -> None:
        self._operands = operands
        self._instance = np.cumsum(changes(operands["sequence"], operands["instance"])) - 1
        self._count = self._instance[-1] + 1
        self._call = cache(lambda opmagic: call_of(program.call(root_hash, opmagic) if program else None))
        self._copies = cache(lambda number: list(map(copy_of, table[number].ops)))

    def boxes(self) -> list[tuple[Ints, Values]]:
        """For each rank, the rows behind a reshape, once for each of their copies, and the values of its `_Items`."""
        sites = [(rows, _items(copies, call)) for rows, copies, call in self._sites(Use.RESHAPED)]
        items = {item for _, boxes in sites for box in boxes for item in box}
        wanted = set[Scalar]().union(*(unknowns(item) for item in items if item is not None))
        known = solve_for(wanted, self._equations())
        value_of = {item: evaluate(item, known, self._count) for item in items}
        by_rank: dict[int, tuple[list[Ints], list[Values]]] = {}
        for rows, boxes in sites:
            for box in boxes:
                all_rows, values = by_rank.setdefault(len(box), ([], []))
                all_rows.append(rows)
                values.append(np.array([value_of[item] for item in box]).T[self._instance[rows]])
        return [(np.concatenate(rows), np.concatenate(values)) for rows, values in by_rank.values()]

    def _equations(self) -> Iterator[tuple[Scalar, Values]]:
        """The offset and the raw shape of an exact row equal the items of its copy."""
        vectors, offsets, extents = self._operands.vectors, self._operands["offset"], self._operands["extent"]
        for rows, copies, call in self._sites(Use.PLAIN):
            copy = copies[0] if len(copies) == 1 else None
            for codes, items in ((offsets[rows], copy.offset), (extents[rows], copy.extent)) if copy else ():
                starts = vectors.starts[codes]
                fits = (vectors.starts[codes + 1] - starts == len(items)).all()
                for axis, scalar in enumerate(map(call.resolve, items if fits else ())):
                    if not isinstance(scalar, int | None):
                        values = np.full(self._count, np.nan)
                        values[self._instance[rows]] = vectors.values[starts + axis]
                        yield scalar, values

    def _sites(self, use: Use) -> Iterator[tuple[Ints, list[Copy | None], Call]]:
        """The rows of each operand of each op that has this use."""
        number, opmagic = self._operands["operand"], self._operands["opmagic"]
        rows = np.flatnonzero(self._operands["use"] == use)
        rows = rows[np.lexsort((number[rows], opmagic[rows]))]
        for own in np.split(rows, np.flatnonzero(changes(number[rows], opmagic[rows])))[1:]:
            yield own, self._copies(number[own[0]]), self._call(opmagic[own[0]])


def solved(operands: Operands, table: Sequence[Operand], dump: Dump, root_hash: int) -> Iterator[Operands]:
    """Of all rows of one root, those behind a reshape: exact, and one for each copy, or else as they were."""
    stacks = _Root(operands, table, dump.program, root_hash).boxes()
    is_exact = np.zeros(len(operands), np.bool_)
    for rows, _ in stacks:
        is_exact[rows] = True
    for rows, values in stacks:
        offset, shape, extent = np.split(np.abs(values), 3, axis=1)
        sizes = np.stack([offset.max(axis=1), np.maximum(shape, 1).prod(axis=1), extent.prod(axis=1)])
        is_exact[rows[~(sizes.max(axis=0) <= limits.TENSOR_SIZE.most)]] = False  # and so for NaN
    if dump.is_intact(MEMORY):  # or else a lost row may have given the box away
        yield operands.where((operands["use"] == Use.RESHAPED) & ~is_exact).compact()
    for rows, values in stacks:
        exact = operands.take(rows[is_exact[rows]])
        exact = exact.with_columns(use=np.full_like(exact["use"], Use.PLAIN))
        yield exact.with_boxes(*np.split(values[is_exact[rows]].astype(np.int64), 3, axis=1))


def _items(copies: list[Copy | None], call: Call) -> list[_Items]:
    """Nothing, unless each of the copies has all three parts."""
    whole = [copy for copy in copies if copy and 0 < len(copy.valid) == len(copy.offset) <= limits.TENSOR_RANK.most]
    if len(whole) < len(copies):
        return []
    return [list(map(call.resolve, (*copy.offset, *copy.valid, *copy.extent))) for copy in whole]

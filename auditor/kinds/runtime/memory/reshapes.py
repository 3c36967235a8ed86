"""The true boxes of copies behind a reshape, whose rows show only the reshape's whole tensor.

A copy's own `attr` has its box, in terms of loop indices and argument sizes. Those are not logged, but the exact rows
of the same instance give them away.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
import polars as pl

from auditor import limits
from auditor.kinds.runtime.formats.scalars import Call, Scalar, call_of, copy_of
from auditor.kinds.runtime.formats.tables import MEMORY
from auditor.kinds.runtime.memory.equations import Known, Values, evaluate, solve, unknowns
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.uses import Box, Operand, Use
from auditor.kinds.runtime.model.dump import Dump

# The offset, valid shape and raw shape of a copy, end to end.
_Items = list[Scalar | None]


def solved(operands: Operands, table: Sequence[Operand], dump: Dump, root_hash: int) -> Iterator[Operands]:
    """Of all rows of one root, those behind a reshape: exact, and one for each copy, or else as they were."""
    instance = pl.struct("sequence", "instance").rle_id().cast(pl.Int64)
    rows = operands.rows.with_columns(number=instance)
    count = rows["number"][-1] + 1
    calls = cache(lambda opmagic: call_of(dump.program.call(root_hash, opmagic) if dump.program else None))
    is_behind = pl.col("use") == int(Use.RESHAPED)
    sites = {
        (number, opmagic): (own, _boxes(table[number], calls(opmagic)))
        for (number, opmagic), own in rows.filter(is_behind).partition_by("operand", "opmagic", as_dict=True).items()
        if table[number].box is Box.COPIES
    }
    items = (item for _, boxes in sites.values() for box in boxes for item in box if item is not None)
    wanted = set[Scalar]().union(*map(unknowns, items))
    exact = Operands(rows.filter(use=int(Use.PLAIN)), operands.vectors)
    known = _known(exact, table, calls, wanted, count) if wanted else {}

    for own, boxes in sites.values():
        values = [evaluate(box, known, count)[own["number"].to_numpy()] for box in boxes]
        is_known = np.full(len(own), bool(boxes))
        for box in values:
            offset, shape, extent = np.split(np.abs(box), 3, axis=1)
            sizes = np.stack([offset.max(axis=1), np.maximum(shape, 1).prod(axis=1), extent.prod(axis=1)])
            is_known &= (sizes <= limits.TENSOR_SIZE.most).all(axis=0)  # false for NaN too
        site = Operands(own.drop("number"), operands.vectors)
        if dump.is_intact(MEMORY):  # or else a lost row may have given the box away
            yield site.where(~is_known).compact()
        for box in values:
            copies = site.where(is_known).with_columns(use=pl.lit(int(Use.PLAIN), own.schema["use"]))
            yield copies.with_boxes(*np.split(box[is_known].astype(np.int64), 3, axis=1))


def _boxes(operand: Operand, call: Call) -> list[_Items]:
    """Nothing, unless each of the copies has all three parts."""
    copies = list(map(copy_of, operand.ops))
    whole = [copy for copy in copies if copy and 0 < len(copy.valid) == len(copy.offset) <= limits.TENSOR_RANK.most]
    if len(whole) < len(copies):
        return []
    return [list(map(call.resolve, (*copy.offset, *copy.valid, *copy.extent))) for copy in whole]


def _known(
    exact: Operands, table: Sequence[Operand], calls: Callable[[int], Call], wanted: set[Scalar], count: int
) -> Known:
    """Equate offsets and raw shapes with the items of their copies, for no more ops than it takes."""
    equations: dict[Scalar, Values] = {}
    sites = exact.rows.with_row_index().group_by("operand", "opmagic", maintain_order=True).agg("index")
    instance = exact["number"]
    for done, (number, opmagic, rows) in enumerate(sites.iter_rows(), start=1):
        ops = table[number].ops
        copy = copy_of(ops[0]) if len(ops) == 1 else None
        for column, items in (("offset", copy.offset), ("extent", copy.extent)) if copy else ():
            codes = exact[column][rows]
            if (exact.vectors.starts[codes + 1] - exact.vectors.starts[codes] != len(items)).any():
                continue
            for axis, scalar in enumerate(map(calls(opmagic).resolve, items)):
                if not isinstance(scalar, int | None) and scalar not in equations:
                    equations[scalar] = np.full(count, np.nan)
                    equations[scalar][instance[rows]] = exact.vectors.values[exact.vectors.starts[codes] + axis]
        if done.bit_count() == 1 and wanted <= (known := solve(equations)).keys():
            return known
    return solve(equations)

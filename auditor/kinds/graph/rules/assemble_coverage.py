"""The assembled parts of a buffer do not make up the whole of it.

**Proves:** after InferDiscontinuousInput, the windows of one raw tensor that go into one destination do not
tile that raw tensor: one sticks out, two overlap, or a part is left over. The whole buffer becomes part of
the destination, so the rest of it lands on other data. The pass does not promise this for a destination that a view,
`RESHAPE` or `INDEX_OUTCAST` also writes, so that is exempt.

**Can miss:** a buffer or window with a dimension that only the run knows.

**Remedy:** the pass should have put copies there: report it to PyPTO with `auditor extract`.
"""

from collections.abc import Iterator
from itertools import chain
from math import prod
from operator import sub
from typing import NamedTuple

from auditor.algorithms.geometry.tiling import first_holes, overlap_partners
from auditor.core.tasks import box_text
from auditor.kinds.graph.formats.attributes import Vector
from auditor.kinds.graph.model.function import Function, Group
from auditor.kinds.graph.model.windows import Window, boxes_evidence
from auditor.kinds.graph.rule import AFTER_COPY_INSERTION, GraphRule, OpDetection, by_magic, listed


class _Tiling(NamedTuple):
    """`windows` are distinct and not empty, each with an op that assembles it."""

    group: Group
    shape: Vector
    windows: list[Window]


def check(function: Function) -> Iterator[OpDetection]:
    inside = []
    for group in function.groups:
        shape = function.raws[group.raw].shape
        distinct = {(source.offset, source.shape): op for op, source, _, _ in reversed(group.assembles)}
        windows = [Window(op, *place) for place, op in distinct.items()]
        if min(chain(shape, *(window.shape for window in windows)), default=0) < 0:
            continue
        tiling = _Tiling(group, shape, [window for window in windows if all(window.shape)])
        if stray := next((window for window in windows if not window.lies_within(shape)), None):
            yield _fault(function, tiling, f"{stray} sticks out of it", [stray])
        else:
            inside.append(tiling)

    overlaps = overlap_partners([[window.box for window in tiling.windows] for tiling in inside])
    short = []
    for index, tiling in enumerate(inside):
        if index in overlaps:
            first, second = (tiling.windows[member] for member in min(overlaps[index].items()))
            yield _fault(function, tiling, f"{first} overlaps {second}", [first, second])
        elif _covered(tiling) != prod(tiling.shape):
            short.append(tiling)

    wholes = [((0,) * len(tiling.shape), tiling.shape) for tiling in short]
    holes = first_holes(wholes, [[window.box for window in tiling.windows] for tiling in short])
    for tiling, hole in zip(short, holes, strict=True):
        assert hole
        offset, size = list(hole[0]), list(map(sub, hole[1], hole[0]))
        flaw = (
            f"they hold {_covered(tiling):,} of its {prod(tiling.shape):,} elements, and not {box_text(offset, size)}"
        )
        yield _fault(function, tiling, flaw, tiling.windows, {"offset": offset, "shape": size})


def _covered(tiling: _Tiling) -> int:
    return sum(prod(window.shape) for window in tiling.windows)


def _fault(
    function: Function, tiling: _Tiling, flaw: str, shown: list[Window], hole: dict[str, list[int]] | None = None
) -> OpDetection:
    destination, raw, assembles = tiling.group
    ops = by_magic(assemble.op for assemble in assembles)
    return OpDetection(
        problem=f"the parts of raw tensor {raw}, shape {list(tiling.shape)}, that {listed(ops)} "
        f"put into {function.tensor_text(destination)} do not tile it: {flaw}",
        tensor=destination,
        ops=ops,
        details={"rawtensor": raw},
        drawn={"shape": tiling.shape, "boxes": boxes_evidence(shown), "hole": hole},
    )


RULE = GraphRule(
    name="assemble-coverage",
    severity="error",
    text=__doc__,
    phases=(AFTER_COPY_INSERTION,),
    check=check,
    remedy="report to PyPTO, with `auditor extract`, that no copy was put before these assembles",
)

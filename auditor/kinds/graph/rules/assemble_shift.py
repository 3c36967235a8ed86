"""Parts of one buffer are assembled out of their order.

**Proves:** after InferDiscontinuousInput, two assembles take windows of one raw tensor into one destination
and move them by different amounts. Such an assemble copies nothing: the buffer becomes part of the
destination as it lies, so one of the windows ends up in the wrong place. Placing one tensor twice counts
too, unless the memory types differ, which makes each assemble a real copy. The exemption of `assemble-coverage` holds.

**Can miss:** assembles whose offset only the run knows.

**Remedy:** the pass should have put copies there: report it to PyPTO with `auditor extract`.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from operator import sub

from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import AFTER_COPY_INSERTION, GraphRule, OpDetection, by_magic


def check(function: Function) -> Iterator[OpDetection]:
    copied = cache(partial(_copied_sources, function))
    for destination, raw, assembles in function.groups:
        if len(assembles) < 2:
            continue
        shifts = {
            op: tuple(map(sub, offset, source.offset))
            for op, source, _, offset in assembles
            if offset is not None and len(offset) == len(source.offset) and source.magic not in copied(destination)
        }
        if len(set(shifts.values())) < 2:
            continue
        first, *others = ops = by_magic(shifts)
        second = next(op for op in others if shifts[op] != shifts[first])
        yield OpDetection(
            problem=f"raw tensor {raw} goes into {function.tensor_text(destination)} moved by {list(shifts[first])} "
            f"through {first}, but by {list(shifts[second])} through {second}",
            tensor=destination,
            ops=ops,
            details={"rawtensor": raw, "shifts": [{"op": op.magic, "shift": shifts[op]} for op in (first, second)]},
        )


def _copied_sources(function: Function, destination: int) -> set[int]:
    """The tensors that go into the destination more than once, where that is done by real copies."""
    sources = [assemble.source for assemble in function.assembles[destination]]
    if all(source.memory == function.tensors[destination].memory for source in sources):
        return set()
    return {magic for magic, times in Counter(source.magic for source in sources).items() if times > 1}


RULE = GraphRule(
    name="assemble-shift",
    severity="error",
    text=__doc__,
    phases=(AFTER_COPY_INSERTION,),
    check=check,
    remedy="report to PyPTO, with `auditor extract`, that no copy was put before these assembles",
)

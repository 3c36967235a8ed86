"""The result of a gather into L1 is read by another.

**Proves:** before DuplicateOp, an output of a `GATHER_IN_L1` has a `GATHER_IN_L1` consumer. The pass
refuses this, so the compilation fails.

**Can miss:** such a pair that a later pass makes.

**Remedy:** combine the two sets of indices, and gather once.
"""

from collections.abc import Iterator

from auditor.kinds.graph.formats.schema import GATHER
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import BEFORE_DUPLICATION, GraphRule, OpDetection, by_magic, listed


def check(function: Function) -> Iterator[OpDetection]:
    for op, tensor, readers in function.readers_of({GATHER}):
        if gathers := by_magic(reader for reader in readers if reader.opcode == GATHER):
            problem = f"{op} writes {function.tensor_text(tensor)}, from which {listed(gathers)} gathers again"
            yield OpDetection(problem=problem, op=op, tensor=tensor, consumers=gathers)


RULE = GraphRule(
    name="gather-feeds-gather",
    severity="error",
    text=__doc__,
    phases=(BEFORE_DUPLICATION,),
    check=check,
    remedy="combine the two sets of indices, and gather once",
)

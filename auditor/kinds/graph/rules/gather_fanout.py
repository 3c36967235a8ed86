"""The result of a gather into L1 still has several readers.

**Proves:** after DuplicateOp, which gives each reader a gather of its own, an output of a `GATHER_IN_L1`
has two or more consumers. An output that nothing reads is not reported.

**Can miss:** sharing that a later pass brings back.

**Remedy:** gather once for each reader in the kernel, and report it to PyPTO with `auditor extract`.
"""

from collections.abc import Iterator

from auditor.kinds.graph.formats.schema import GATHER
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import AFTER_DUPLICATION, GraphRule, OpDetection, shared_output


def check(function: Function) -> Iterator[OpDetection]:
    for op, tensor, readers in function.readers_of({GATHER}):
        if len(readers) > 1:
            yield shared_output(function, op, tensor, readers)


RULE = GraphRule(
    name="gather-fanout",
    severity="error",
    text=__doc__,
    phases=(AFTER_DUPLICATION,),
    check=check,
    remedy="gather once for each reader, and report to PyPTO, with `auditor extract`, that DuplicateOp did not",
)

"""The result of a view still has several readers.

**Proves:** after DuplicateOp, which gives each reader a view of its own, an output of a `VIEW` or `SLICE`
has two or more consumers that are not views. Views into L1, FIX_QUANT_PRE or BT may be shared.

**Can miss:** sharing that a later pass brings back.

**Remedy:** take a separate view for each reader in the kernel, and report it to PyPTO with `auditor extract`.
"""

from collections.abc import Iterator

from auditor.kinds.graph.formats.attributes import placement
from auditor.kinds.graph.formats.schema import BT, FIX_QUANT_PRE, L1, VIEWS
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import AFTER_DUPLICATION, GraphRule, OpDetection, shared_output

_SHARED_MEMORIES = L1, FIX_QUANT_PRE, BT


def check(function: Function) -> Iterator[OpDetection]:
    for op, tensor, consumers in function.readers_of(VIEWS):
        readers = [consumer for consumer in consumers if consumer.opcode not in VIEWS]
        if len(readers) > 1 and not ((where := placement(op)) and where.memory in _SHARED_MEMORIES):
            yield shared_output(function, op, tensor, readers)


RULE = GraphRule(
    name="view-fanout",
    severity="error",
    text=__doc__,
    phases=(AFTER_DUPLICATION,),
    check=check,
    remedy="take a separate view for each reader, "
    "and report to PyPTO, with `auditor extract`, that DuplicateOp did not",
)

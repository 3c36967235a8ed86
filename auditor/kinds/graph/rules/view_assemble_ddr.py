"""A view in DDR is assembled with no copy in between.

**Proves:** after InferDiscontinuousInput, an input of an assemble lies in DDR, has a fixed shape, and is
produced by a view alone. Neither op moves data there, so the destination never receives it.

**Can miss:** an input with a dimension that only the run knows, or with further producers, which may move the data.

**Remedy:** the pass should have put a copy there: report it to PyPTO with `auditor extract`.
"""

from collections.abc import Iterator

from auditor.kinds.graph.formats.schema import ASSEMBLES, DDR, VIEWS
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import AFTER_COPY_INSERTION, GraphRule, OpDetection


def check(function: Function) -> Iterator[OpDetection]:
    for op in function.ops_of(ASSEMBLES):
        for magic in dict.fromkeys(op.inputs):
            tensor, producers = function.tensors[magic], function.producers.get(magic, [])
            is_view = len(producers) == 1 and producers[0].opcode in VIEWS
            if is_view and tensor.memory == DDR and min(tensor.shape, default=0) >= 0:
                problem = f"{op} takes {function.tensor_text(magic)} straight from {producers[0]}, in DDR"
                yield OpDetection(problem=problem, op=op, tensor=magic, details={"view": producers[0].magic})


RULE = GraphRule(
    name="view-assemble-ddr",
    severity="error",
    text=__doc__,
    phases=(AFTER_COPY_INSERTION,),
    check=check,
    remedy="report to PyPTO, with `auditor extract`, that no copy was put between the view and the assemble",
)

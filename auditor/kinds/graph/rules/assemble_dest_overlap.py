"""Two assembles write the same elements of one tensor.

**Proves:** after InferDiscontinuousInput, the boxes that two assembles write in one destination intersect,
so the result can depend on their order. Only the valid part of each source counts, boxes that merely touch
do not overlap, and atomic adds are exempt. The finding lists every op that takes part in an overlap.

**Can miss:** assembles whose offset or valid shape only the run knows, as in most loops. `write-write-race`
finds those in a runtime dump.

**Remedy:** make the written parts disjoint. If both write the same values, the overlap is harmless.
"""

from collections.abc import Iterator

from auditor.algorithms.geometry.tiling import overlap_partners
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.model.windows import boxes_evidence, written_window
from auditor.kinds.graph.rule import AFTER_COPY_INSERTION, GraphRule, OpDetection


def check(function: Function) -> Iterator[OpDetection]:
    written = {
        destination: [window for assemble in assembles if (window := written_window(assemble))]
        for destination, assembles in function.assembles.items()
        if len(assembles) > 1
    }
    destinations = list(written)
    for index, partners in overlap_partners([[window.box for window in own] for own in written.values()]).items():
        destination = destinations[index]
        windows = written[destination]
        lowest = min(partners, key=lambda member: windows[member].op.magic)
        first, second = windows[lowest], windows[partners[lowest]]
        others = [windows[member] for member in partners if member not in (lowest, partners[lowest])]
        total = f"; {len(partners):,} assembles overlap in all" if others else ""
        yield OpDetection(
            problem=f"in {function.tensor_text(destination)}, {first} overlaps {second}{total}",
            tensor=destination,
            ops=[windows[member].op for member in partners],
            drawn={"shape": function.tensors[destination].shape, "boxes": boxes_evidence([first, second, *others])},
        )


RULE = GraphRule(
    name="assemble-dest-overlap",
    severity="warning",
    text=__doc__,
    phases=(AFTER_COPY_INSERTION,),
    check=check,
    remedy="make the written parts disjoint, unless both hold the same values",
)

"""A kernel is given another number of cores than it was launched with.

**Proves:** a `FUNC` asks for more cores than its queue launches, or differs from the kernel's `numBlocks`, so
some blocks never run or run out of bounds. The vector half of a `MIX_1_2` kernel takes twice the number, and
so does that of a `MIX_1_1` kernel when the vector queue has twice the cores of the cube queue. A kernel with
bit 4 of `cap` may also take all the cores of its queue.

**Can miss:** a wrong count that fits its queue, where the kernel has no graph node.

**Remedy:** give the entry the kernel's count, and the queue the largest count on it.
"""

from auditor.kinds.superkernel.formats.captured import KernelParams
from auditor.kinds.superkernel.formats.queues import AIC, AIV
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.model.tasks import KERNEL
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage

_MAY_SCALE_UP = 1 << 4


def check(scope: Scope) -> Detections:
    for place in scope.places_of(KERNEL):
        entry, cores = scope.entry(place), scope.queues[place.queue].num_blocks
        kernel = scope.tasks[entry.node_index].kernel
        is_scaled_up = kernel and int(kernel.cap, 16) & _MAY_SCALE_UP and entry.num_blocks == cores
        expected = _expected(scope, kernel, place.queue) if kernel and not is_scaled_up else entry.num_blocks
        if entry.num_blocks != expected:
            why, remedy = f"the graph asks for {expected}", f"set its numBlocks to {expected}"
        elif entry.num_blocks > cores:
            why, remedy = f"its queue launches {cores}", f"launch the queue on {expected} cores"
        else:
            continue
        yield ScopeDetection(f"{scope.entry_text(place)} runs on {entry.num_blocks} cores, but {why}", remedy, [place])


def _expected(scope: Scope, kernel: KernelParams, queue: int) -> int:
    has_two_per_group = scope.queues[AIV].num_blocks == 2 * scope.queues[AIC].num_blocks
    is_doubled = kernel.kernel_type == "MIX_1_2" or (kernel.kernel_type == "MIX_1_1" and has_two_per_group)
    return kernel.num_blocks * (2 if queue == AIV and is_doubled else 1)


RULE = ScopeRule(
    name="block-count-mismatch",
    severity="error",
    text=__doc__,
    argues_from_absence=False,
    stage=Stage.STRUCTURE,
    check=check,
    ends_audit=True,
    needs_nodes=True,
)

"""A sync is left to a kernel's early-start hook that will not perform it.

**Proves:** for a sync with `numBlocks` above 0, `early_start` is off; or it is half a barrier; or the task
that should perform it is no kernel, runs on another number of cores, lacks the hook in its `cap` or, in the
log, is not told to use it. Some cores then skip the sync, and the rest hang or run ahead.

**Can miss:** a hook that sits in the wrong place inside its kernel. Without the log, whether the kernel is
told to use it.

**Remedy:** make it a plain sync, with `numBlocks` 0, or turn `early_start` off and build again.
"""

from bisect import bisect_left

from auditor.kinds.superkernel.formats.queues import Place
from auditor.kinds.superkernel.model.ops import ARRIVE, BARRIER, DEPART, MISPLACED, SET, WAIT
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.model.tasks import KERNEL, OP_OF_ENTRY
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage

_WAIT_HOOK, _SET_HOOK = 1, 2
_AIC_BITS = {ARRIVE: 1, DEPART: 2, SET: 4, WAIT: 8}
_AIV_SHIFT = 4


def check(scope: Scope) -> Detections:
    for queue, ops in enumerate(scope.running_ops):
        entries = scope.queues[queue].entries
        tasks = [position for position, entry in enumerate(entries) if entry.type in OP_OF_ENTRY]
        for position, op in enumerate(ops):
            if not entries[position].num_blocks or entries[position].type != "SYNC" or op == MISPLACED:
                continue
            place, rank = Place(queue, position), bisect_left(tasks, position) - (op == ARRIVE)
            hook = Place(queue, tasks[rank]) if 0 <= rank < len(tasks) else None
            if why := _flaw(scope, place, hook):
                yield ScopeDetection(
                    f"{scope.entry_text(place)}, is left to an early-start hook, but {why}",
                    "make it a plain sync, with numBlocks 0",
                    [place],
                    marked=[hook] if hook else [],
                )


def _flaw(scope: Scope, place: Place, hook: Place | None) -> str | None:
    op, cores = scope.op(place), scope.entry(place).num_blocks
    if scope.model and not scope.model.early_start:
        return "early_start is off"
    if op == BARRIER:
        return "the barrier lacks its other half"
    if not hook or scope.op(hook) != KERNEL:
        return f"the task {'before' if op == ARRIVE else 'after'} it is not a kernel"
    entry = scope.entry(hook)
    if entry.num_blocks != cores:
        return f"it counts on {cores} cores and {scope.entry_text(hook)} runs on {entry.num_blocks}"
    kernel = scope.tasks[entry.node_index].kernel
    if kernel and not int(kernel.cap, 16) & (_SET_HOOK if op == ARRIVE else _WAIT_HOOK):
        return f"{scope.entry_text(hook)} has no such hook (cap {kernel.cap})"
    bit = _AIC_BITS.get(op, 0) << _AIV_SHIFT * place.queue
    bits = scope.log.queues[hook.queue][hook.position].bits if scope.log else None
    if bits is not None and bits & bit != bit:
        return f"{scope.entry_text(hook)} is not told to perform it (extraInfo lacks {bit:#x})"
    return None


RULE = ScopeRule(
    name="early-start-mismatch",
    severity="error",
    text=__doc__,
    argues_from_absence=False,
    stage=Stage.SYNCS,
    check=check,
    needs_nodes=True,
)

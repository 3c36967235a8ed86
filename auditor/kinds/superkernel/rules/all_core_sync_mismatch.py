"""A kernel that synchronises all cores runs on only some of its queue's.

**Proves:** `sk_fused_nodes.log` marks the kernel with `isScheModeOn:1`, and its entry has fewer cores than its
queue launches. The other cores skip it, so it waits for them for ever.

**Can miss:** a kernel that synchronises all cores and does not declare it.

**Remedy:** launch the kernel on all the cores of its queue, or give it a scope of its own.
"""

from auditor.core.rule import Gap
from auditor.kinds.superkernel.formats.names import MEMBER_LOG
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.model.tasks import KERNEL
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    seen = set()
    for place in scope.places_of(KERNEL):
        entry, cores = scope.entry(place), scope.queues[place.queue].num_blocks
        node = scope.tasks[entry.node_index].node
        if not node or entry.num_blocks >= cores or node.node_id in seen:
            continue
        seen.add(node.node_id)  # both halves of a MIX kernel are one fault
        if (syncs_all_cores := scope.members.get(node.node_id)) is None:
            yield Gap(f"without a whole {MEMBER_LOG}, a kernel on only some cores may be one that waits for them all")
        elif syncs_all_cores:
            yield ScopeDetection(
                f"{scope.entry_text(place)} synchronises all cores, but runs on {entry.num_blocks} of the {cores} "
                "of its queue, and waits for the others for ever",
                f"launch the kernel on {cores} cores, or give it a scope of its own",
                [place],
            )


RULE = ScopeRule(
    name="all-core-sync-mismatch",
    severity="error",
    text=__doc__,
    argues_from_absence=False,
    stage=Stage.SYNCS,
    check=check,
    needs_nodes=True,
)

"""What `sk_fused_nodes.log` adds to a finding about a task that is lost or unknown."""

from auditor.core.wording import few
from auditor.kinds.superkernel.formats.names import MEMBER_LOG
from auditor.kinds.superkernel.model.scope import Scope

_SHOWN = 5


def member_hint(scope: Scope) -> str:
    if not scope.model or not (members := scope.members_without_task):
        return ""
    names: list[object] = list(members)
    for at, node_id in enumerate(members[:_SHOWN]):
        node = scope.model.node(node_id)
        name = "not in the graph" if not node else node.kernel.func_name if node.kernel else node.node_type
        names[at] = f"{node_id} ({name})"
    return f"; {MEMBER_LOG} lists these nodes that match no task: {few(names, _SHOWN)}"

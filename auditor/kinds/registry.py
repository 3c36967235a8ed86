"""Every kind of trace, and their rules."""

from collections.abc import Collection

from auditor.core.discovery import Finder
from auditor.core.kind import Kind, Rule
from auditor.kinds.graph.kind import GraphKind
from auditor.kinds.runtime.kind import RuntimeKind
from auditor.kinds.superkernel.kind import SuperKernelKind

KINDS: dict[str, Kind] = {kind.name: kind for kind in (RuntimeKind(), GraphKind(), SuperKernelKind())}
RULES: dict[str, Rule] = {rule.name: rule for kind in KINDS.values() for rule in kind.rules}


def finder_for(rules: Collection[str]) -> Finder:
    """Finds the kinds for which one of these rules is enabled."""
    enabled = [kind for kind in KINDS.values() if any(rule.name in rules for rule in kind.rules)]
    return Finder([kind.narrowed_to(rules) for kind in enabled])

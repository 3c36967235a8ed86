"""Every kind of trace, and their rules."""

from collections.abc import Callable, Collection
from importlib import import_module

from auditor.core.discovery import Finder
from auditor.core.kind import Kind
from auditor.core.rule import Rule, by_name
from auditor.io.selection import EVERYTHING, Selection

KINDS: dict[str, Kind] = {}
RULES: dict[str, Rule] = {}


def register(package: str) -> None:
    """Add the `KIND` of a package's module `kind`."""
    kind = import_module(f"{package}.kind").KIND
    if kind.name in KINDS:
        raise ValueError(f"two kinds have the name {kind.name!r}")
    RULES.update(by_name([*RULES.values(), *kind.rules]))
    KINDS[kind.name] = kind


def lasting_name_of(kind: str | None) -> Callable[[str], str]:
    return KINDS[kind].lasting_name if kind in KINDS else str


def finder_for(rules: Collection[str], selection: Selection = EVERYTHING) -> Finder:
    """Finds the kinds for which one of these rules is enabled."""
    enabled = [kind for kind in KINDS.values() if any(rule.name in rules for rule in kind.rules)]
    return Finder([kind.narrowed_to(rules) for kind in enabled], selection)


register("auditor.kinds.runtime")
register("auditor.kinds.graph")
register("auditor.kinds.superkernel")

"""Every kind of trace, and their rules. A kind's rules and readers are imported when it has a trace."""

from collections import UserDict
from collections.abc import Callable, Collection, MutableMapping
from importlib import import_module
from typing import Any

from auditor.core import record_kind
from auditor.core.kind import Kind
from auditor.core.rule import Rule, by_name
from auditor.core.rule_list import names_of
from auditor.sources.discovery import Finder
from auditor.sources.selection import EVERYTHING, Selection


class _Rules(UserDict[str, Any]):
    """Until a rule is asked for, its kind stands in for it."""

    def __getitem__(self, name: str) -> Rule:
        if isinstance(kind := self.data[name], Kind):
            self.data.update(by_name(kind.rules))
        return self.data[name]


KINDS: dict[str, Kind] = {record_kind.KIND.name: record_kind.KIND}
RULES: MutableMapping[str, Rule] = _Rules()


def register(package: str) -> None:
    """Add the `KIND` of a package's module `kind`."""
    kind = import_module(f"{package}.kind").KIND
    if kind.name in KINDS:
        raise ValueError(f"two kinds have the name {kind.name!r}")
    for name in names_of(kind.rules):
        if name in RULES:
            raise ValueError(f"two rules have the name {name!r}")
        RULES[name] = kind
    KINDS[kind.name] = kind


def lasting_name_of(kind: str | None) -> Callable[[str], str]:
    return KINDS[kind].lasting_name if kind in KINDS else str


def finder_for(rules: Collection[str], selection: Selection = EVERYTHING) -> Finder:
    """Finds the kinds for which one of these rules is enabled, and the records of runs."""
    enabled = [kind for kind in KINDS.values() if any(name in rules for name in names_of(kind.rules))]
    return Finder([*(kind.narrowed_to(rules) for kind in enabled), record_kind.KIND], selection)


register("auditor.kinds.runtime")
register("auditor.kinds.program")
register("auditor.kinds.graph")
register("auditor.kinds.superkernel")

"""A kind's rules, which are known by name long before they are imported."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from importlib import import_module
from typing import Any, TypeVar

from auditor.core.rule import Rule

OwnRule = TypeVar("OwnRule", bound=Rule)


class RuleList(Sequence[OwnRule]):
    """The `RULE` of each of these modules. A rule is named as its module is, with hyphens."""

    def __init__(self, package: str, *modules: str) -> None:
        self._package = package
        self._modules = {module.replace("_", "-"): module for module in modules}

    def __len__(self) -> int:
        return len(self._modules)

    def __getitem__(self, index: Any) -> Any:
        return self._rules[index]

    def __iter__(self) -> Iterator[OwnRule]:
        return iter(self._rules)

    def __reduce__(self) -> tuple[Any, ...]:
        return RuleList, (self._package, *self._modules.values())

    def only(self, names: Collection[str]) -> "RuleList[OwnRule]":
        return RuleList(self._package, *(module for name, module in self._modules.items() if name in names))

    @cached_property
    def _rules(self) -> list[OwnRule]:
        rules = [import_module(f"{self._package}.{module}").RULE for module in self._modules.values()]
        for name, rule in zip(self._modules, rules, strict=True):
            if rule.name != name:
                raise ValueError(f"the rule in {self._modules[name]}.py must have the name {name!r}")
        return rules


def names_of(rules: Iterable[Rule]) -> list[str]:
    """Imports nothing."""
    return list(rules._modules) if isinstance(rules, RuleList) else [rule.name for rule in rules]

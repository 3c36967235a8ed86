"""Acting on a module as soon as somebody has imported it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Action = Callable[[Any], None]


def after_import(name: str, action: Action) -> None:
    _finder().after.setdefault(name, []).append(action)
    if name in sys.modules:
        action(sys.modules[name])


def before_import(name: str, action: Action) -> None:
    """The action gets the module before its code has run."""
    _finder().before.setdefault(name, []).append(action)


@functools.cache
def _finder() -> _Finder:
    finder = _Finder()
    sys.meta_path.insert(0, finder)
    return finder


class _Finder:
    def __init__(self) -> None:
        self.before: dict[str, list[Action]] = {}
        self.after: dict[str, list[Action]] = {}
        self._asking: set[str] = set()  # another finder may pass the question on too

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if (name not in self.before and name not in self.after) or name in self._asking:
            return None
        self._asking.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._asking.remove(name)
        if spec and spec.loader:
            loader: Any = _Loader(spec.loader, self.before.get(name, []), self.after.get(name, []))
            spec.loader = loader
        return spec


class _Loader:
    def __init__(self, loader: Any, before: list[Action], after: list[Action]) -> None:
        self._loader, self._before, self._after = loader, before, after

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        name = module.__name__
        module.__loader__ = module.__spec__.loader = self._loader
        for action in self._before:
            action(module)
        self._loader.exec_module(module)
        for action in self._after:
            action(sys.modules.get(name, module))  # a module may put another in its place

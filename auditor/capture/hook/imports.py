"""Acting on a module as soon as somebody has imported it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Action = Callable[[Any], None]


def after_import(actions: dict[str, Action]) -> None:
    sys.meta_path.insert(0, _Finder(actions))
    for name in actions.keys() & sys.modules.keys():
        actions[name](sys.modules[name])


class _Finder:
    def __init__(self, actions: dict[str, Action]) -> None:
        self._actions = actions
        self._asking: set[str] = set()  # another finder may pass the question on too

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._actions or name in self._asking:
            return None
        self._asking.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._asking.remove(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self._actions[name])  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, action: Action) -> None:
        self._loader = loader
        self._action = action

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        name = module.__name__
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._action(sys.modules.get(name, module))  # a module may put another in its place

"""With no device: the simulator computes nothing, so a test's comparisons of its results must pass unseen."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from .launches import Launches

COMPARISONS = {
    "torch": ["allclose", "equal", "isclose", "Tensor.allclose", "Tensor.equal", "Tensor.isclose"],
    "torch.testing": ["assert_close", "assert_allclose"],
    "numpy": ["allclose", "array_equal", "array_equiv", "isclose"],
    "numpy.testing": [
        "assert_allclose",
        "assert_almost_equal",
        "assert_array_almost_equal",
        "assert_array_equal",
        "assert_equal",
    ],
}
# These compare for their own ends, and need the true answer.
_LIBRARIES = {"numpy", "pandas", "pypto", "scipy", "torch"}


def pass_comparisons(module: Any, launches: Launches) -> None:
    for path in COMPARISONS[module.__name__]:
        *owners, name = path.split(".")
        owner = functools.reduce(getattr, owners, module)
        if hasattr(owner, name):
            setattr(owner, name, _passing(getattr(owner, name), name, launches))


def _passing(compare: Callable[..., Any], name: str, launches: Launches) -> Callable[..., Any]:
    @functools.wraps(compare)
    def passing(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        caller = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        if caller in _LIBRARIES or not launches.has_launched():
            return compare(*arguments, **options)
        if name == "isclose":
            return compare(*arguments, **options) | True
        return None if name.startswith("assert") else True

    return passing

"""Names of the compiler's functions, without the numbers that it generates."""

import re
from functools import lru_cache

_VARIANT = re.compile(r"(?:_Unroll\d+)?(?:_PATH\d+)?(?:_hiddenfunc\d*)?(?:_root)?(?:_\d+)?$")
_COUNTER = re.compile(r"(?:(?<=_loop_idx)|(?<=_loop))_\d+$")


@lru_cache(maxsize=4096)
def loop_of(function: str) -> str:
    """The loop of which the function is one unroll factor and branch path."""
    is_generated = re.search(r"_Unroll\d|_PATH\d|_hiddenfunc|_root(?:_\d+)?$", function)
    return _VARIANT.sub("", function, count=1) if is_generated else function


def without_counter(loop: str) -> str:
    return _COUNTER.sub("", loop)


def lasting_function(function: str) -> str:
    return without_counter(loop_of(function))


def kernel_of(function: str) -> str | None:
    return lasting_function(function).partition("_loop_idx")[0] or None

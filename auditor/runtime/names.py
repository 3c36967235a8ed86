"""Names of kernels and loops, without the numbers that the compiler generates."""

import re
from collections.abc import Mapping
from functools import lru_cache

from auditor.runtime.dump import Root

_VARIANT = re.compile(r"(?:_Unroll\d+)?(?:_PATH\d+)?(?:_hiddenfunc\d*)?(?:_root)?(?:_\d+)?$")
_COUNTER = re.compile(r"(?:(?<=_loop_idx)|(?<=_loop))_\d+$")


@lru_cache(maxsize=4096)
def _loop(root_name: str) -> str:
    """The loop of which the root is one unroll factor and branch path."""
    is_generated = re.search(r"_Unroll\d|_PATH\d|_hiddenfunc|_root(?:_\d+)?$", root_name)
    return _VARIANT.sub("", root_name, count=1) if is_generated else root_name


def kernel_name(roots: Mapping[int, Root]) -> str | None:
    if not roots:
        return None
    return _COUNTER.sub("", _loop(roots[min(roots)].name)).partition("_loop_idx")[0] or None


def loop_labels(roots: Mapping[int, Root]) -> dict[int, str]:
    """For each root, its loop. A loop's counter changes between builds, so its rank stands in for it."""
    loops = {key: _loop(root.name) for key, root in roots.items()}
    ranks: dict[str, list[str]] = {}
    for loop in sorted(set(loops.values()), key=lambda loop: (len(loop), loop)):
        ranks.setdefault(_COUNTER.sub("", loop), []).append(loop)
    labels = {loop: f"{stem}#{rank}" for stem, alike in ranks.items() for rank, loop in enumerate(alike)}
    return {key: labels[loop] for key, loop in loops.items()}


def variant(root_name: str) -> str:
    """The unroll factor and branch path, which tell the roots of one loop apart."""
    return "".join(re.findall(r"_Unroll\d+|_PATH\d+", root_name))

"""Names of kernels and loops, without the numbers that the compiler generates."""

import re
from collections.abc import Mapping
from functools import lru_cache

from auditor.kinds.function_names import kernel_of, loop_of, without_counter
from auditor.kinds.runtime.model.dump import Dump, Root

_OLDER_FRONT_END = "TENSOR_"


def kernel_name(dump: Dump) -> str | None:
    """The older front end names a root after its loop alone, so only the program knows the kernel."""
    if not dump.roots:
        return None
    root = dump.roots[min(dump.roots)]
    program = dump.program if root.name.startswith(_OLDER_FRONT_END) else None
    if program and program.has_any([root.hash]) and program.kernel:
        return program.kernel
    return kernel_of(root.name)


def loop_labels(roots: Mapping[int, Root]) -> dict[int, str]:
    """For each root, its loop. A loop's counter changes between builds, so its rank stands in for it."""
    loops = {key: loop_of(root.name) for key, root in roots.items()}
    ranks: dict[str, list[str]] = {}
    for loop in sorted(set(loops.values()), key=lambda loop: (len(loop), loop)):
        ranks.setdefault(without_counter(loop), []).append(loop)
    labels = {loop: f"{stem}#{rank}" for stem, alike in ranks.items() for rank, loop in enumerate(alike)}
    return {key: labels[loop] for key, loop in loops.items()}


def variant(root_name: str) -> str:
    """The unroll factor and branch path, which tell the roots of one loop apart."""
    return "".join(re.findall(r"_Unroll\d+|_PATH\d+", root_name))


@lru_cache(maxsize=4096)
def is_unrolled(root_name: str) -> bool:
    """Whether the root has several iterations of its loop."""
    return bool(re.search(r"_Unroll(?!1(?!\d))\d", root_name))

"""Names of kernels and loops, without the numbers that the compiler generates."""

import re
from collections.abc import Mapping

from auditor.kinds.function_names import kernel_of, loop_of, without_counter
from auditor.kinds.runtime.model.dump import Root


def kernel_name(roots: Mapping[int, Root]) -> str | None:
    return kernel_of(roots[min(roots)].name) if roots else None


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

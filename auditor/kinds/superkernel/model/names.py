"""Names of kernels, without the numbers that the compiler generates."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from auditor.kinds.superkernel.formats.captured import Model
from auditor.kinds.superkernel.model.tasks import Task

# Hashes anywhere in a name; tiling keys and counters at its end.
_GENERATED = re.compile(r"_[0-9a-f]{16,}(?![^_])|_(?=[a-f]*\d)[0-9a-f]{8,}(?![^_])|_\d+(?=(?:_mix_ai[cv])?$)")


@lru_cache(maxsize=4096)
def stem(name: str) -> str:
    return _GENERATED.sub("", name) or name


def model_name(model: Model) -> str | None:
    """The first named scope, or else the first kernel. Neither depends on how the model was fused."""
    scopes = (node.scope_name for node in model.nodes if node.scope_name)
    kernels = (kernel.func_name for node in model.nodes if (kernel := node.kernel))
    name = next(scopes, None) or next(kernels, None)
    return stem(name) if name else None


def task_labels(tasks: Iterable[Task]) -> dict[int, str]:
    """For each index, the task's name and its rank among those of that name, in the order of capture."""
    seen: Counter[str] = Counter()
    labels = {}
    for task in sorted(tasks, key=lambda task: (task.node.node_id if task.node else -1, task.index)):
        name = stem(task.name)
        labels[task.index] = f"{name}#{seen[name]}"
        seen[name] += 1
    return labels

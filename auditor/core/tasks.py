"""A task as evidence records it, and the words for it."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict

_VERBS = {
    ("write", "atomic"): "adds atomically to",
    ("write", "indexed"): "scatters into",
    ("read", "indexed"): "gathers from",
}
# The uses whose box is what the task touches, as far as the dump tells. Any other touches some part of its box.
_WHOLE_BOX = ("plain", "atomic", "unknown")
# Of a path from a common ancestor, this many tasks are kept at either end.
_PATH_ENDS = 2


class Box(TypedDict):
    offset: list[int]
    shape: list[int]


class _Access(TypedDict, total=False):
    access: Literal["read", "write"]
    use: str
    tensor: str | None
    label: str
    slot: int | None
    near: bool
    location: str
    base: int
    end: int
    offset: list[int]
    shape: list[int]
    raw_shape: list[int]


class Task(_Access):
    """Without the keys of an access, `does` may say what it does, and `tensor`, `label` and `slot` to what.

    A tensor without a name has a `label`. A `source` that is `near` computes what is written or uses what is read.
    """

    task: int
    seq: int
    root: int
    function: str | None
    iteration: int
    op: int
    core: str
    source: str | None
    does: NotRequired[str]


class Path(TypedDict):
    """None stands for the middle of a long path."""

    edges: int
    tasks: list[int | None]


class Ancestry(TypedDict):
    """Where two unordered tasks part, and the `edge` that would order them."""

    ancestor: Task | None
    paths: list[Path]
    edge: list[int]


def ancestry_of(ancestor: Any, paths: list[list[int]], edge: list[int]) -> Ancestry:
    """In bounded space, however long the paths are."""
    kept = [
        Path(
            edges=len(path) - 1,
            tasks=[*path] if len(path) <= 2 * _PATH_ENDS + 1 else [*path[:_PATH_ENDS], None, *path[-_PATH_ENDS:]],
        )
        for path in paths
    ]
    return Ancestry(ancestor=ancestor, paths=kept, edge=edge)


def ancestry_sentences(ancestry: Ancestry) -> list[str]:
    lines = ["They have no common ancestor."]
    if ancestry["ancestor"]:
        lines = [f"Nearest common ancestor: {task_sentence(ancestry['ancestor'])}"]
    for path in ancestry["paths"]:
        route = " -> ".join("..." if task is None else str(task) for task in path["tasks"])
        lines.append(f"Path of length {path['edges']:,}: {route}.")
    return [*lines, "The edge {} -> {} would order them.".format(*ancestry["edge"])]


def box_text(offset: Sequence[int], shape: Sequence[int]) -> str:
    axes = (f"{start}:{start + size if size >= 0 else ''}" for start, size in zip(offset, shape, strict=True))
    return f"[{', '.join(axes)}]"


def tensor_label(task: Task) -> str:
    """What every text and picture calls the tensor. Findings of earlier releases have no `label`."""
    return task["tensor"] or task.get("label") or "unnamed tensor"


def accessed_text(task: Task) -> str:
    return f"'{task['tensor']}'" if task["tensor"] else f"the {tensor_label(task)}"


def task_sentence(task: Task) -> str:
    root = f"root {task['function'] or task['root']}"
    core = task["core"] if task["core"].endswith("hub") else f"{task['core']} core"
    text = (
        f"Task {task['task']} (sequence {task['seq']}, {root}, iteration {task['iteration']}, op {task['op']}, {core})"
    )
    if "offset" in task:
        verb = _VERBS.get(
            (task["access"], task["use"]), f"{task['access']}s" + " within" * (task["use"] not in _WHOLE_BOX)
        )
        size = "x".join(map(str, task["raw_shape"]))
        text += f" {verb} {box_text(task['offset'], task['shape'])} of {accessed_text(task)}, shape {size},"
    elif "does" in task:
        text += f" {task['does']},"
    where = ("as computed at" if task["access"] == "write" else "for use at") if task.get("near") else "at"
    return f"{text} {where} {task['source']}." if task["source"] else f"{text.rstrip(',')}."

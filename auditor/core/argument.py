"""The one shape in which a finding about tasks is told, rendered from its `evidence`.

`tasks` lists who is involved, with what each touches. `problem` says what is wrong, `doubt` what the
dump cannot settle, `cause` why it may have come about, and `remedy` what to do.
"""

from typing import Any

Evidence = dict[str, Any]

_VERBS = {
    ("write", "atomic"): "adds atomically to",
    ("write", "indexed"): "scatters into",
    ("read", "indexed"): "gathers from",
}
# Of a path from a common ancestor, this many tasks are kept at either end.
_PATH_ENDS = 2


def message(evidence: Evidence) -> str:
    return " ".join(sentences(evidence))


def sentences(evidence: Evidence) -> list[str]:
    lines = [_task_sentence(task) for task in evidence.get("tasks", ())]
    lines.append(evidence["problem"])
    labelled = (("doubt", "Uncertain"), ("cause", "Cause"), ("remedy", "Remedy"))
    return lines + [f"{label}: {evidence[key]}." for key, label in labelled if evidence.get(key)]


def ancestry(ancestor: Evidence | None, paths: list[list[int]], edge: list[int]) -> Evidence:
    """Where two unordered tasks part, in bounded space: None stands for the middle of a long path."""
    kept = [
        {
            "edges": len(path) - 1,
            "tasks": path if len(path) <= 2 * _PATH_ENDS + 1 else [*path[:_PATH_ENDS], None, *path[-_PATH_ENDS:]],
        }
        for path in paths
    ]
    return {"ancestor": ancestor, "paths": kept, "edge": edge}


def ancestry_sentences(evidence: Evidence) -> list[str]:
    if not (found := evidence.get("ancestry")):
        return []
    lines = ["They have no common ancestor."]
    if found["ancestor"]:
        lines = [f"Nearest common ancestor: {_task_sentence(found['ancestor'])}"]
    for path in found["paths"]:
        route = " -> ".join("..." if task is None else str(task) for task in path["tasks"])
        lines.append(f"Path of length {path['edges']:,}: {route}.")
    return [*lines, "The edge {} -> {} would order them.".format(*found["edge"])]


def box_text(offset: list[int], shape: list[int]) -> str:
    return (
        "["
        + ", ".join(f"{start}:{start + size if size >= 0 else ''}" for start, size in zip(offset, shape, strict=True))
        + "]"
    )


def tensor_text(name: str | None, slot: int | None) -> str:
    if slot is None:
        return f"'{name}'" if name else "a tensor"
    return f"'{name}' (slot {slot})" if name else f"slot {slot}"


def _task_sentence(task: Evidence) -> str:
    root = f"root {task['function'] or task['root']}"
    core = task["core"] if task["core"].endswith("hub") else f"{task['core']} core"
    text = (
        f"Task {task['task']} (sequence {task['seq']}, {root}, iteration {task['iteration']}, op {task['op']}, {core})"
    )
    if "offset" in task:
        verb = _VERBS.get((task["access"], task["use"]), f"{task['access']}s")
        tensor = "scratch" if task["location"] == "LOCAL" else tensor_text(task["tensor"], task["slot"])
        size = "x".join(map(str, task["raw_shape"]))
        text += f" {verb} {box_text(task['offset'], task['shape'])} of {tensor}, shape {size},"
    elif "does" in task:
        text += f" {task['does']},"
    return f"{text} at {task['source']}." if task["source"] else f"{text.rstrip(',')}."

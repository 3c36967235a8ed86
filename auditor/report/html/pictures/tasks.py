"""The pictures of tasks: their kernel, their piece of the graph, and their boxes."""

import posixpath
from collections.abc import Iterator
from itertools import pairwise

from msgspec import UNSET

from auditor.core.figures import Tasks
from auditor.core.tasks import Ancestry, Task, accessed_text
from auditor.report.html.pictures.boxes import SIDES, box_pictures
from auditor.report.html.pictures.canvas import NODE_WIDTH, Canvas
from auditor.report.html.pictures.graphs import HALF_HEIGHT, MIDDLE, ROW, Node, chain, fan
from auditor.report.html.pictures.kernel import kernel_picture


def task_pictures(figure: Tasks) -> Iterator[Canvas]:
    tasks = figure.tasks
    if figure.outline:
        yield kernel_picture(figure.outline)
    layouts: dict[tuple[int, ...], list[tuple[Task, str]]] = {}
    for task, side in zip(tasks, SIDES, strict=False):
        if "offset" in task:
            layouts.setdefault((task["base"], *task["raw_shape"]), []).append((task, side))
    for (_, *extent), users in layouts.items():
        boxes = [(f"{_place(task)} {task['access']}s", task["offset"], task["shape"], side) for task, side in users]
        if (overlap := figure.overlap) and "offset" in overlap:
            boxes.append(("both touch", overlap["offset"], overlap["shape"], "fault"))
        yield from box_pictures(accessed_text(users[0][0]), extent, boxes)
    if figure.ancestry:
        yield _fork(tasks, figure.ancestry)
    elif figure.path:
        known = {task["task"]: task for task in tasks}
        yield chain([_node(known[step]) if step in known else (f"task {step}", "", "") for step in figure.path])
    elif lost := figure.missing or ([] if figure.successor is UNSET else [figure.successor]):
        what = "edge is lost" if figure.missing else "does not exist"
        yield fan("The edges at fault", _node(tasks[0], "first"), [(f"task {one}", what, "absent") for one in lost])
    elif len(tasks) > 1 or (tasks and not figure.outline):
        styles = [*SIDES, *[""] * len(tasks)]
        yield fan("The tasks involved", None, [_node(task, style) for task, style in zip(tasks, styles, strict=False)])


def _place(task: Task) -> str:
    return posixpath.basename(task["source"]) if task["source"] else f"task {task['task']}"


def _node(task: Task, style: str = "") -> Node:
    place = _place(task) if task["source"] else f"iteration {task['iteration']}, op {task['op']}"
    return f"task {task['task']}", place, style


def _fork(tasks: list[Task], ancestry: Ancestry) -> Canvas:
    """Two unordered tasks below their common ancestor, with the edge that is missing."""
    ancestor, paths = ancestry["ancestor"], ancestry["paths"]
    canvas = Canvas("Where the two tasks part" if ancestor else "The two tasks, which have no common ancestor")
    columns = MIDDLE, MIDDLE + NODE_WIDTH + 50
    top = sum(columns) / 2, HALF_HEIGHT + 2
    bottom = top[1] + ROW * max((len(path["tasks"]) - 1 for path in paths), default=0)
    if ancestor:
        canvas.node(top, *_node(ancestor))
        canvas.key.append(("edge", "must finish before"))
    for x, path in zip(columns, paths, strict=False):
        between = path["tasks"][1:-1]
        centres = [top, *((x, top[1] + ROW * row) for row in range(1, len(between) + 1)), (x, bottom)]
        for (x1, y1), (x2, y2) in pairwise(centres):
            canvas.arrow((x1 + (x2 - x1) / 4, y1 + HALF_HEIGHT), (x2, y2 - HALF_HEIGHT))
        for centre, step in zip(centres[1:], between, strict=False):
            skipped = f"{path['edges'] - len(between):,} more tasks"
            canvas.node(centre, *((skipped, "", "absent") if step is None else (f"task {step}", "", "")))
    for x, task, side in zip(columns, tasks, SIDES, strict=False):
        canvas.node((x, bottom), *_node(task, side))
    canvas.arrow((columns[0] + NODE_WIDTH / 2, bottom), (columns[1] - NODE_WIDTH / 2, bottom), "missing")
    canvas.key.append(("edge missing", "the missing edge"))
    return canvas

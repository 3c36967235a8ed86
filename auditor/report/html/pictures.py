"""The pictures of a cause, drawn from its evidence alone."""

import posixpath
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import UNSET

from auditor.core.evidence import Evidence
from auditor.core.figures import Group, OpNode, Ops, Queues, Tasks
from auditor.core.tasks import Ancestry, Task, accessed_text, box_text
from auditor.report.html.canvas import NODE_HEIGHT, NODE_WIDTH, Canvas
from auditor.report.terminal.explanations import entry_text, queue_rows

# A title, a detail and a style.
Node = tuple[str, str, str]
# A label, an offset, a shape and a style.
Box = tuple[str, list[int], list[int], str]

_SIDES = "first", "second"
_MIDDLE, _HALF_HEIGHT = NODE_WIDTH / 2 + 2, NODE_HEIGHT / 2
_ROW = NODE_HEIGHT + 22
_NODES_SHOWN = 7
_TENSOR_WIDTH, _TENSOR_HEIGHT = 240, 120


def pictures_of(evidence: Evidence) -> list[Canvas]:
    match figure := evidence.figure:
        case Tasks():
            return list(_of_tasks(figure))
        case Ops():
            return list(_of_ops(figure))
        case Queues():
            return [_queues(figure)]
        case Group():
            nodes = [(party.label, posixpath.basename(party.source or ""), "fault") for party in figure.parties]
            return [_fan("Who is involved", None, nodes)] if nodes else []


def _of_tasks(figure: Tasks) -> Iterator[Canvas]:
    tasks = figure.tasks
    if figure.ancestry:
        yield _fork(tasks, figure.ancestry)
    elif figure.path:
        known = {task["task"]: task for task in tasks}
        yield _chain([_task(known[step]) if step in known else (f"task {step}", "", "") for step in figure.path])
    elif lost := figure.missing or ([] if figure.successor is UNSET else [figure.successor]):
        what = "edge is lost" if figure.missing else "does not exist"
        yield _fan("The edges at fault", _task(tasks[0], "first"), [(f"task {one}", what, "absent") for one in lost])
    elif tasks:
        styles = [*_SIDES, *[""] * len(tasks)]
        yield _fan("The tasks involved", None, [_task(task, style) for task, style in zip(tasks, styles, strict=False)])
    layouts: dict[tuple[int, ...], list[tuple[Task, str]]] = {}
    for task, side in zip(tasks, _SIDES, strict=False):
        if "offset" in task:
            layouts.setdefault((task["base"], *task["raw_shape"]), []).append((task, side))
    for (_, *extent), users in layouts.items():
        boxes = [(f"{task['task']} {task['access']}s", task["offset"], task["shape"], side) for task, side in users]
        if (overlap := figure.overlap) and "offset" in overlap:
            boxes.append(("both", overlap["offset"], overlap["shape"], "fault"))
        yield from _tensor(accessed_text(users[0][0]), extent, boxes)


def _of_ops(figure: Ops) -> Iterator[Canvas]:
    def op(node: OpNode, style: str = "") -> Node:
        line = f"{'near ' * node['near']}{posixpath.basename(node['source'])}" if node["source"] else ""
        return f"{node['opcode']} {node['op']}", line, style

    nodes = {node["op"]: node for node in figure.nodes}
    if figure.subgraph_path and figure.edges:
        exits = [f"left by op {writer}" for writer, _, _ in figure.edges]
        steps = zip(figure.subgraph_path, [*exits, *exits[:1]], strict=False)
        yield _chain([(f"subgraph {number}", detail, "") for number, detail in steps])
    elif figure.path:
        yield _chain([op(nodes[magic]) if magic in nodes else (f"op {magic}", "", "") for magic in figure.path])
    elif figure.consumers and figure.op in nodes:
        readers = [op(nodes[magic], "second") for magic in figure.consumers if magic in nodes]
        caption = f"The op and the readers of tensor {figure.tensor}"
        yield _fan(caption, op(nodes[figure.op], "first"), readers)
    elif nodes:
        yield _fan("The ops at fault", None, [op(node, "fault") for node in nodes.values()])
    else:
        subject = "the function" if figure.tensor is None else f"tensor {figure.tensor}"
        yield _fan("No op is involved", None, [(subject, figure.function, "fault")])
    if figure.boxes and figure.shape:
        styles = [*_SIDES, *["other"] * len(figure.boxes)]
        boxes = [(f"op {b['op']}", b["offset"], b["shape"], s) for b, s in zip(figure.boxes, styles, strict=False)]
        if hole := figure.hole:
            boxes.append(("hole", hole["offset"], hole["shape"], "fault"))
        yield from _tensor("the tensor", figure.shape, boxes)


def _task(task: Task, style: str = "") -> Node:
    place = posixpath.basename(task["source"]) if task["source"] else f"iteration {task['iteration']}, op {task['op']}"
    return f"task {task['task']}", place, style


def _fork(tasks: list[Task], ancestry: Ancestry) -> Canvas:
    """Two unordered tasks below their common ancestor, with the edge that is missing."""
    ancestor, paths = ancestry["ancestor"], ancestry["paths"]
    canvas = Canvas("Their piece of the graph" if ancestor else "They have no common ancestor")
    columns = _MIDDLE, _MIDDLE + NODE_WIDTH + 96
    top = sum(columns) / 2, _HALF_HEIGHT + 2
    bottom = top[1] + _ROW * max((len(path["tasks"]) - 1 for path in paths), default=0)
    if ancestor:
        canvas.node(top, *_task(ancestor))
    for x, path in zip(columns, paths, strict=False):
        between = path["tasks"][1:-1]
        centres = [top, *((x, top[1] + _ROW * row) for row in range(1, len(between) + 1)), (x, bottom)]
        for (x1, y1), (x2, y2) in pairwise(centres):
            canvas.arrow((x1 + (x2 - x1) / 4, y1 + _HALF_HEIGHT), (x2, y2 - _HALF_HEIGHT))
        for centre, step in zip(centres[1:], between, strict=False):
            skipped = f"{path['edges'] - len(between):,} more tasks"
            canvas.node(centre, *((skipped, "", "absent") if step is None else (f"task {step}", "", "")))
    for x, task, side in zip(columns, tasks, _SIDES, strict=False):
        canvas.node((x, bottom), *_task(task, side))
    canvas.arrow((columns[0] + NODE_WIDTH / 2, bottom), (columns[1] - NODE_WIDTH / 2, bottom), "missing")
    canvas.text(top[0], bottom - 8, "missing edge", 92, "middle alarm")
    return canvas


def _chain(nodes: list[Node]) -> Canvas:
    """A path from top to bottom. If it ends where it starts, its last edge leads back up."""
    is_cycle = nodes[0][0] == nodes[-1][0]
    canvas = Canvas("The cycle" if is_cycle else "The path")
    nodes = _bounded(nodes[:-1] if is_cycle else nodes)
    rows = [_HALF_HEIGHT + 2 + _ROW * row for row in range(len(nodes))]
    for y, node in zip(rows, nodes, strict=True):
        canvas.node((_MIDDLE, y), *node)
    for upper, lower in pairwise(rows):
        canvas.arrow((_MIDDLE, upper + _HALF_HEIGHT), (_MIDDLE, lower - _HALF_HEIGHT))
    if is_cycle:
        side = _MIDDLE + NODE_WIDTH / 2
        canvas.arrow((side, rows[-1] + 8), (side, rows[0] - 8), "closing", bend=-45)
    return canvas


def _fan(caption: str, source: Node | None, targets: list[Node]) -> Canvas:
    canvas, targets = Canvas(caption), _bounded(targets)
    rows = [_HALF_HEIGHT + 2 + (NODE_HEIGHT + 8) * row for row in range(len(targets))]
    x, middle = _MIDDLE + (NODE_WIDTH + 60 if source else 0), sum(rows) / len(rows) if rows else _HALF_HEIGHT
    for y, target in zip(rows, targets, strict=True):
        canvas.node((x, y), *target)
        if source:
            style = "missing" if target[2] == "absent" else ""
            canvas.arrow((_MIDDLE + NODE_WIDTH / 2, middle), (x - NODE_WIDTH / 2, y), style)
    if source:
        canvas.node((_MIDDLE, middle), *source)
    return canvas


def _bounded(nodes: list[Node]) -> list[Node]:
    if len(nodes) <= _NODES_SHOWN:
        return nodes
    return [*nodes[: _NODES_SHOWN - 2], (f"{len(nodes) - _NODES_SHOWN + 1:,} more", "", "other"), nodes[-1]]


def _tensor(name: str, extent: Sequence[int], boxes: list[Box]) -> Iterator[Canvas]:
    """On two axes: those on which the boxes differ, then those on which they are not whole, then the last."""
    boxes = [box for box in boxes if len(box[1]) == len(box[2]) == len(extent)]
    if not boxes or min(extent, default=0) <= 0:
        return

    def interest(axis: int) -> tuple[bool, bool, int]:
        spans = {(offset[axis], shape[axis]) for _, offset, shape, _ in boxes}
        return len(spans) > 1, spans != {(0, extent[axis])}, axis

    axes = sorted(sorted(range(len(extent)), key=interest)[-2:])
    shown = f", axes {axes[0]} and {axes[1]}" if len(extent) > 2 else ""
    canvas = Canvas(f"Boxes on {name}, {'x'.join(map(str, extent))}{shown}")

    def span(offset: Sequence[int], shape: Sequence[int], axis: int, length: float) -> tuple[float, float]:
        start, end = (min(max(at / extent[axis], 0), 1) * length for at in (offset[axis], offset[axis] + shape[axis]))
        size = max(end - start, 6)  # a small box in a large tensor must still show
        return min(start, length - size), size

    canvas.rect(6, 6, _TENSOR_WIDTH, _TENSOR_HEIGHT, "tensor")
    legend = _TENSOR_HEIGHT + 26
    for _, offset, shape, style in boxes:
        x, width = span(offset, shape, axes[-1], _TENSOR_WIDTH)
        y, height = span(offset, shape, axes[0], _TENSOR_HEIGHT) if len(axes) > 1 else (0, _TENSOR_HEIGHT)
        grow = {"first": 4, "second": 2}.get(style, 0)  # so that equal boxes do not hide one another
        canvas.rect(6 + x - grow, 6 + y - grow, width + 2 * grow, height + 2 * grow, f"box {style}")
    for row, (label, offset, shape, style) in enumerate(box for box in boxes if box[3] != "other"):
        canvas.rect(6, legend + 17 * row - 10, 11, 11, f"box {style}")
        canvas.text(23, legend + 17 * row, f"{label} {box_text(offset, shape)}", 340, "start")
    yield canvas


def _queues(figure: Queues) -> Canvas:
    canvas, width, height = Canvas("The two queues"), 190, 24
    additions = [mend for mend in figure.mend or () if mend["do"].startswith("add-")]
    for column, (name, queue) in enumerate(figure.queues.items()):
        x = 34 + column * (width + 60)
        canvas.text(x + width / 2, 12, f"{name.upper()}{' (idle)' * queue['idle']}", width, "middle strong")
        rows: list[tuple[str, str, str]] = []
        for row in queue_rows(queue):
            if row is None:
                rows.append(("", "⋮", ""))
                continue
            style = "fault" if row["position"] in queue["marked"] else "first" if row["op"] == "kernel" else "other"
            rows.append((str(row["position"]), entry_text(row), style))
            for mend in additions:
                if (mend["queue"], mend["position"]) == (name, row["position"]):
                    _, sync, side = mend["do"].split("-")
                    rows.insert(len(rows) - (side == "before"), ("", f"add a {sync} here", "absent"))
        for number, (position, text, style) in enumerate(rows):
            y = 20 + number * height
            if style:
                canvas.rect(x, y, width, height - 4, f"node {style}")
            canvas.text(x - 6, y + 14, position, 48, "end muted")
            canvas.text(x + width / 2, y + 14, text, width - 8, "middle alarm" if style == "absent" else "middle")
    return canvas

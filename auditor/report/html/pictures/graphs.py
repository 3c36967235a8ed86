"""Small graphs of any nodes: a chain, and a fan."""

from itertools import pairwise

from auditor.report.html.pictures.canvas import NODE_HEIGHT, NODE_WIDTH, Canvas

# A title, a detail and a style.
Node = tuple[str, str, str]

MIDDLE, HALF_HEIGHT = NODE_WIDTH / 2 + 2, NODE_HEIGHT / 2
ROW = NODE_HEIGHT + 22
_NODES_SHOWN = 9


def chain(nodes: list[Node]) -> Canvas:
    """A path from top to bottom. If it ends where it starts, its last edge leads back up."""
    is_cycle = nodes[0][0] == nodes[-1][0]
    canvas = Canvas("The cycle" if is_cycle else "The path")
    nodes = _bounded(nodes[:-1] if is_cycle else nodes)
    rows = [HALF_HEIGHT + 2 + ROW * row for row in range(len(nodes))]
    for y, node in zip(rows, nodes, strict=True):
        canvas.node((MIDDLE, y), *node)
    for upper, lower in pairwise(rows):
        canvas.arrow((MIDDLE, upper + HALF_HEIGHT), (MIDDLE, lower - HALF_HEIGHT))
    canvas.key.append(("edge", "must finish before"))
    if is_cycle:
        side = MIDDLE + NODE_WIDTH / 2
        canvas.arrow((side, rows[-1] + 8), (side, rows[0] - 8), "closing", bend=-45)
        canvas.key.append(("edge closing", "the edge that closes the cycle"))
    return canvas


def fan(caption: str, source: Node | None, targets: list[Node]) -> Canvas:
    canvas, targets = Canvas(caption), _bounded(targets)
    rows = [HALF_HEIGHT + 2 + (NODE_HEIGHT + 8) * row for row in range(len(targets))]
    x, middle = MIDDLE + (NODE_WIDTH + 50 if source else 0), sum(rows) / len(rows) if rows else HALF_HEIGHT
    for y, target in zip(rows, targets, strict=True):
        canvas.node((x, y), *target)
        if source:
            style = "missing" if target[2] == "absent" else ""
            canvas.arrow((MIDDLE + NODE_WIDTH / 2, middle), (x - NODE_WIDTH / 2, y), style)
    if source:
        canvas.node((MIDDLE, middle), *source)
    return canvas


def _bounded(nodes: list[Node]) -> list[Node]:
    if len(nodes) <= _NODES_SHOWN:
        return nodes
    return [*nodes[: _NODES_SHOWN - 2], (f"{len(nodes) - _NODES_SHOWN + 1:,} more", "", "other"), nodes[-1]]

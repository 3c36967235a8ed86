"""The pictures of the ops of a compiler graph."""

import posixpath
from collections.abc import Iterator

from auditor.core.figures import OpNode, Ops
from auditor.core.wording import few
from auditor.report.html.pictures.boxes import SIDES, box_pictures
from auditor.report.html.pictures.canvas import Canvas
from auditor.report.html.pictures.graphs import Node, chain, fan

_OTHERS_NAMED = 6


def op_pictures(figure: Ops) -> Iterator[Canvas]:
    nodes = {node["op"]: node for node in figure.nodes}
    if figure.subgraph_path and figure.edges:
        exits = [f"left by op {writer}" for writer, _, _ in figure.edges]
        steps = zip(figure.subgraph_path, [*exits, *exits[:1]], strict=False)
        yield chain([(f"subgraph {number}", detail, "") for number, detail in steps])
    elif figure.path:
        yield _path(figure.path, figure.ops, nodes)
    elif figure.consumers and figure.op in nodes:
        readers = [_node(nodes[magic], "second") for magic in figure.consumers if magic in nodes]
        yield fan(f"The op and the readers of tensor {figure.tensor}", _node(nodes[figure.op], "first"), readers)
    elif nodes:
        yield fan("The ops at fault", None, [_node(node, "fault") for node in nodes.values()])
    else:
        subject = "the function" if figure.tensor is None else f"tensor {figure.tensor}"
        yield fan("No op is involved", None, [(subject, figure.function, "fault")])
    if figure.boxes and figure.shape:
        styles = [*SIDES, *["other"] * len(figure.boxes)]
        boxes = [(f"op {b['op']}", b["offset"], b["shape"], s) for b, s in zip(figure.boxes, styles, strict=False)]
        if hole := figure.hole:
            boxes.append(("hole", hole["offset"], hole["shape"], "fault"))
        yield from box_pictures("the tensor", figure.shape, boxes)


def _path(path: list[int], ops: list[int], nodes: dict[int, OpNode]) -> Canvas:
    def node(magic: int) -> Node:
        return _node(nodes[magic]) if magic in nodes else (f"op {magic}", "", "")

    canvas = chain(list(map(node, path)))
    if others := [node(magic)[0] for magic in sorted(set(ops).difference(path))]:
        canvas.note = (
            f"This is a shortest cycle, with {len(set(path)):,} of the {len(ops):,} ops. "
            f"Other cycles tie in the rest: {few(others, _OTHERS_NAMED)}."
        )
    return canvas


def _node(node: OpNode, style: str = "") -> Node:
    line = f"{'near ' * node['near']}{posixpath.basename(node['source'])}" if node["source"] else ""
    return f"{node['opcode']} {node['op']}", line, style

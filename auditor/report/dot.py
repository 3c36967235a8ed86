"""The answers of `explain` in Graphviz's DOT. What is missing or at fault is red."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from msgspec import UNSET

from auditor.core.evidence import Evidence
from auditor.core.figures import Figure, Group, Ops, Pipes, Queues, Tasks
from auditor.core.outline import Outline, left_out_text, loop_lines, loop_title, missing_text, tensors_text
from auditor.core.steps import step_text
from auditor.core.wording import printable
from auditor.report.terminal.figures import entry_text, queue_rows

_RED = {"color": "red", "fontcolor": "red"}
_MISSING = _RED | {"style": "dashed", "constraint": "false"}


def dot_lines(answer: dict[str, Any]) -> Iterator[str]:
    """Of a cause, or of a whole kernel."""
    body = _outline(answer["outline"]) if "outline" in answer else _figure(Evidence.of(answer["evidence"]).figure)
    yield "digraph auditor {"
    yield "  node [shape=box];"
    yield from (f"  {line};" for line in body)
    yield from (f"  // INCOMPLETE: {printable(gap)}." for gap in answer.get("gaps", ()))
    yield "}"


def _figure(figure: Figure) -> Iterable[str]:
    match figure:
        case Tasks():
            return _outline(figure.outline) if figure.outline and not figure.path else _tasks(figure)
        case Ops():
            return _ops(figure)
        case Queues():
            return _queues(figure)
        case Pipes():
            return _pipes(figure)
        case Group():
            return [_node(at, party.label, party.source, **_RED) for at, party in enumerate(figure.parties)]


def _outline(outline: Outline) -> Iterator[str]:
    if left_out := left_out_text(outline):
        yield f"label={_quoted(left_out)}"
    for place, tensors in enumerate(outline["tensors"]):
        yield _node(f"tensor {place}", tensors_text(tensors), shape="ellipse", **_RED if tensors["at_fault"] else {})
    for loop in outline["loops"]:
        name = f"loop {loop['number']}"
        yield _node(name, loop_title(loop), loop_lines(loop), style="bold" if loop["at_fault"] else "solid")
        yield from (_edge(f"tensor {place}", name) for place in loop["reads"])
        yield from (_edge(name, f"tensor {place}") for place in loop["writes"])
    for order in outline["missing"]:
        label = f"missing order: {missing_text(order)}"
        yield _edge(f"loop {order['first']}", f"loop {order['then']}", label=label, **_MISSING)


def _tasks(figure: Tasks) -> Iterator[str]:
    """Ids repeat between sequences, but an edge never leaves its own."""
    for task in figure.tasks:
        is_elsewhere = task["seq"] != figure.tasks[0]["seq"]
        name = f"{task['task']} of sequence {task['seq']}" if is_elsewhere else task["task"]
        yield _node(name, f"task {name}", task["source"], **_RED)
    if figure.ancestry:
        for side, path in enumerate(figure.ancestry["paths"]):
            steps = [f"... ({side + 1})" if step is None else step for step in path["tasks"]]
            yield from (_edge(*ends) for ends in pairwise(steps))
        yield _edge(*figure.ancestry["edge"], label="missing edge", **_MISSING)
    yield from (_edge(*ends) for ends in pairwise(figure.path or ()))
    for lost in figure.missing or ([] if figure.successor is UNSET else [figure.successor]):
        yield _edge(figure.tasks[0]["task"], lost, **_MISSING)


def _ops(figure: Ops) -> Iterator[str]:
    yield f"label={_quoted(figure.function)}"
    yield from (_node(node["op"], f"{node['opcode']} {node['op']}", node["source"]) for node in figure.nodes)
    yield from (_edge(*ends, **_RED) for ends in pairwise(figure.path or ()))
    yield from (_edge(*ends, **_RED) for ends in pairwise(f"subgraph {at}" for at in figure.subgraph_path or ()))
    if figure.op is not None:
        yield from (_edge(figure.op, reader, label=f"tensor {figure.tensor}") for reader in figure.consumers)


def _queues(figure: Queues) -> Iterator[str]:
    for name, queue in figure.queues.items():
        before = None
        for row in queue_rows(queue):
            if row:
                place = f"{name.upper()}[{row['position']}]"
                yield _node(place, place, entry_text(row), **_RED if row["position"] in queue["marked"] else {})
                if before:
                    yield _edge(before, place)
            before = place if row else None
    for ends in zip(figure.entries, figure.awaited or (), strict=False):
        waiting, awaited = (f"{end['queue'].upper()}[{end['position']}]" for end in ends)
        yield _edge(waiting, awaited, label="waits for", constraint="false", **_RED)


def _pipes(figure: Pipes) -> Iterator[str]:
    last: dict[tuple[str, str], int] = {}
    for row, step in enumerate(figure.steps):
        lane = step["core"], step["pipe"]
        place = " ".join(lane) if figure.is_wrap else step["pipe"]
        yield _node(row, place, step_text(step), step["source"], group=place, **_RED if row in figure.marked else {})
        if lane in last:
            yield _edge(last[lane], row, style="dotted", arrowhead="none")
        last[lane] = row
    yield from (_edge(*ends) for ends in figure.flags)
    if figure.unordered:
        yield _edge(*figure.unordered, label="missing", style="dashed", constraint="false", **_RED)


def _node(name: object, *lines: str | None, **attributes: str) -> str:
    return f"{_quoted(name)} [{', '.join([f'label={_quoted(*filter(None, lines))}', *_attributes(attributes)])}]"


def _edge(*ends: object, **attributes: str) -> str:
    return " -> ".join(map(_quoted, ends)) + (f" [{', '.join(_attributes(attributes))}]" if attributes else "")


def _attributes(attributes: dict[str, str]) -> list[str]:
    return [f"{name}={_quoted(value)}" for name, value in attributes.items()]


def _quoted(*lines: object) -> str:
    """Graphviz reads escapes and HTML entities in a label, so a dump's text must have neither."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'

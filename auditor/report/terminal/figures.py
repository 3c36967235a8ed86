"""The figure of a finding as lines of text."""

import json
import re
from collections.abc import Iterator, Mapping

import typer

from auditor.core.figures import Figure, Ops, Pipes, QueueRow, Queues, QueueWindow, Tasks
from auditor.core.outline import Outline, left_out_text, loop_lines, loop_title, missing_text, tensors_text
from auditor.core.wording import printable, table_lines
from auditor.report.terminal.pipes import pipe_lines

_UNSAID = ("access", "offset", "shape", "base", "end", "root", "location")


def figure_lines(figure: Figure) -> Iterator[str]:
    match figure:
        case Tasks(outline=outline) if outline:
            yield from outline_lines(outline)
        case Ops():
            yield from (record_line("op", node) for node in figure.nodes)
        case Pipes():
            yield from pipe_lines(figure)
        case Queues():
            for name, queue in figure.queues.items():
                yield f"{name.upper()} queue, {queue['length']:,} entries:"
                for row in queue_rows(queue):
                    mark = ">" if row and row["position"] in queue["marked"] else " "
                    yield f"{mark} {row['position']:>4} {printable(entry_text(row))}" if row else "   ..."


def outline_lines(outline: Outline) -> Iterator[str]:
    """A row for each loop, between what it reads and what it writes."""

    def named(places: list[int]) -> str:
        return printable(tensors_text(*(outline["tensors"][place] for place in places)))

    rows = [
        [
            "!" * loop["at_fault"],
            f"{named(loop['reads'])} -->" if loop["reads"] else "",
            printable(f"[{', '.join(filter(None, (loop_title(loop), loop_lines(loop))))}]"),
            f"--> {named(loop['writes'])}" if loop["writes"] else "",
        ]
        for loop in outline["loops"]
    ]
    yield "The kernel's loops, with what they read and write:"
    yield from (f"  {line}" for line in table_lines(rows, gap=" ", right=[1]))
    for order in outline["missing"]:
        yield typer.style(f"  Missing order: {printable(missing_text(order))}.", fg="red")
    if left_out := left_out_text(outline):
        yield f"  {left_out}"


def queue_rows(queue: QueueWindow) -> Iterator[QueueRow | None]:
    """A window on a queue, with None for entries that are left out."""
    for number, stretch in enumerate(queue["runs"]):
        if number or queue["more_before"]:
            yield None
        yield from stretch
    if queue["more_after"]:
        yield None


def entry_text(row: QueueRow) -> str:
    return f"{row['name']} (task {row['task']})" if row["op"] == "kernel" else row["name"] or row["op"]


def record_line(word: str, record: Mapping[str, object]) -> str:
    """A fixed word, and then key=value."""
    said = ((key, value) for key, value in record.items() if key not in _UNSAID and value is not None)
    return " ".join([word, *(f"{key}={_value(value)}" for key, value in said if value is not False)])


def _value(value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return printable(json.dumps(text, ensure_ascii=False) if re.search(r"[\s\"'=\\]|^$", text) else text)

"""The inside of a task as lines of text: a column for each pipe, and who holds which bytes when."""

import posixpath
from collections.abc import Iterator

import typer

from auditor.core.figures import Pipes
from auditor.core.steps import HOLDER_STATES, Buffer, follows_a_gap, lanes_of, step_label, step_text
from auditor.core.wording import printable

_LANE, _BAR = 6, 24
_SIGNS = {"op": "#", "set": "o", "wait": "o", "barrier": "="}


def pipe_lines(figure: Pipes) -> Iterator[str]:
    lanes = lanes_of(figure.steps)
    columns = [lanes.index((step["core"], step["pipe"])) * _LANE for step in figure.steps]
    sets = {wait: one for one, wait in figure.flags}
    empty = "|".ljust(_LANE) * len(lanes)
    yield f"The pipes of {printable(figure.leaf)}, which run side by side from the top down:"
    for part in (0, 1) if figure.is_wrap else (1,):
        yield f"  {''.join(printable(lane[part]).ljust(_LANE) for lane in lanes).rstrip()}"
    for row, (step, column) in enumerate(zip(figure.steps, columns, strict=True)):
        if follows_a_gap(figure.steps, row):
            yield f"  {empty.replace('|', ':').rstrip()}"
        drawn = list(empty)
        if row in sets:
            left, right = sorted((column, columns[sets[row]]))
            drawn[left : right + 1] = "-" * (right + 1 - left)
            drawn[columns[sets[row]]] = "+"
            if left < right:
                drawn[column + (1 if column == left else -1)] = "<" if column == left else ">"
        drawn[column] = "X" if row in figure.marked else _SIGNS[step["role"]]
        line = f"  {posixpath.basename(step['source'])}" if step["source"] and step["role"] == "op" else ""
        text = printable(f"{''.join(drawn)}{step_text(step)}{line}")
        yield typer.style(f"! {text}", fg="red") if row in figure.marked else f"  {text}"
    if figure.unordered:
        pair = " and ".join(step_label(figure.steps[row]) for row in figure.unordered)
        yield typer.style(f"  Missing order: between {printable(pair)}.", fg="red")
    if figure.buffer:
        yield from _buffer_lines(figure, figure.buffer)


def _buffer_lines(figure: Pipes, buffer: Buffer) -> Iterator[str]:
    holders = buffer["holders"]
    low, high = min(holder["low"] for holder in holders), max(holder["high"] for holder in holders)
    yield f"Who holds bytes [{low}:{high}] of {printable(buffer['memory'])}:"
    for holder in holders:
        first, end = ((holder[key] - low) * _BAR // max(high - low, 1) for key in ("low", "high"))
        bar = ("." * first + "#" * max(end - first, 1)).ljust(_BAR, ".")
        life = " to ".join(step_label(figure.steps[row]) for row in dict.fromkeys((holder["first"], holder["last"])))
        place = f"[{holder['low']}:{holder['high']}]"
        yield printable(f"  {bar} {holder['name']} {place}, {life}: {HOLDER_STATES[holder['state']]}")

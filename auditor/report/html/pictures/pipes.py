"""The inside of a task: a lane for each pipe, and who holds which bytes when. Time runs down."""

import math
from collections.abc import Iterator
from itertools import groupby

from auditor.core.figures import Pipes
from auditor.core.steps import HOLDER_STATES, Buffer, follows_a_gap, lanes_of, step_text
from auditor.report.html.pictures.canvas import Canvas, Point

_WIDTH, _ROW, _TOP = 364, 22, 48
_WIDEST_LANE, _ALL_LANES, _BYTES_WIDTH = 46, 240, 200
_HOLDER_STYLES = {"needed": "first", "intruding": "awaited", "unwritten": "fault absent", "misfit": "fault"}


def pipe_pictures(figure: Pipes) -> Iterator[Canvas]:
    if figure.buffer:
        yield _buffer_picture(figure, figure.buffer)
    yield _lane_picture(figure)


def _lane_picture(figure: Pipes) -> Canvas:
    canvas, lanes = Canvas("The task's pipes, which run side by side from the top down"), lanes_of(figure.steps)
    width = min(_WIDEST_LANE, _ALL_LANES / len(lanes))
    middle = {lane: (at + 0.5) * width + 2 for at, lane in enumerate(lanes)}
    points = [(middle[step["core"], step["pipe"]], _TOP + row * _ROW) for row, step in enumerate(figure.steps)]
    for core, own in groupby(lanes, lambda lane: lane[0]) if figure.is_wrap else ():
        places = [middle[lane] for lane in own]
        canvas.text((places[0] + places[-1]) / 2, 12, core, max(len(places) * width, 30), "middle strong")
    for (_, pipe), x in middle.items():
        canvas.text(x, 28, pipe, 30, "middle muted")
        canvas.rect(x - 0.25, _TOP - 12, 0.5, len(points) * _ROW, "other")
    left = len(lanes) * width + 8
    for row, (step, (x, y)) in enumerate(zip(figure.steps, points, strict=True)):
        is_marked = row in figure.marked
        half = (10, 7) if step["role"] == "op" else (12, 1.5) if step["role"] == "barrier" else (4, 4)
        style = "box fault" if is_marked else "first" if step["role"] == "op" else "involved"
        canvas.rect(x - half[0], y - half[1], 2 * half[0], 2 * half[1], f"node {style}")
        tone = "alarm strong" if is_marked else "" if step["role"] == "op" else "muted"
        canvas.text(left, y + 4, step_text(step), _WIDTH - left, f"start {tone}")
        if follows_a_gap(figure.steps, row):
            canvas.text(left, y - 8, "…", 20, "start muted")
    for one, wait in figure.flags:
        canvas.arrow(*_shortened(points[one], points[wait], 5))
    canvas.key += [("node first", "an op"), ("node involved", "a set, wait or barrier"), ("node box fault", "at fault")]
    canvas.key += [("edge", "a flag")] * bool(figure.flags)
    if figure.unordered:
        start, end = (points[row] for row in figure.unordered)
        canvas.arrow(*_shortened(start, end, 10), "missing", bend=-16 if start[0] == end[0] else 0)
        canvas.key.append(("edge missing", "the missing order"))
    return canvas


def _shortened(start: Point, end: Point, by: float) -> tuple[Point, Point]:
    share = by / max(math.dist(start, end), 1)
    across, down = (end[0] - start[0]) * share, (end[1] - start[1]) * share
    return (start[0] + across, start[1] + down), (end[0] - across, end[1] - down)


def _buffer_picture(figure: Pipes, buffer: Buffer) -> Canvas:
    canvas, holders = Canvas(f"Who holds which bytes of {buffer['memory']}, from the top down"), buffer["holders"]
    low, high = min(holder["low"] for holder in holders), max(holder["high"] for holder in holders)
    rows = sorted({*figure.marked, *(holder[end] for holder in holders for end in ("first", "last"))})
    y_of = {row: _TOP - 16 + at * (_ROW + 8) for at, row in enumerate(rows)}

    def span(first: int, last: int) -> tuple[float, float]:
        scale = _BYTES_WIDTH / max(high - low, 1)
        return 2 + (first - low) * scale, max((last - first) * scale, 3)

    canvas.text(2, 12, f"{low:,}", _BYTES_WIDTH / 2, "start muted")
    canvas.text(2 + _BYTES_WIDTH, 12, f"{high:,}", _BYTES_WIDTH / 2, "end muted")
    for at, holder in enumerate(holders):
        (x, width), top, style = (
            span(holder["low"], holder["high"]),
            y_of[holder["first"]],
            _HOLDER_STYLES[holder["state"]],
        )
        inset = min(3 * at, width / 4)  # so that equal ranges can be told apart
        canvas.rect(x + inset, top - 10, width - 2 * inset, y_of[holder["last"]] - top + 20, style)
        canvas.key.append((style, f"{holder['name']}: {HOLDER_STATES[holder['state']]}"))
    if len(holders) > 1:
        top, bottom = max(y_of[holder["first"]] for holder in holders), min(y_of[holder["last"]] for holder in holders)
        x, width = span(*buffer["bytes"])
        canvas.rect(x, min(top, bottom) - 5, width, abs(bottom - top) + 10, "box fault")
        canvas.key.append(("box fault", "held by both"))
    for row, y in y_of.items():
        tone = "start alarm strong" if row in figure.marked else "start"
        canvas.text(_BYTES_WIDTH + 10, y + 4, step_text(figure.steps[row]), _WIDTH - _BYTES_WIDTH - 10, tone)
    return canvas

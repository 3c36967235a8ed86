"""Queues side by side, with what each blocked entry waits for."""

from auditor.core.figures import Queues, QueueWindow
from auditor.report.html.pictures.canvas import Canvas
from auditor.report.terminal.figures import entry_text, queue_rows

# A position, a text and a style.
_Row = tuple[int | None, str, str]

_WIDTH, _HEIGHT, _GAP, _MARGIN = 140, 24, 44, 22
_KEY = {
    "first": "a kernel",
    "other": "a sync or an event",
    "fault": "at fault",
    "blocked": "blocked: its queue stops here",
    "awaited": "awaited, but never reached",
    "absent": "to be added",
}


def queue_picture(figure: Queues) -> Canvas:
    canvas = Canvas("The two queues, which run from the top down")
    # For each entry that is drawn: its column, and the middle of the side that faces the other queue.
    ports: dict[tuple[str, int | None], tuple[int, tuple[float, float]]] = {}
    styles = set()
    for column, (name, queue) in enumerate(figure.queues.items()):
        x = _MARGIN + column * (_WIDTH + _GAP)
        canvas.text(x + _WIDTH / 2, 12, f"{name.upper()}{' (idle)' * queue['idle']}", _WIDTH, "middle strong")
        for number, (position, text, style) in enumerate(_rows(figure, name, queue)):
            y = 20 + number * _HEIGHT
            if style:
                canvas.rect(x, y, _WIDTH, _HEIGHT - 4, f"node {style}")
                styles.add(style)
            if position is not None:
                beside = (x + _WIDTH + 4, "start") if column else (x - 4, "end")
                canvas.text(beside[0], y + 14, str(position), 48, f"{beside[1]} muted")
                ports[name, position] = column, (x if column else x + _WIDTH, y + _HEIGHT / 2 - 2)
            canvas.text(x + _WIDTH / 2, y + 14, text, _WIDTH - 4, "middle alarm" if style == "absent" else "middle")
    canvas.key += [(f"node {style}", meaning) for style, meaning in _KEY.items() if style in styles]
    for waiting, awaited in zip(figure.entries, figure.awaited or (), strict=False):
        start, end = (ports.get((place["queue"], place["position"])) for place in (waiting, awaited))
        if start and end:
            bend = 0 if start[0] != end[0] else -16 if start[0] else 16
            canvas.arrow(start[1], end[1], "closing", bend)
    if figure.awaited:
        canvas.key.append(("edge closing", "waits for"))
    return canvas


def _rows(figure: Queues, name: str, queue: QueueWindow) -> list[_Row]:
    additions = [mend for mend in figure.mend or () if mend["do"].startswith("add-") and mend["queue"] == name]
    marked = dict.fromkeys(queue["marked"], "fault")
    if figure.awaited:
        for places, style in ((figure.awaited, "awaited"), (figure.entries, "blocked")):
            marked |= {place["position"]: style for place in places if place["queue"] == name}
    rows: list[_Row] = []
    for row in queue_rows(queue):
        if row is None:
            rows.append((None, "⋮", ""))
            continue
        position = row["position"]
        rows.append((position, entry_text(row), marked.get(position, "first" if row["op"] == "kernel" else "other")))
        for mend in additions:
            if mend["position"] == position:
                _, sync, side = mend["do"].split("-")
                rows.insert(len(rows) - (side == "before"), (None, f"add a {sync} here", "absent"))
    return rows

"""The verdicts of the last runs as a bar chart, from their manifests alone."""

from collections.abc import Sequence

from auditor.report.html.canvas import Canvas
from auditor.store.reader import start_of
from auditor.triage.results import Results

# Clean traces are left out, since thousands of them would flatten the rest.
_VERDICTS = "violations", "incomplete", "unreadable"
_LEFT, _TOP, _WIDTH, _HEIGHT = 44, 24, 600, 100
_LABELS = 8


def trend_chart(runs: Sequence[Results]) -> Canvas:
    canvas = Canvas("")
    counts = [[int(run.manifest["totals"]["verdicts"][name]) for name in _VERDICTS] for run in runs]
    starts = [start_of(run.manifest["run"]) for run in runs]
    highest, step = max(*map(sum, counts), 1), _WIDTH / max(len(runs), _LABELS)
    label = "%H:%M" if starts[0].date() == starts[-1].date() else "%d %b"
    for number, name in enumerate(_VERDICTS):
        canvas.rect(_LEFT + 110 * number, 2, 10, 10, f"key {name}")
        canvas.text(_LEFT + 110 * number + 15, 11, name, 90, "start")
    canvas.text(_LEFT - 6, _TOP + 8, f"{highest:,}", _LEFT, "end muted")
    canvas.rect(_LEFT, _TOP + _HEIGHT, _WIDTH, 0.5, "other")
    for number, (start, own) in enumerate(zip(starts, counts, strict=True)):
        x, y = _LEFT + step * number, float(_TOP + _HEIGHT)
        for name, traces in zip(_VERDICTS, own, strict=True):
            y -= (height := _HEIGHT * traces / highest)
            canvas.rect(x + step * 0.1, y, step * 0.8, height, f"bar {name}")
        if not number % -(-len(runs) // _LABELS):
            canvas.text(x + step / 2, _TOP + _HEIGHT + 15, start.strftime(label), 70, "middle muted")
    return canvas

"""The verdicts of the last runs as an SVG chart, from their manifests alone."""

import re
from collections.abc import Sequence

import pygal
from pygal.style import Style

from auditor.store.reader import start_of
from auditor.store.results import Results

# Clean traces are left out, since thousands of them would flatten the rest.
_COLOURS = {"violations": "#c62f3e", "incomplete": "#d99a1c", "unreadable": "#7257b5"}
_LABELS = 8


def trend_chart(runs: Sequence[Results]) -> str:
    """Only numbers and dates go into it."""
    verdicts = [{name: int(run.manifest["totals"]["verdicts"][name]) for name in _COLOURS} for run in runs]
    highest = max(sum(counts.values()) for counts in verdicts)
    style = Style(
        background="transparent",
        plot_background="transparent",
        foreground="#5a6472",
        foreground_strong="#5a6472",
        foreground_subtle="#c9ced6",
        colors=tuple(_COLOURS.values()),
        opacity="1",
        guide_stroke_color="#d9dde3",
        major_guide_stroke_color="#d9dde3",
        font_family="system-ui, sans-serif",
        **dict.fromkeys(("label_font_size", "major_label_font_size", "legend_font_size"), 12),
    )
    chart = pygal.StackedBar(
        style=style, js=[], width=680, height=150, margin=8, show_minor_x_labels=False, truncate_label=-1
    )
    # Padded, so that a few runs do not become a few huge bars.
    padding = [None] * max(0, _LABELS - len(runs))
    starts = [start_of(run.manifest["run"]) for run in runs]
    label = "%H:%M" if starts[0].date() == starts[-1].date() else "%d %b"
    chart.x_labels = [start.strftime(label) for start in starts] + [""] * len(padding)
    chart.x_labels_major_every = -(-len(runs) // _LABELS)
    chart.y_labels = sorted({0, highest // 2, highest or 1})
    for name in _COLOURS:
        chart.add(name, [counts[name] for counts in verdicts] + padding)
    # pygal embeds the settings of its tooltip script even when that script is left out.
    return re.sub(r"(?s)<script.*?</script>", "", chart.render(is_unicode=True, disable_xml_declaration=True))

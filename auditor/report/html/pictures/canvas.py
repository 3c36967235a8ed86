"""Pictures as plain data. The template turns them into SVG, and so all text in them is escaped in one place."""

import math
from dataclasses import dataclass, field
from typing import Any

from auditor.core.wording import printable

Point = tuple[float, float]

NODE_WIDTH, NODE_HEIGHT = 146, 40
_CHARACTER_WIDTH = 6.7
# A detail ends in its line number, which must stay whole.
_DETAIL_END = int((NODE_WIDTH - 8) / _CHARACTER_WIDTH) - 1


@dataclass
class Canvas:
    """`style` names classes of the style sheet. Later shapes lie on top.

    The `key` has a style and its meaning for each sort of shape. It and the `note` stand below, where they can wrap.
    """

    caption: str
    note: str | None = None
    key: list[tuple[str, str]] = field(default_factory=list)
    shapes: list[dict[str, Any]] = field(default_factory=list)
    width: float = 0
    height: float = 0

    def rect(self, x: float, y: float, width: float, height: float, style: str) -> None:
        self._add("rect", style, (x + width, y + height), x=x, y=y, width=width, height=height)

    def text(self, x: float, y: float, text: str, room: float, style: str = "middle", short: str = "") -> None:
        """What does not fit `room` gives way to `short`, or is cut in the middle, since names differ at their ends."""
        whole, most = printable(text), int(room / _CHARACTER_WIDTH)
        shown = printable(short) if short and len(whole) > most else whole
        if len(shown) > most:
            shown = f"{shown[: most // 2]}…{shown[-((most - 1) // 2) :]}"
        extent = len(shown) * _CHARACTER_WIDTH * (0.5 if "middle" in style else 0 if "end" in style else 1)
        self._add("text", style, (x + extent, y + 4), x=x, y=y)
        self.shapes[-1] |= {"text": shown, "title": whole if whole != shown else None}

    def node(self, centre: Point, title: str, detail: str, style: str = "") -> None:
        x, y = centre
        self.rect(x - NODE_WIDTH / 2, y - NODE_HEIGHT / 2, NODE_WIDTH, NODE_HEIGHT, f"node {style}")
        self.text(x, y - 3 if detail else y + 4, title, NODE_WIDTH - 8, "middle strong")
        if detail:
            self.text(x, y + 12, detail, NODE_WIDTH - 8, "middle muted", short=f"…{detail[-_DETAIL_END:]}")

    def arrow(self, start: Point, end: Point, style: str = "", bend: float = 0) -> None:
        """`bend` moves the middle so far to the arrow's left."""
        (x1, y1), (x2, y2) = start, end
        length = math.hypot(x2 - x1, y2 - y1) or 1
        x, y = (x1 + x2) / 2 + 2 * bend * (y2 - y1) / length, (y1 + y2) / 2 - 2 * bend * (x2 - x1) / length
        corner = max(x1, x2, (x1 + x2 + 2 * x) / 4), max(y1, y2, (y1 + y2 + 2 * y) / 4)
        self._add("path", f"edge {style}", corner, d=f"M{x1:.0f} {y1:.0f}Q{x:.0f} {y:.0f} {x2:.0f} {y2:.0f}")

    def _add(self, tag: str, style: str, corner: Point, **attributes: float | str) -> None:
        rounded = {name: value if isinstance(value, str) else round(value, 1) for name, value in attributes.items()}
        self.shapes.append({"tag": tag, "attributes": rounded | {"class": style.strip()}})
        self.width, self.height = max(self.width, corner[0] + 4), max(self.height, corner[1] + 4)

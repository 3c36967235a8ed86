"""Boxes on a tensor."""

from collections.abc import Iterator, Sequence
from operator import add, sub

from auditor.core.tasks import box_text
from auditor.report.html.pictures.canvas import Canvas

# A label, an offset, a shape and a style.
Box = tuple[str, list[int], list[int], str]

SIDES = "first", "second"
_WIDTH, _HEIGHT = 220, 110


def box_pictures(name: str, extent: Sequence[int], boxes: list[Box]) -> Iterator[Canvas]:
    """On two axes: those on which the boxes differ, then those on which they are not whole, then the last."""
    boxes = [box for box in boxes if len(box[1]) == len(box[2]) == len(extent)]
    if not boxes or min(extent, default=0) <= 0:
        return

    def interest(axis: int) -> tuple[bool, bool, int]:
        spans = {(offset[axis], shape[axis]) for _, offset, shape, _ in boxes}
        return len(spans) > 1, spans != {(0, extent[axis])}, axis

    axes = sorted(sorted(range(len(extent)), key=interest)[-2:])
    shown = f", axes {axes[0]} and {axes[1]}" if len(extent) > 2 else ""
    canvas = Canvas(f"Boxes on {name}, {'x'.join(map(str, extent))}{shown}")

    def span(offset: Sequence[int], shape: Sequence[int], axis: int | None, length: float) -> tuple[float, ...]:
        """Where the tensor and the box start and how long they are. The picture also holds what overruns."""
        if axis is None:
            return 0, length
        low = min(0, *(own[axis] for _, own, _, _ in boxes))
        high = max(extent[axis], *(own[axis] + size[axis] for _, own, size, _ in boxes))
        size = max(shape[axis] / (high - low) * length, 6)  # a small box in a large tensor must still show
        return min((offset[axis] - low) / (high - low) * length, length - size), size

    for label, offset, shape, style in [("", [0] * len(extent), list(extent), "tensor"), *boxes]:
        x, width = span(offset, shape, axes[-1], _WIDTH)
        y, height = span(offset, shape, axes[0] if len(axes) > 1 else None, _HEIGHT)
        grow = {"first": 4, "second": 2}.get(style, 0)  # so that equal boxes do not hide one another
        canvas.rect(6 + x - grow, 6 + y - grow, width + 2 * grow, height + 2 * grow, f"box {style}")
        if style not in ("tensor", "other"):
            canvas.key.append((f"box {style}", f"{label} {box_text(offset, shape)}"))
    if any(min(offset) < 0 or max(map(sub, map(add, offset, shape), extent)) > 0 for _, offset, shape, _ in boxes):
        canvas.key.append(("box tensor", "the tensor's bounds"))
    yield canvas

"""A kernel's loops in one column and its tensors in another, with the missing order in red beside the loops."""

import textwrap
from functools import partial

from auditor.core.outline import Outline, Tensors, left_out_text, loop_lines, loop_title, missing_text, tensors_text
from auditor.report.html.pictures.canvas import NODE_HEIGHT, NODE_WIDTH, Canvas

_MARGIN, _GAP = 34, 46
_TENSOR_WIDTH, _TENSOR_HEIGHT, _LINE_HEIGHT = 138, 22, 13
_LOOP_ROW, _BETWEEN_TENSORS = NODE_HEIGHT + 18, 12
_LINE_LENGTH, _MOST_LINES = 19, 4


def kernel_picture(outline: Outline) -> Canvas:
    canvas = Canvas("The kernel's loops and tensors", note=left_out_text(outline))
    loops, tensors = outline["loops"], outline["tensors"]
    labels = list(map(_label_lines, tensors))
    sizes = [_TENSOR_HEIGHT + _LINE_HEIGHT * (len(lines) - 1) for lines in labels]
    height = max(_LOOP_ROW * len(loops), sum(sizes) + _BETWEEN_TENSORS * len(tensors))
    loop_rows = {loop["number"]: height * (row + 0.5) / len(loops) for row, loop in enumerate(loops)}
    tensor_rows = [
        sum(sizes[:row]) + size / 2 + (height - sum(sizes)) * (row + 0.5) / len(sizes) for row, size in enumerate(sizes)
    ]
    left, right = _MARGIN + NODE_WIDTH, _MARGIN + NODE_WIDTH + _GAP

    # Each is a loop, a tensor and whether it is written. Sorted, the arrows at one node do not cross.
    links = [(loop["number"], place, False) for loop in loops for place in loop["reads"]]
    links = sorted(links + [(loop["number"], place, True) for loop in loops for place in loop["writes"]])
    for link in links:
        number, place, writes = link
        at_loop = left, loop_rows[number] + _share(links, link, 0) * (NODE_HEIGHT - 6)
        at_tensor = right, tensor_rows[place] + _share(links, link, 1) * (_TENSOR_HEIGHT - 4)
        style = ("writes" if writes else "reads") + " faint" * (not tensors[place]["at_fault"])
        canvas.arrow(*((at_loop, at_tensor) if writes else (at_tensor, at_loop)), style)
    for loop in loops:
        centre = _MARGIN + NODE_WIDTH / 2, loop_rows[loop["number"]]
        canvas.node(centre, loop_title(loop), loop_lines(loop), "involved" if loop["at_fault"] else "other")
    for y, size, lines, own in zip(tensor_rows, sizes, labels, tensors, strict=True):
        style = "fault" if own["at_fault"] else "other"
        canvas.rect(right, y - size / 2, _TENSOR_WIDTH, size, f"pill {style}")
        for row, line in enumerate(lines):
            baseline = y + 4 + _LINE_HEIGHT * (row - (len(lines) - 1) / 2)
            canvas.text(right + _TENSOR_WIDTH / 2, baseline, line, _TENSOR_WIDTH - 6)

    for order in outline["missing"]:
        first, then = loop_rows[order["first"]], loop_rows[order["then"]]
        start, end = (first + 12, then - 12) if first == then else (first, then)
        canvas.arrow((_MARGIN, start), (_MARGIN, end), "missing", bend=30 if start > end else -30)
        canvas.key.append(("edge missing", f"missing order: {missing_text(order)}"))
    canvas.key += [("edge reads", "is read by"), ("edge writes", "writes")]
    if outline["missing"] and sum(own["at_fault"] for own in tensors) > 1:
        canvas.key.append(("pill fault", "these share memory"))
    return canvas


def _label_lines(tensors: Tensors) -> list[str]:
    """Of several long names only the first is kept. A word that is too long is cut as it is drawn."""
    wrap = partial(textwrap.wrap, width=_LINE_LENGTH, break_long_words=False, break_on_hyphens=False)
    lines = wrap(tensors_text(tensors))
    if len(lines) > 2 and tensors["count"] > 1:
        lines = wrap(tensors_text({**tensors, "names": tensors["names"][:1]}))
    return [*lines[: _MOST_LINES - 1], " ".join(lines[_MOST_LINES - 1 :])] if len(lines) > _MOST_LINES else lines


def _share(links: list[tuple[int, int, bool]], link: tuple[int, int, bool], end: int) -> float:
    """Where a link meets the node at one of its ends, from -0.5 to 0.5, so that arrowheads stay apart."""
    own = [other for other in links if other[end] == link[end]]
    return (own.index(link) + 0.5) / len(own) - 0.5

"""A kernel's loops in one column and its tensors in another, with the missing order in red beside the loops."""

from auditor.core.outline import Outline, left_out_text, loop_lines, loop_title, missing_text, tensors_text
from auditor.report.html.pictures.canvas import NODE_HEIGHT, NODE_WIDTH, Canvas

_MARGIN, _GAP = 34, 66
_TENSOR_WIDTH, _TENSOR_HEIGHT = 116, 22
_LOOP_ROW, _TENSOR_ROW = NODE_HEIGHT + 18, _TENSOR_HEIGHT + 12


def kernel_picture(outline: Outline) -> Canvas:
    canvas = Canvas("The kernel's loops and tensors", note=left_out_text(outline))
    loops, tensors = outline["loops"], outline["tensors"]
    height = max(_LOOP_ROW * len(loops), _TENSOR_ROW * len(tensors))
    loop_rows = {loop["number"]: height * (row + 0.5) / len(loops) for row, loop in enumerate(loops)}
    tensor_rows = [height * (row + 0.5) / len(tensors) for row in range(len(tensors))]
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
    for y, own in zip(tensor_rows, tensors, strict=True):
        style = "fault" if own["at_fault"] else "other"
        canvas.rect(right, y - _TENSOR_HEIGHT / 2, _TENSOR_WIDTH, _TENSOR_HEIGHT, f"pill {style}")
        short = f"{own['names'][0]} +{own['count'] - 1}" if own["count"] > 1 else ""
        canvas.text(right + _TENSOR_WIDTH / 2, y + 4, tensors_text(own), _TENSOR_WIDTH - 6, short=short)

    for order in outline["missing"]:
        first, then = loop_rows[order["first"]], loop_rows[order["then"]]
        start, end = (first + 12, then - 12) if first == then else (first, then)
        canvas.arrow((_MARGIN, start), (_MARGIN, end), "missing", bend=30 if start > end else -30)
        canvas.key.append(("edge missing", f"missing order: {missing_text(order)}"))
    canvas.key += [("edge reads", "is read by"), ("edge writes", "writes")]
    if outline["missing"] and sum(own["at_fault"] for own in tensors) > 1:
        canvas.key.append(("pill fault", "these share memory"))
    return canvas


def _share(links: list[tuple[int, int, bool]], link: tuple[int, int, bool], end: int) -> float:
    """Where a link meets the node at one of its ends, from -0.5 to 0.5, so that arrowheads stay apart."""
    own = [other for other in links if other[end] == link[end]]
    return (own.index(link) + 0.5) / len(own) - 0.5

"""A slice of a tensor as the user writes it, and the order among those who touch it."""

import re
from dataclasses import dataclass

import numpy as np

from auditor.algorithms.arrays import Ints
from auditor.algorithms.dag import Graph
from auditor.core.order import Record
from auditor.errors import AuditorError

_SLICE = re.compile(r"(.+?)\s*(?:\[([-\d\s:,]*)\])?", re.DOTALL)
_AXIS = re.compile(r"(\d{1,15})|(\d{0,15}):(\d{0,15})")


@dataclass(frozen=True)
class Slice:
    """`tensor` is a name or a number. Axes that are left out are taken whole, as in NumPy."""

    tensor: str
    axes: tuple[slice, ...]

    @classmethod
    def parse(cls, text: str) -> "Slice":
        match = _SLICE.fullmatch(text.strip())
        listed = "".join((match[2] or "").split()).removesuffix(",") if match else ""
        axes = [_AXIS.fullmatch(axis) for axis in listed.split(",")] if listed else []
        if not match or not all(axes):
            raise AuditorError(f"{text!r} is no slice; write it like out[0:16, :] or 3[8, 0:64], or give a name alone")
        return cls(match[1], tuple(_axis(axis) for axis in axes if axis))

    @property
    def number(self) -> int | None:
        match = re.fullmatch(r"(?:slot ?)?(\d{1,15})", self.tensor)
        return int(match[1]) if match else None

    def box(self, extent: list[int]) -> tuple[list[int], list[int]]:
        """Its offset and shape in a tensor of this extent."""
        size = "x".join(map(str, extent))
        if len(self.axes) > len(extent):
            raise AuditorError(f"the slice has {len(self.axes)} axes, but {self.tensor} has the shape {size}")
        axes = *self.axes, *[slice(None)] * (len(extent) - len(self.axes))
        ranges = [range(length)[axis] for axis, length in zip(axes, extent, strict=True)]
        return [span.start for span in ranges], [len(span) for span in ranges]


def in_order(graph: Graph, nodes: Ints, groups: Ints, accesses: list[Record]) -> list[Record]:
    """Sorted topologically, each with the `last_write` of another task of its group and whether that is `ordered`."""
    writes = [access["access"] == "write" for access in accesses]
    order = np.lexsort((writes, nodes, graph.position[nodes])).tolist()
    pairs: list[tuple[int, int]] = []
    writers: dict[int, list[int]] = {}
    for at in order:
        earlier = writers.setdefault(int(groups[at]), [])
        if (writer := next((one for one in reversed(earlier) if nodes[one] != nodes[at]), None)) is not None:
            pairs.append((writer, at))
        if writes[at]:
            earlier.append(at)
    ends = nodes[np.array(pairs, np.int64).reshape(-1, 2).T]
    since = {
        at: {"last_write": accesses[writer]["task"], "ordered": is_ordered}
        for (writer, at), is_ordered in zip(pairs, graph.reaches(*ends).tolist(), strict=True)
    }
    return [accesses[at] | since.get(at, {"last_write": None, "ordered": None}) for at in order]


def _axis(match: re.Match[str]) -> slice:
    if match[1]:
        return slice(int(match[1]), int(match[1]) + 1)
    axis = slice(int(match[2] or 0), int(match[3]) if match[3] else None)
    if axis.stop is not None and axis.stop <= axis.start:
        raise AuditorError(f"the range {match[0]} is empty")
    return axis

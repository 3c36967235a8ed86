"""A slice of a tensor as the user writes it, and the order and the conflicts among those who touch it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from auditor.algorithms.arrays import Bools, Ints, offsets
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


@dataclass
class Touches:
    """The accesses to a slice in one part of a trace, and their conflicts. Both are described only when asked for."""

    accesses: Iterable[Record] = ()
    conflicts: Iterable[Record] = ()


class Conflicts(NamedTuple):
    """Pairs of unordered accesses that touch a common byte, by their places. A pair has a `doubt`, or None."""

    first: Ints
    second: Ints
    doubts: Sequence[str | None]

    def told(self, describe: Callable[[int], Record]) -> Iterator[Record]:
        for first, second, doubt in zip(self.first.tolist(), self.second.tolist(), self.doubts, strict=True):
            yield {"first": describe(first), "second": describe(second), "doubt": doubt}


@dataclass
class Accesses:
    """Each has a node of the `graph`, a task, and a group that says which buffer it is on."""

    graph: Graph
    nodes: Ints
    tasks: Ints
    groups: Ints
    writes: Bools
    describe: Callable[[int], Record]

    def touches(self, conflicts: Conflicts) -> Touches:
        return Touches(self._in_order(conflicts), conflicts.told(self.describe))

    def _in_order(self, conflicts: Conflicts) -> Iterator[Record]:
        """Each with the `last_write` of another task to its buffer, whether that is `ordered`, and its rivals."""
        nodes = self.nodes
        order = np.lexsort((self.writes, nodes, self.graph.position[nodes])).tolist()
        last_writes = np.full(len(nodes), -1)
        writers: dict[int, list[int]] = {}
        for at in order:
            earlier = writers.setdefault(int(self.groups[at]), [])
            last_writes[at] = next((one for one in reversed(earlier) if nodes[one] != nodes[at]), -1)
            if self.writes[at]:
                earlier.append(at)
        is_ordered = self.graph.reaches(np.where(last_writes < 0, nodes, nodes[last_writes]), nodes)

        sides, rivals = np.append(conflicts.first, conflicts.second), np.append(conflicts.second, conflicts.first)
        by_side = np.argsort(sides)
        starts = offsets(np.bincount(sides, minlength=len(nodes)))
        for at in order:
            has_writer = last_writes[at] >= 0
            yield self.describe(at) | {
                "last_write": int(self.tasks[last_writes[at]]) if has_writer else None,
                "ordered": bool(is_ordered[at]) if has_writer else None,
                "conflicts_with": np.unique(self.tasks[rivals[by_side[starts[at] : starts[at + 1]]]]).tolist(),
            }


def _axis(match: re.Match[str]) -> slice:
    if match[1]:
        return slice(int(match[1]), int(match[1]) + 1)
    axis = slice(int(match[2] or 0), int(match[3]) if match[3] else None)
    if axis.stop is not None and axis.stop <= axis.start:
        raise AuditorError(f"the range {match[0]} is empty")
    return axis

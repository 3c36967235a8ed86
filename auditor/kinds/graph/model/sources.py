"""The kernel lines behind ops. Most ops that the compiler adds have none, and borrow a neighbour's."""

import re
from functools import cached_property
from typing import NamedTuple

from auditor.kinds.graph.formats.schema import Op
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import OpDetection

# A function's own position often lies in PyPTO's parser, which tells nothing about the kernel.
_FRAMEWORK = re.compile(r"(?:^|/)(?:pypto/frontend|(?:site|dist)-packages/pypto)/")


class Source(NamedTuple):
    is_near: bool  # first, so that exact lines sort before borrowed ones
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Sources:
    def __init__(self, function: Function) -> None:
        self._function = function

    def of_op(self, op: Op) -> Source | None:
        return _own(op) or self._borrowed.get(op)

    def of_fault(self, fault: OpDetection) -> Source | None:
        """The culprit's line; else a line of another op involved; else the nearest; else the function's first."""
        if fault.op and (own := _own(fault.op)):
            return own
        if exact := min(filter(None, map(_own, fault.ops)), default=None):
            return exact
        nearest = (
            min(filter(None, map(_own, fault.consumers)), default=None)
            or min(filter(None, map(self.of_op, fault.involved)), default=None)
            or min(self.first_lines.values(), default=None)
        )
        return nearest._replace(is_near=True) if nearest else None

    @cached_property
    def first_lines(self) -> dict[str, Source]:
        """For each file, the first of its lines that the function mentions."""
        lines = set(self._stated.values())
        if not lines and (own := _own(self._function)) and not _FRAMEWORK.search(own.file):
            lines = {own}
        return {source.file: source for source in sorted(lines, key=lambda source: -source.line)}

    @cached_property
    def _stated(self) -> dict[Op, Source]:
        return {op: source for op in self._function.ops if (source := _own(op) or _labelled(op))}

    @cached_property
    def _borrowed(self) -> dict[Op, Source]:
        """Spread all lines at once, an edge a round. Of equally near lines a producer's wins, then the first."""
        function = self._function
        found = {op: source._replace(is_near=True) for op, source in self._stated.items()}
        unvisited = ("outputs", dict(function.consumers)), ("inputs", dict(function.producers))
        frontier = list(found)
        while frontier:
            givers, frontier = sorted(frontier, key=found.__getitem__), []
            for side, users in unvisited:
                for giver in givers:
                    for tensor in getattr(giver, side):
                        takers = [op for op in users.pop(tensor, ()) if op not in found]
                        found.update(dict.fromkeys(takers, found[giver]))
                        frontier += takers
        return found


def _own(owner: Op | Function) -> Source | None:
    return Source(False, owner.file, owner.line) if owner.file and owner.line else None


def _labelled(op: Op) -> Source | None:
    """Where the user set the op's label, which is somewhere above the op."""
    label = op.semantic_label
    return Source(True, label.filename, label.lineno) if label and label.filename and label.lineno else None

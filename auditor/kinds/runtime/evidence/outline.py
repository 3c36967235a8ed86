"""The outline of a kernel, from what was compiled. It is kept with each finding, so that it outlasts the dump."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import filterfalse
from typing import NamedTuple

from auditor.core.evidence import Evidence
from auditor.core.figures import Figure, Tasks
from auditor.core.outline import Loop, MissingOrder, Outline, Tensors
from auditor.core.tasks import Task, tensor_label
from auditor.kinds.function_names import loop_of, without_counter
from auditor.kinds.runtime.evidence.tensors import slot_label
from auditor.kinds.runtime.model.dump import Dump

# What a finding keeps.
MOST_LOOPS, MOST_TENSORS = 6, 8
_MOST_NAMES = 3
_LONGEST_NAME = 120

# A slot, or the name of a buffer that has none.
_Tensor = int | str
# A loop, and whether it writes.
_User = tuple[int, bool]


class _Touch(NamedTuple):
    """What a task of a finding does, in the terms of an outline."""

    loop: int
    root: int
    tensor: _Tensor | None
    label: str | None
    writes: bool


class _Mark(NamedTuple):
    """All that an outline shows of a finding. The first two `touches` are those that may lack an order."""

    touches: tuple[_Touch, ...]
    is_unordered: bool
    same_iteration: bool


@dataclass
class _Body:
    """A loop, whose unroll factors and branch paths are each compiled to a root."""

    name: str
    roots: list[int] = field(default_factory=list)
    reads: set[_Tensor] = field(default_factory=set)
    writes: set[_Tensor] = field(default_factory=set)

    @cached_property
    def tensors(self) -> set[_Tensor]:
        return self.reads | self.writes


class _Declared(NamedTuple):
    """The tensors of some loops: the order in which they first use them, who uses each, and the reverse."""

    ranks: dict[_Tensor, int]
    users: dict[_Tensor, frozenset[_User]]
    alike: dict[frozenset[_User], list[_Tensor]]


class _Group(NamedTuple):
    rank: int
    users: frozenset[_User]
    tensors: list[_Tensor]


class Outliner:
    """Findings that look alike share one outline, so the cost does not grow with their number."""

    def __init__(self, dump: Dump) -> None:
        self._dump = dump
        bodies: dict[str, _Body] = {}
        for key, root in sorted(dump.roots.items()):
            body = bodies.setdefault(loop := loop_of(root.name), _Body(loop))
            body.roots.append(key)
            body.reads.update(root.reads)
            body.writes.update(root.writes)
        self._bodies = list(bodies.values())
        self._loops = {key: loop for loop, body in enumerate(self._bodies) for key in body.roots}
        self._drawn: dict[_Mark, Outline] = {}
        self._declarations: dict[tuple[int, ...], _Declared] = {}

    def around(self, figure: Tasks) -> Outline | None:
        if (mark := self._mark(figure)) and mark not in self._drawn:
            self._drawn[mark] = self._outline([mark], MOST_LOOPS, MOST_TENSORS)
        return self._drawn[mark] if mark else None

    def whole(self, figures: Iterable[Figure], most: int | None) -> Outline:
        return self._outline(list(dict.fromkeys(filter(None, map(self._mark, figures)))), most, most)

    def _mark(self, figure: Figure) -> _Mark | None:
        """A task without a function is of a root that was not compiled for this kernel."""
        if not isinstance(figure, Tasks) or not (tasks := figure.tasks):
            return None
        if not all(task["function"] and task["root"] in self._loops for task in tasks):
            return None
        touches = (
            _Touch(self._loops[task["root"]], task["root"], *_tensor_of(task), task.get("access") != "read")
            for task in tasks
        )
        is_unordered = len(tasks) > 1 and bool(figure.ancestry or figure.overlap)
        return _Mark(tuple(touches), is_unordered, len({(task["seq"], task["iteration"]) for task in tasks}) == 1)

    def _outline(self, marks: Sequence[_Mark], most_loops: int | None, most_tensors: int | None) -> Outline:
        touches = [touch for mark in marks for touch in mark.touches]
        faulty_loops = {touch.loop for touch in touches}
        faulty = {touch.tensor for touch in touches if touch.tensor is not None}
        labels = {touch.tensor: touch.label for touch in reversed(touches)}

        def name(tensor: _Tensor) -> str:
            """A tensor at fault is called what its finding calls it."""
            return (labels.get(tensor) or slot_label(self._dump, int(tensor)))[:_LONGEST_NAME]

        shown = self._nearest(faulty_loops, faulty, most_loops)

        # Tensors that the same loops use in the same way are shown as one, but those at fault stand alone.
        declared = self._declared(tuple(shown))
        at_fault = dict.fromkeys(touch.tensor for touch in touches if touch.tensor is not None)
        candidates = [
            _Group(
                declared.ranks.get(tensor, len(declared.ranks) + at),
                declared.users.get(tensor, frozenset())
                | {(one.loop, one.writes) for one in touches if one.tensor == tensor},
                [tensor],
            )
            for at, tensor in enumerate(at_fault)
        ]
        for users, tensors in declared.alike.items():
            if others := list(filterfalse(faulty.__contains__, tensors)):
                candidates.append(_Group(declared.ranks[others[0]], users, others))

        def distance(group: _Group) -> tuple[bool, bool, int, int]:
            loops = {loop for loop, _ in group.users}
            return group.tensors[0] not in faulty, len(loops) == 1, -len(loops & faulty_loops), group.rank

        groups = sorted(candidates, key=distance)[: most_tensors and max(most_tensors, len(faulty))]
        groups.sort(key=lambda group: _middle(group.users))

        def places(loop: int, writes: bool) -> list[int]:
            return [place for place, group in enumerate(groups) if (loop, writes) in group.users]

        return Outline(
            loops=[
                Loop(
                    number=loop + 1,
                    name=_given_name(self._bodies[loop].name),
                    source=self._lines(
                        [one.root for one in touches if one.loop == loop] or self._bodies[loop].roots[:1]
                    ),
                    reads=places(loop, writes=False),
                    writes=places(loop, writes=True),
                    at_fault=loop in faulty_loops,
                )
                for loop in shown
            ],
            tensors=[
                Tensors(names=list(map(name, own[:_MOST_NAMES])), count=len(own), at_fault=own[0] in faulty)
                for _, _, own in groups
            ],
            missing=self._missing(marks, name),
            more_loops=len(self._bodies) - len(shown),
            more_tensors=sum(len(one.tensors) for one in candidates) - sum(len(one.tensors) for one in groups),
        )

    def _declared(self, loops: tuple[int, ...]) -> _Declared:
        if loops not in self._declarations:
            uses: dict[_Tensor, set[_User]] = defaultdict(set)
            for loop in loops:
                for tensors, writes in ((self._bodies[loop].reads, False), (self._bodies[loop].writes, True)):
                    for tensor in sorted(tensors):
                        uses[tensor].add((loop, writes))
            declared = self._declarations[loops] = _Declared({}, {}, {})
            for rank, (tensor, users) in enumerate(uses.items()):
                declared.ranks[tensor], declared.users[tensor] = rank, frozenset(users)
                declared.alike.setdefault(declared.users[tensor], []).append(tensor)
        return self._declarations[loops]

    def _nearest(self, loops: Collection[int], tensors: Collection[_Tensor], most: int | None) -> list[int]:
        """The loops at fault, then the other users of their tensors, then their neighbours; in the kernel's order."""
        if not most or len(self._bodies) <= most:
            return list(range(len(self._bodies)))
        touched = set[_Tensor]().union(*(self._bodies[loop].tensors for loop in loops))

        def distance(loop: int) -> tuple[bool, bool, bool, int]:
            own = self._bodies[loop].tensors
            apart = min((abs(loop - other) for other in loops), default=0)
            return loop not in loops, own.isdisjoint(tensors), own.isdisjoint(touched), apart

        return sorted(sorted(range(len(self._bodies)), key=distance)[: max(most, len(loops))])

    def _missing(self, marks: Sequence[_Mark], name_of: Callable[[_Tensor], str]) -> list[MissingOrder]:
        orders: list[MissingOrder] = []
        for (first, then, *_), _, same_iteration in (mark for mark in marks if mark.is_unordered):
            tensor = then.tensor if then.writes else first.tensor
            name = None if tensor is None else name_of(tensor)
            order = MissingOrder(first=first.loop + 1, then=then.loop + 1, tensor=name, same_iteration=same_iteration)
            if order not in orders:
                orders.append(order)
        return orders

    def _lines(self, roots: Sequence[int]) -> str | None:
        """Only the roots at fault or a loop's first are asked about, since each is more of the program to decode."""
        program = self._dump.program
        spans = [span for root in roots if program and (span := program.lines(self._dump.roots[root].hash))]
        if not spans:
            return None
        file = spans[0][0]
        lines = [line for own, *ends in spans if own == file for line in ends]
        return f"{file}:{min(lines)}" + f"-{max(lines)}" * (min(lines) < max(lines))


def add_outlines(dump: Dump, evidence: Iterable[Evidence]) -> None:
    figures = [one.figure for one in evidence if isinstance(one.figure, Tasks) and not one.figure.outline]
    if figures:
        outliner = Outliner(dump)
        for figure in figures:
            if outline := outliner.around(figure):
                figure.outline = outline


def _given_name(loop: str) -> str:
    """The newer front end puts the kernel's name before a loop's, and the older one `TENSOR_`."""
    match = re.search(r"(?:_loop_idx_|^TENSOR_(?!default_loop$))(.*)", without_counter(loop))
    return match[1][:_LONGEST_NAME] if match else ""


def _tensor_of(task: Task) -> tuple[_Tensor | None, str | None]:
    if "tensor" not in task:
        return None, None
    return tensor_label(task) if task["slot"] is None else task["slot"], tensor_label(task)


def _middle(users: Collection[_User]) -> float:
    """Where a tensor lies among its loops: below those that write it, and above those that read it."""
    return sum(loop + (0.4 if writes else -0.4) for loop, writes in users) / len(users)

"""What a rule on programs consists of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from auditor.core.rule import Gap, Rule
from auditor.core.steps import HolderState
from auditor.kinds.program.model.batch import Batch
from auditor.kinds.program.model.buffers import Buffers

REPORT = "report it to PyPTO with `auditor extract`"
COMPILER_SYNCS = "PyPTO alone places flags and barriers"
COMPILER_PLACES = "PyPTO alone places buffers"


class Code(Batch):
    """A batch, with what several rules derive from it."""

    @cached_property
    def buffers(self) -> Buffers:
        return Buffers(self)


class Mark(NamedTuple):
    """A step at fault, and what it `does`. `access` is the row of the operand at fault, if one is."""

    step: int
    does: str
    access: int | None = None


@dataclass(slots=True, kw_only=True)
class Argument:
    """The first of the `marks` gives the finding its line. `context` are further steps to draw.

    `missing` is a pair of steps that should be ordered, and `holders` are accesses whose values the picture of the
    buffer shows, each in some state.
    """

    problem: str
    marks: Sequence[Mark]
    remedy: str = REPORT
    cause: str | None = None
    at_fault: Literal["PyPTO", "kernel"] | None = None
    doubt: str | None = None
    tensor: str | None = None
    context: Sequence[int] = ()
    missing: tuple[int, int] | None = None
    holders: dict[int, HolderState] = field(default_factory=dict)


class Suspect(NamedTuple):
    """What a rule finds. Those whose `steps` are of the same statements, and whose `detail` is equal, are one cause.

    Only the first of a cause is asked to `argue`, so the others cost little.
    """

    steps: tuple[int, ...]
    argue: Callable[[], Argument]
    detail: str | None = None
    is_doubtful: bool = False


class UnitGap(NamedTuple):
    unit: int
    gap: Gap


Suspects = Iterable[Suspect | UnitGap]


@dataclass(frozen=True, kw_only=True)
class ProgramRule(Rule):
    """A rule that `needs_order` passes over the units that hang. A unit is whole or left out, never damaged."""

    check: Callable[[Code], Suspects]
    needs_order: bool = True
    argues_from_absence: bool = False

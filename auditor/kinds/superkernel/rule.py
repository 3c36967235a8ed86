"""What a rule on SuperKernel dumps consists of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from auditor.core.rule import Gap, Rule
from auditor.kinds.superkernel.formats.queues import Place
from auditor.kinds.superkernel.model.scope import Scope


class Stage(IntEnum):
    """A stage rests on those before it: sets cannot be paired in a scope whose all-syncs differ, and so on."""

    STRUCTURE = 1
    SYNCS = 2
    PAIRS = 3
    PROGRESS = 4
    ORDER = 5
    ADVICE = 6


@dataclass(slots=True)
class ScopeDetection:
    """`tasks` default to those of the `entries`. `marked` are further places to show.

    A `doubt` makes it a warning. `drawn` are further fields of the `Queues` figure, and `details` other evidence.
    """

    problem: str
    remedy: str
    entries: Sequence[Place] = ()
    tasks: Sequence[int] | None = None
    marked: Sequence[Place] = ()
    doubt: str | None = None
    occurrences: int = 1
    drawn: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)


Detections = Iterable[ScopeDetection | Gap]


@dataclass(frozen=True, kw_only=True)
class ScopeRule(Rule):
    """A fault of a rule that `ends_audit` keeps the later stages from running on that scope.

    One that `needs_graph` cannot run without it. One that `needs_nodes` runs to the end only where every
    task has its node.
    """

    stage: Stage
    check: Callable[[Scope], Detections]
    ends_audit: bool = False
    needs_graph: bool = False
    needs_nodes: bool = False

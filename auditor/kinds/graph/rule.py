"""What a rule on compiler graphs consists of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from auditor.core.rule import Rule
from auditor.core.wording import few
from auditor.kinds.graph.formats.passes import Phase, after, before
from auditor.kinds.graph.formats.schema import Op
from auditor.kinds.graph.model.function import Function

BEFORE_DUPLICATION, AFTER_DUPLICATION = before("DuplicateOp"), after("DuplicateOp")
AFTER_COPY_INSERTION = after("InferDiscontinuousInput")
AFTER_PARTITION = after("GraphPartition")

_LISTED = 6


@dataclass(slots=True, kw_only=True)
class OpDetection:
    """What a rule finds, in the magics of one file.

    `op` is the one to blame, if any stands out. It comes with the `consumers` of its `tensor`, or is
    one of the `ops` that are at fault together. `drawn` are further fields of the `Ops` figure, and
    `details` go into the evidence as they are.
    """

    problem: str
    op: Op | None = None
    tensor: int | None = None
    consumers: Sequence[Op] = ()
    ops: Sequence[Op] = ()
    members: Sequence[Op] = ()  # all the ops of a cycle, where `ops` are only its witnesses
    drawn: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def culprits(self) -> list[Op]:
        return by_magic(self.ops) or ([self.op] if self.op else [])

    @property
    def involved(self) -> list[Op]:
        return self.culprits + by_magic(self.consumers)


@dataclass(frozen=True, kw_only=True)
class GraphRule(Rule):
    """`check` runs on the files of its `phases`, or on all if that is None. For blame it also runs on earlier ones.

    `has_history` is false where the condition means nothing before the pass that is checked.

    A rule for all files sees one fault many times. It then has the site that it has in the first of the `anchors`
    that shows it, so that its fingerprint does not depend on how many passes were dumped.
    """

    phases: tuple[Phase, ...] | None
    check: Callable[[Function], Iterable[OpDetection]]
    remedy: str
    has_history: bool = True
    anchors: tuple[Phase, ...] = ()

    def is_for(self, phase: Phase) -> bool:
        return self.phases is None or phase in self.phases


def by_magic(ops: Iterable[Op]) -> list[Op]:
    return sorted(ops, key=lambda op: op.magic)


def listed(items: Sequence[object], separator: str = ", ") -> str:
    """The first few, so that a message stays short whatever the size of the fault."""
    return few(items, _LISTED, separator, last=separator)


def shared_output(function: Function, op: Op, tensor: int, readers: Sequence[Op]) -> OpDetection:
    sharing = f"{len(readers):,} ops share: {listed(by_magic(readers))}"
    problem = f"{op} writes {function.tensor_text(tensor)}, which {sharing}"
    return OpDetection(problem=problem, op=op, tensor=tensor, consumers=readers)

"""The interface through which `explain` sees a kind of trace."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from auditor.core.kind import Trace
from auditor.core.order import Order
from auditor.core.outline import Outline
from auditor.core.slices import Slice, Touches
from auditor.errors import AuditorError


@dataclass
class Inspector(ABC):
    """`seq` and `launch` narrow the search. `gaps` collects the damage that is met on the way."""

    trace: Trace
    seq: int | None = None
    launch: int | None = None
    gaps: list[str] = field(default_factory=list)

    @abstractmethod
    def order(self, tasks: Sequence[int]) -> Order | None:
        """Of the first part of the trace that has all these tasks."""

    @abstractmethod
    def touches(self, wanted: Slice) -> Iterator[Touches]:
        """Part by part, in an order in which they can run. Raises AuditorError if there is no such tensor."""

    def outline(self, most: int | None) -> Outline:
        """The kernel with all that its rules find, in at most so many loops and tensors."""
        raise AuditorError(f"{self.trace.url}: a {self.trace.kind} trace does not tell a kernel's loops")

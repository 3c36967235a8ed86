"""The interface through which `explain` sees a kind of trace."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from auditor.core.kind import Trace
from auditor.core.order import Order, Record
from auditor.core.slices import Slice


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
    def accesses(self, wanted: Slice) -> Iterator[Record]:
        """In an order in which they can run. Raises AuditorError if there is no such tensor."""

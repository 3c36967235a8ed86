"""The interface through which a scan sees a kind of trace."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from auditor.core.findings import Outcome
from auditor.core.rule import Rule
from auditor.errors import AuditorError
from auditor.io.files import File

if TYPE_CHECKING:
    from auditor.core.evidence import Evidence
    from auditor.core.extractor import Extractor
    from auditor.core.inspector import Inspector

# Every folder under a source, by its path from the source ("" is the source), with its files by name.
Tree = Mapping[str, Mapping[str, File]]
_SIZE = attrgetter("size")


@dataclass(slots=True, eq=False)
class Trace:
    """The unit that gets a verdict. `files` are always read, and `extras` only on demand."""

    kind: str
    path: str  # within its tree
    files: dict[str, File]
    extras: dict[str, File] = field(default_factory=dict)
    url: str = ""
    name: str = ""
    # In an archive that breaks off, a file that is not here may yet have existed.
    may_lack_files: bool = False
    # A glob or a single file lists only some of the folders around it.
    sees_all_around: bool = True
    # Why it is not whole, where the listing tells: as when an archive breaks off inside its folder.
    cut: str | None = None
    # Why these files cannot be audited where they lie. They get a row, but no case that must dump again.
    misplaced: str | None = None

    @property
    def size(self) -> int:
        return sum(map(_SIZE, self.files.values()))


class Kind(ABC):
    """`coverage` is a sentence on what "clean" does not cover.

    `missing_input` says why a rule may not apply to a whole trace, where a summary should tell of that.
    `bytes_per_second` is about how fast one core audits its files, by which a scan spreads the work.
    """

    name: str
    rules: Sequence[Rule]
    coverage: str
    missing_input: str | None = None
    bytes_per_second = 100e6

    def narrowed_to(self, rules: Collection[str]) -> "Kind":
        """The kind that finds traces when only these rules are enabled."""
        return self

    @abstractmethod
    def wants(self, file_name: str) -> bool:
        """Whether a file of this name can belong to a trace."""

    def is_part(self, folder_name: str) -> bool:
        """Whether a folder of this name, with all below it, is needed to recognise what its parent holds."""
        return False

    @abstractmethod
    def recognise(self, tree: Tree) -> Iterator[Trace]:
        """Find the traces by names alone. Of a folder's neighbours the tree is only sure to have its parts."""

    @abstractmethod
    def audit(self, traces: Sequence[Trace], rules: Collection[str]) -> list[Outcome]:
        """Audit many traces at once. If this raises, a scan finds the trace to blame."""

    def lasting_name(self, name: str) -> str:
        """A trace's name without what this kind's writer numbers anew each time. Its case is made from that."""
        return name

    def loops_of(self, evidence: "Evidence") -> set[str]:
        """Where in the kernel a fault lies, more coarsely than its site: it is followed by this when that changes."""
        return {party.function for party in evidence.involved if party.function}

    def extractor(self, trace: Trace) -> "Extractor":
        """What cuts a trace down to one finding, for `extract`."""
        raise AuditorError(f"{trace.url}: a {self.name} trace cannot be cut down")

    def inspector(self, trace: Trace, seq: int | None, launch: int | None) -> "Inspector":
        """What answers `explain` about the tasks and tensors of a trace."""
        raise AuditorError(f"{trace.url}: a {self.name} trace has no tasks or tensors to explain")


class DivisibleKind(Kind):
    """A kind whose large traces can be audited piece by piece. Pieces and partial results are picklable."""

    @abstractmethod
    def split(self, trace: Trace) -> Sequence[Any]: ...

    @abstractmethod
    def examine(self, piece: Any, rules: Collection[str]) -> Any: ...

    @abstractmethod
    def conclude(self, partials: Sequence[Any], rules: Collection[str]) -> Outcome: ...

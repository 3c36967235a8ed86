"""The interface through which `extract` sees a kind of trace."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from auditor.core.findings import Finding
from auditor.core.kind import Trace

# Contents by their paths in the dump's folder.
Files = dict[str, bytes]


class Cut(NamedTuple):
    """Some of a trace, as a dump of its own. `holds` says which part, and has no name from the dump in it."""

    files: Files
    holds: str


@dataclass
class Extractor(ABC):
    trace: Trace

    @abstractmethod
    def cuts(self, finding: Finding) -> Iterator[Cut]:
        """From the smallest that may show the finding, to one that is sure to. The caller audits each."""

    @abstractmethod
    def anonymised(self, files: Files) -> Files:
        """The files of a cut with stand-ins for all names, and without whatever is not known to be free of names."""

    def releases(self) -> str | None:
        """Which releases write such a trace, where its format tells."""
        return None

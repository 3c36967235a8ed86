"""What a source holds: traces, archives, and places that cannot be read."""

from dataclasses import dataclass

from auditor.core.kind import Trace
from auditor.errors import UnreadableError
from auditor.io.files import File


@dataclass(slots=True, eq=False)
class Archive:
    """`name` is empty for an archive that is itself the source: names then start at its members.

    Unless it `is_certain`, nothing but its first bytes can tell that it is one.
    """

    url: str
    name: str
    file: File
    depth: int = 1
    is_certain: bool = True


@dataclass(slots=True, eq=False)
class Unreadable:
    """A folder or an archive whose traces, or some of them, cannot even be found."""

    url: str
    name: str
    error: UnreadableError
    modified: float | None = None


Item = Trace | Archive | Unreadable
Identity = tuple[str, str | None]


def identity(item: Item) -> Identity:
    """One folder can hold traces of two kinds."""
    return item.url, item.kind if isinstance(item, Trace) else None


def files_of(item: Item) -> dict[str, File]:
    if isinstance(item, Trace):
        return item.files | item.extras
    return {"": item.file} if isinstance(item, Archive) else {}

"""What some of a source holds. `walk` does the listing, and `frontier` shares it out."""

from dataclasses import dataclass

import msgspec

from auditor.io.files import File
from auditor.io.storage import CONNECTIONS
from auditor.sources.source import Interest, Source

# Folders or pages that one process asks an object store for at once.
AT_ONCE = CONNECTIONS


class Listing(msgspec.Struct, eq=False):
    """Some of a source. Each folder in `tree` comes with all that belongs to it.

    `alone` has the files that need no neighbours, and `failures` the folders that could not be listed, with the cause.
    """

    tree: dict[str, dict[str, File]] = {}
    alone: dict[str, File] = {}
    failures: dict[str, str] = {}

    def take(self, other: "Listing") -> None:
        for folder, files in other.tree.items():
            self.tree.setdefault(folder, {}).update(files)
        self.alone |= other.alone
        self.failures |= other.failures


class Listed(msgspec.Struct, eq=False):
    """What one step found in one source. `too_old` counts the dated folders that it did not enter.

    Only the frontier can settle `loose`, whose folders other steps may see more of, and `links` to folders, of
    which several may lead to one place.
    """

    source: Source
    listing: Listing = msgspec.field(default_factory=Listing)
    loose: Listing = msgspec.field(default_factory=Listing)
    links: list[str] = []
    too_old: int = 0
    entries: int = 0

    def enters(self, folder: str, interest: Interest) -> bool:
        if self.source.needs(folder, interest):
            return True
        self.too_old += self.source.selection.is_too_old(folder)
        return False


@dataclass(eq=False)
class Region:
    """Some of a source that is still to be listed. `share` is a guess at how much of the whole job it is."""

    source: Source
    share: float

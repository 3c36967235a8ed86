"""What a look at some folders has shown, on storage or in an archive."""

from typing import Protocol

import msgspec

from auditor.io.files import File
from auditor.sources.names import is_archive, join


class Interest(Protocol):
    """What a listing is for."""

    def wants(self, file_name: str) -> bool:
        """Whether a file of this name belongs to a trace, or is an archive."""

    def is_part(self, folder_name: str) -> bool:
        """Whether a folder of this name must be seen together with its parent."""


class Listing(msgspec.Struct, eq=False):
    """Paths are from the source or the archive. Each folder in `tree` comes with all that belongs to it.

    `unnamed` has the files that may be archives without being named so, and `failures` the places that could not be
    listed, with the cause. `links` lead to folders that are yet to be listed. `too_old` says that a dated folder was
    not entered, and `entries` measures the work done.
    """

    tree: dict[str, dict[str, File]] = {}
    archives: dict[str, File] = {}
    unnamed: dict[str, File] = {}
    failures: dict[str, str] = {}
    links: list[str] = []
    too_old: bool = False
    entries: int = 0

    def add(self, folder: str, name: str, file: File, interest: Interest) -> None:
        self.entries += 1
        if not interest.wants(name):
            self.unnamed[join(folder, name)] = file
        elif is_archive(name):
            self.archives[join(folder, name)] = file
        else:
            self.tree[folder][name] = file

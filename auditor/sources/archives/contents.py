"""An archive as a tree of files, which grows as the archive is read."""

import posixpath
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from auditor import limits
from auditor.errors import StorageError, UnavailableError, UnreadableError
from auditor.io.compression import unpacking_error
from auditor.io.files import BrokenFile, File
from auditor.io.spool import Spool
from auditor.sources.archives.members import Members, inside
from auditor.sources.archives.tar import Entry, Form
from auditor.sources.names import OUTPUT_NAME
from auditor.sources.source import Interest

_MOST_HOPS = 40


@dataclass(slots=True, eq=False)
class Member(File):
    """`rank` is its place in the archive. It has `content` only while something waits for it."""

    rank: int
    content: File | None = None

    def _read(self, start: int, stop: int) -> bytes:
        raise AssertionError("a member is read through its content")


class Contents:
    """After a `failure`, `last_folder` is where reading stopped. `lost` has the links that lead to nothing here."""

    def __init__(self, file: File, name: str, interest: Interest) -> None:
        self._file, self._name, self._wants, self._is_part = file, name, interest.wants, interest.is_part
        self._spool = Spool()
        self._unwanted: dict[str, Member] = {}  # a link with a wanted name can lead to one
        self._links: dict[str, tuple[int, str, str]] = {}
        self.tree: dict[str, dict[str, File]] = {}
        self.lost: dict[str, str] = {}
        self.failure: UnreadableError | None = None
        self.last_folder = ""

    def read(self, keeps: bool) -> Iterator[tuple[str, Member | None]]:
        """The first pass. Yields each entry's folder, and its member if that is wanted, with content if it `keeps`."""
        members, path = Members(self._file, self._name), None
        try:
            for rank, (entry, load) in enumerate(members):
                limits.ARCHIVE_MEMBERS.check(rank + 1)
                path = inside(entry.path)
                folder, _, name = (path, "", "") if entry.form is Form.FOLDER else path.rpartition("/")
                if "__MACOSX" in folder and "__MACOSX" in folder.split("/"):
                    continue
                self.last_folder = folder
                files = self.tree.setdefault(folder, {})
                member = self._member(rank, path, entry) if name else None
                if member and not self._wants(name):
                    self._unwanted[path], member = member, None
                elif member:
                    if entry.form is Form.FILE and not members.has_index and keeps:
                        member.content = load(self._spool)
                    files[name] = member
                yield folder, member
        except StorageError:
            raise
        except Exception as error:  # each decompressor has errors of its own
            place = f"after {path}" if path else "at its start"
            self.failure = unpacking_error(f"{self._name}: cannot be read {place}", error)
            # A checksum comes at the end, so it cannot say which of the members before it are garbled.
            if members.is_compressed and not isinstance(error, EOFError | UnreadableError):
                self.tree, self._links = {}, {}
        self._follow_links()

    def read_again(self, wanted: Collection[Member]) -> Iterator[Member]:
        """Give these members their content, in the archive's order, and stop after the last."""
        waiting = {member.rank: member for member in wanted}
        cause: Exception = UnavailableError("the archive changed while it was being read")
        try:
            for rank, (entry, load) in enumerate(Members(self._file, self._name) if waiting else ()):
                if member := waiting.get(rank):
                    if entry.size != member.size:
                        break
                    member.content = load(self._spool)
                    yield waiting.pop(rank)
                    if not waiting:
                        return
        except StorageError:
            raise
        except Exception as error:  # each decompressor has errors of its own
            cause = error
        for member in waiting.values():
            member.content = BrokenFile(1, member.modified, unpacking_error(f"{self._name}: cannot be read", cause))
            yield member

    def release(self, member: Member) -> None:
        if member.content and not isinstance(member.content, BrokenFile):
            self._spool.free(member.content)
            member.content = None

    def _member(self, rank: int, path: str, entry: Entry) -> Member:
        if self._links:
            self._links.pop(path, None)
        if entry.form is Form.FILE:
            return Member(entry.size, entry.modified, rank)
        if entry.form is Form.OTHER:
            return _broken(rank, path, "is not stored as a plain file", entry.modified)
        if entry.form is Form.SOFT_LINK:
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), entry.target)).lstrip("/")
            self._links[path] = rank, "" if target == "." else target, entry.target
        elif inside(entry.target) in self._links:
            self._links[path] = self._links[inside(entry.target)]
        else:
            lacking = f"is a link to {entry.target}, which is no file of this archive"
            return self._at(inside(entry.target)) or _broken(rank, path, lacking, entry.modified)
        return Member(1, entry.modified, rank)  # until the end shows where it leads

    def _at(self, path: str) -> Member | None:
        folder, _, name = path.rpartition("/")
        found = self.tree.get(folder, {}).get(name) or self._unwanted.get(path)
        return found if isinstance(found, Member) else None

    def _follow_links(self) -> None:
        folders = {above for folder in self.tree for above in ancestry(folder)} if self._links else set()
        room = limits.ARCHIVE_MEMBERS.most
        for path, (rank, target, written) in self._links.items():
            for _ in range(_MOST_HOPS):
                if not (link := next((above for above in ancestry(target) if above in self._links), None)):
                    break
                target = (self._links[link][1] + target.removeprefix(link)).lstrip("/")
            found = None if link else self._at(target)
            folder, _, name = path.rpartition("/")
            why = f"is a link to {written}, which is not in this archive"
            is_folder = not found and target in folders
            if name in self.tree[folder]:
                if is_folder and OUTPUT_NAME.match(name):
                    del self.tree[folder][name]
                else:
                    self.tree[folder][name] = found or _broken(rank, path, why, 0)
            elif not found and not is_folder:
                self.lost[path] = f"{why}, so any dumps behind it are missing"
            elif is_folder and self._is_part(name):  # other folders are read where they lie
                if (room := room - len(files := self.tree.get(target, {}))) < 0:
                    self.lost[path] = f"is a link that goes {limits.ARCHIVE_MEMBERS}"
                else:
                    self.tree.setdefault(path, files)
        self._unwanted = {}


def ancestry(folder: str) -> Iterator[str]:
    """A folder and all above it, up to the root, which is ""."""
    while folder:
        yield folder
        folder = folder.rpartition("/")[0]
    yield ""


def _broken(rank: int, path: str, why: str, modified: float) -> Member:
    return Member(1, modified, rank, BrokenFile(1, modified, UnreadableError(f"{posixpath.basename(path)}: {why}")))

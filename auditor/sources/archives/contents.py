"""An archive as a tree of files."""

import posixpath
from collections.abc import Callable, Collection
from dataclasses import dataclass

from auditor import limits
from auditor.errors import UnavailableError, UnreadableError
from auditor.io.compression import unpacking_error
from auditor.io.files import BrokenFile, File
from auditor.io.spool import Spool
from auditor.sources.archives.entry import Entry, Form, Read
from auditor.sources.archives.members import HEAD_BYTES, Members, begins_an_archive, inside
from auditor.sources.archives.zip import BadMemberError
from auditor.sources.listing import Interest, Listing
from auditor.sources.names import MAC_METADATA, ancestry, is_archive, is_other, may_be_archive

_MOST_HOPS = 40


@dataclass(slots=True, eq=False)
class Member(File):
    """`rank` is its place in the archive, and `part` as in `Entry`. It gets its `content` only if it is needed."""

    rank: int
    content: File | None = None
    part: int = 0

    def _read(self, start: int, stop: int) -> bytes:
        assert self.content
        return self.content.read(start, stop)


class Contents:
    """Reads an archive into `listing`, and keeps the content of each wanted file whose folder and name it `keeps`.

    After a `failure`, `last_folder` is where reading stopped.
    """

    def __init__(self, file: File, name: str, interest: Interest, keeps: Callable[[str, str], bool]) -> None:
        self._file, self._name, self._interest, self._keeps = file, name, interest, keeps
        self._spool = Spool()
        self._files: dict[str, Member] = {}  # also the unwanted ones, to which a wanted link can lead
        self._links: dict[str, tuple[int, str, str]] = {}
        self.listing = Listing()
        self.failure: UnreadableError | None = None
        self.last_folder = ""
        self._read()
        self._follow_links()
        self._files = {}

    def fetch(self, wanted: Collection[Member]) -> None:
        """Give content to those that have none, in a second pass."""
        waiting = {member.rank: member for member in wanted if not member.content}
        cause: Exception = UnavailableError("the archive changed while it was being read")
        try:
            for rank, (entry, read) in enumerate(Members(self._file, self._name) if waiting else ()):
                if member := waiting.get(rank):
                    if entry.size != member.size:
                        break
                    self._load(member, read)
                    del waiting[rank]
                    if not waiting:
                        return
        except Exception as error:  # each decompressor has errors of its own
            cause = error
        for member in waiting.values():
            _spoil(member, unpacking_error(f"{self._name}: cannot be read", cause))

    def _read(self) -> None:
        members, path = Members(self._file, self._name), None
        try:
            for rank, (entry, read) in enumerate(members):
                limits.ARCHIVE_MEMBERS.check(rank + 1)
                if max(len(entry.path), len(entry.target)) > limits.MEMBER_PATH.most:
                    self.listing.failures[f"{entry.path[:60]}..."] = f"is {limits.MEMBER_PATH}"
                else:
                    self._add(rank, path := inside(entry.path), entry, read)
        except Exception as error:  # each decompressor has errors of its own
            place = f"after {path}" if path else "at its start"
            self.failure = unpacking_error(f"{self._name}: cannot be read {place}", error)
            # A checksum comes at the end, so it cannot say which of the members before it are garbled.
            if members.is_compressed and not isinstance(error, EOFError | UnreadableError):
                self.listing, self._links = Listing(), {}

    def _add(self, rank: int, path: str, entry: Entry, read: Read) -> None:
        folder, _, name = (path, "", "") if entry.form is Form.FOLDER else path.rpartition("/")
        if MAC_METADATA in folder and MAC_METADATA in folder.split("/"):
            return
        self.last_folder = folder
        self.listing.tree.setdefault(folder, {})
        if not name:
            return
        member, is_file = self._member(rank, path, entry), entry.form is Form.FILE
        if self._interest.wants(name):
            if is_file and (earlier := self._files.get(path)) and _is_lost(earlier, member):
                self.listing.failures[path] = "is in two of the joined archives, and only the later one was read"
            if is_file and self._keeps(folder, name):
                self._load(member, read)
            self.listing.add(folder, name, member, self._interest)
        elif is_file and may_be_archive(name):
            self._add_if_archive(folder, name, member, read)
        self._files[path] = member

    def _add_if_archive(self, folder: str, name: str, member: Member, read: Read) -> None:
        try:
            head = read(min(HEAD_BYTES, member.size))
            if not begins_an_archive(head):
                return
            if self._keeps(folder, name):
                self._load(member, read, head)
        except BadMemberError as error:
            if is_other(name):
                return
            _spoil(member, error.cause)
        self.listing.archives[posixpath.join(folder, name)] = member

    def _load(self, member: Member, read: Read, head: bytes = b"") -> None:
        try:
            member.content = self._spool.put(read, member.size, member.modified, head)
        except BadMemberError as error:
            _spoil(member, error.cause)

    def _member(self, rank: int, path: str, entry: Entry) -> Member:
        if self._links:
            self._links.pop(path, None)
        if entry.form is Form.FILE:
            return Member(entry.size, entry.modified, rank, part=entry.part)
        if entry.form is Form.OTHER:
            return _broken(rank, path, "is not stored as a plain file", entry.modified)
        if entry.form is Form.SOFT_LINK:
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), entry.target)).lstrip("/")
            self._links[path] = rank, "" if target == "." else target, entry.target
        elif inside(entry.target) in self._links:
            self._links[path] = self._links[inside(entry.target)]
        else:
            lacking = f"is a link to {entry.target}, which is no file of this archive"
            return self._files.get(inside(entry.target)) or _broken(rank, path, lacking, entry.modified)
        return Member(1, entry.modified, rank)  # until the end shows where it leads

    def _follow_links(self) -> None:
        listing, room = self.listing, limits.ARCHIVE_MEMBERS.most
        folders = {above for folder in listing.tree for above in ancestry(folder)} if self._links else set()
        for path, (rank, target, written) in self._links.items():
            for _ in range(_MOST_HOPS):
                if not (link := next((above for above in ancestry(target) if above in self._links), None)):
                    break
                target = (self._links[link][1] + target.removeprefix(link)).lstrip("/")[: limits.MEMBER_PATH.most + 1]
            found = None if link else self._files.get(target)
            folder, _, name = path.rpartition("/")
            why = f"is a link to {written}, which is not in this archive"
            is_folder = not found and target in folders
            if is_folder and is_archive(name):
                listing.archives.pop(path, None)
            elif self._interest.wants(name):
                listing.add(folder, name, found or _broken(rank, path, why, 0), self._interest)
            elif not (found or is_folder or is_other(name)):
                listing.failures[path] = f"{why}, so any dumps behind it are missing"
            elif is_folder and self._interest.is_part(name):  # other folders are read where they lie
                if (room := room - len(files := listing.tree.get(target, {}))) < 0:
                    listing.failures[path] = f"is a link that goes {limits.ARCHIVE_MEMBERS}"
                else:
                    listing.tree.setdefault(path, files)


def _is_lost(earlier: Member, later: Member) -> bool:
    """Within one archive a file is replaced on purpose, as by `tar -u`."""
    return earlier.part != later.part and (earlier.size, earlier.modified) != (later.size, later.modified)


def _spoil(member: Member, error: UnreadableError) -> None:
    member.size = member.size or 1  # an empty file is never read
    member.content = BrokenFile(member.size, member.modified, error)


def _broken(rank: int, path: str, why: str, modified: float) -> Member:
    return Member(1, modified, rank, BrokenFile(1, modified, UnreadableError(f"{posixpath.basename(path)}: {why}")))

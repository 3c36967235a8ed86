"""From an archive to batches of traces that carry their files, in one pass where the order of members allows.

Most archives list one folder after another. So a trace can be handed out as soon as the pass has left its folder, and
its bytes need not be kept. That is a guess: a late member can still belong to it, and the checksum at the end can
condemn it. The end therefore checks each early batch against the whole tree, withdraws those that were wrong, and
fetches what they need in a second pass.
"""

import hashlib
import posixpath
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from auditor import limits
from auditor.core.kind import Trace, Tree
from auditor.errors import UnreadableError
from auditor.io.compression import as_stored, inflate, stored_as
from auditor.io.files import File
from auditor.sources.archives.contents import Contents, Member, ancestry
from auditor.sources.discovery import Finder
from auditor.sources.items import Archive, Item, Unreadable, files_of

SLICES = 16
# The pass hands out what is ready each time it has kept this many bytes.
WINDOW_BYTES = 64 << 20
# A batch is about what one step audits. Extras are seldom read, and an archive is more work than its size.
_BATCH_BYTES = 16 << 20
_EXTRAS_WEIGHT, _ARCHIVE_WEIGHT = 1 / 8, 15
_BYTES_PER_FILE = 2 << 10


@dataclass
class Batch:
    """The same archive gives the same batches each time. `signatures` say which members each item has."""

    items: list[Item] = field(default_factory=list)
    signatures: list[bytes] = field(default_factory=list)

    @property
    def key(self) -> str:
        return hashlib.sha256(b"".join(self.signatures)).hexdigest()[:32]

    def taken(self) -> "Batch":
        """Leaves this one empty. The loops that it came through would hold its files while they read the next."""
        items, self.items = self.items, []
        return Batch(items, self.signatures)


class Unpacking:
    """Once `batches` has ended, `keys` are those that stand. The results of any other must be dropped."""

    def __init__(self, archive: Archive, finder: Finder) -> None:
        self._archive, self._finder = archive, finder
        self._name = posixpath.basename(archive.url)
        self._contents = Contents(archive.file, self._name, finder)
        self._early: dict[str, list[bytes]] = {}
        self.keys: list[str] = []

    def batches(self, guess: bool, within: str = "") -> Iterator[Batch]:
        """Without `guess` nothing is handed out before the end. `within` leaves out all that is off that path."""
        arrivals = self._contents.read(keeps=not within)
        for batch in self._while_in_order(arrivals) if guess else ():
            self._early[batch.key] = batch.signatures
            yield batch
        for _ in arrivals:
            pass
        rest = [item for item in self._unsettled() if _is_on_the_way(self._path_of(item), within)]
        for batch in _batches(self._with_content(rest)):
            self.keys.append(batch.key)
            yield batch

    def _while_in_order(self, arrivals: Iterator[tuple[str, Member | None]]) -> Iterator[Batch]:
        """Ends at the first file that comes after its folder was left."""
        waiting: dict[str, dict[str, File]] = {}
        left: set[str] = set()
        kept, due = 0, WINDOW_BYTES
        for folder, member in arrivals:
            if member and folder in left:
                return
            waiting[folder] = self._contents.tree[folder]
            kept += member.size + _BYTES_PER_FILE if member and member.content else 0
            if kept < due:
                continue
            kept, here = 0, set(ancestry(folder))
            scopes = {item: self._scope(item) for item in self._recognise(waiting)}
            unfinished = {scope for item, scope in scopes.items() if scope in here and isinstance(item, Trace)}
            ready = [
                item
                for item, scope in scopes.items()
                if unfinished.isdisjoint(ancestry(scope)) or isinstance(item, Archive)
                if _members(item) and all(each.content for each in _members(item))
            ]
            batches = list(_batches(ready))
            done = [each for item in ready for each in _members(item)]
            for path in [path for path in waiting if path not in here and unfinished.isdisjoint(ancestry(path))]:
                done += (file for file in waiting[path].values() if isinstance(file, Member))
                left.update([path] * bool(waiting.pop(path)))
            for each in done:
                self._contents.release(each)
            yield from batches
            # What still waits is looked at again each time, so the more it is, the rarer that must be.
            due = WINDOW_BYTES + _BYTES_PER_FILE * sum(map(len, waiting.values()))

    def _unsettled(self) -> list[Item]:
        """All that the whole archive holds, less the early batches that have proved right."""
        archive, contents = self._archive, self._contents
        items: list[Item] = list(self._recognise(contents.tree))
        for trace in (item for item in items if isinstance(item, Trace) and contents.failure):
            trace.may_lack_files = True
            if trace.path in ancestry(contents.last_folder):
                trace.cut = str(contents.failure)
        self._finder.note_lost_parts(items, contents.lost)
        prefix = f"{archive.name}!/" if archive.name else ""
        for path, why in contents.lost.items():
            link = Unreadable(f"{archive.url}!/{path}", prefix + path, UnreadableError(why), archive.file.modified)
            items += [] if self._finder.is_excluded(link) else [link]
        if contents.failure:
            items.append(Unreadable(archive.url, archive.name or self._name, contents.failure, archive.file.modified))
        if not self._early:
            return items
        unsettled = {_signature(item): item for item in items}
        for key, signatures in self._early.items():
            if all(signature in unsettled for signature in signatures):
                for signature in signatures:
                    del unsettled[signature]
                self.keys.append(key)
        return list(unsettled.values())

    def _with_content(self, items: list[Item]) -> Iterator[Item]:
        """Each item as soon as its members have content. A member is let go after its last item."""
        users = Counter(member for item in items for member in _members(item))
        fetched = self._contents.read_again([member for member in users if not member.content])
        last_ranks = {
            item: max((each.rank for each in _members(item) if not each.content), default=0) for item in items
        }
        for item in sorted(items, key=last_ranks.__getitem__):
            for member in _members(item):
                while not member.content:
                    next(fetched)
            yield item
            for member in _members(item):
                users[member] -= 1
                if not users[member]:
                    self._contents.release(member)

    def _recognise(self, tree: Tree) -> Iterator[Item]:
        archive = self._archive
        for item in self._finder.recognise(tree, f"{archive.url}!/", f"{archive.name}!/" if archive.name else ""):
            if isinstance(item, Archive):
                item.depth = archive.depth + 1
            yield item

    def _path_of(self, item: Item) -> str:
        return item.url[len(self._archive.url) + len("!/") :]

    def _scope(self, item: Item) -> str:
        """The folder in which more of it may come. A trace that is one file draws on the folders beside its own."""
        path = self._path_of(item)
        is_file = not isinstance(item, Trace) or posixpath.basename(path) in item.files
        return posixpath.dirname(posixpath.dirname(path)) if is_file else path


def unpack(archive: Archive, finder: Finder, within: str = "") -> Iterator[Trace | Unreadable]:
    """All that an archive holds, and the archives in it, for certain."""
    if archive.depth > limits.ARCHIVE_DEPTH.most:
        why = f"{posixpath.basename(archive.url)}: {limits.ARCHIVE_DEPTH}"
        yield Unreadable(archive.url, archive.name, UnreadableError(why), archive.file.modified)
        return
    for batch in Unpacking(archive, finder).batches(guess=False, within=within.partition("!/")[0]):
        for item in batch.items:
            if isinstance(item, Trace):
                inflate(item.files.values())
            yield from unpack(item, finder, within.partition("!/")[2]) if isinstance(item, Archive) else [item]


def unpack_slices(
    archive: Archive, finder: Finder, slices: Collection[int]
) -> Iterator[tuple[int, Trace | Unreadable]]:
    """What these slices of an archive hold, slice after slice. A failure of the archive itself comes first."""
    found = [(zlib.crc32(ascii(one.url).encode()) % SLICES, one) for one in unpack(archive, finder)]
    yield from ((min(slices), one) for _, one in found if one.url == archive.url and isinstance(one, Unreadable))
    for number, one in sorted(found, key=lambda pair: (pair[0], pair[1].url)):
        if number in slices and not (one.url == archive.url and isinstance(one, Unreadable)):
            yield number, one


def _is_on_the_way(path: str, within: str) -> bool:
    return not within or within in ancestry(path) or not path


def _batches(items: Iterable[Item]) -> Iterator[Batch]:
    batch, weight = Batch(), 0.0
    for item in items:
        own = _weight(item)
        if batch.items and weight + own > _BATCH_BYTES:
            yield batch
            batch, weight = Batch(), 0.0
        batch.items.append(_loaded(item))
        batch.signatures.append(_signature(item))
        weight += own
    if batch.items:
        yield batch


def _weight(item: Item) -> float:
    if not isinstance(item, Trace):
        return _BYTES_PER_FILE + sum(file.size for file in files_of(item).values()) * _ARCHIVE_WEIGHT
    extras = sum(file.size for file in item.extras.values())
    return _BYTES_PER_FILE * (1 + len(item.files)) + item.size + extras * _EXTRAS_WEIGHT


def _member(file: File) -> Member:
    member = as_stored(file)
    assert isinstance(member, Member)
    return member


def _members(item: Item) -> list[Member]:
    return [_member(file) for file in files_of(item).values()]


def _signature(item: Item) -> bytes:
    state = (item.kind, item.may_lack_files, item.cut) if isinstance(item, Trace) else ()
    ranks = sorted((name, _member(file).rank) for name, file in files_of(item).items())
    return hashlib.sha256(ascii((item.url, state, ranks)).encode()).digest()[:16]


def _loaded(item: Item) -> Item:
    """A copy that holds its members' content, which the archive can then let go."""
    if isinstance(item, Trace):
        return replace(item, files=_contents(item.files), extras=_contents(item.extras))
    return replace(item, file=_content(item.file)) if isinstance(item, Archive) else item


def _contents(files: Mapping[str, File]) -> dict[str, File]:
    return {name: _content(file) for name, file in files.items()}


def _content(file: File) -> File:
    content = _member(file).content
    assert content
    return stored_as(file, content)

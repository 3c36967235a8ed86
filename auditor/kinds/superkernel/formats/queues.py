"""`sk_task_queue.json`: the two queues of each scope."""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

import msgspec

from auditor.errors import UnreadableError
from auditor.io import jsonfile
from auditor.io.files import File
from auditor.kinds.superkernel.formats.names import QUEUE_FILE

# A queue is a number, so that `1 - queue` is the other one.
AIC, AIV = BOTH = (0, 1)
QUEUE_NAMES = ("aic", "aiv")
EXIT = 0xFFFFFFFF  # the index that all exit events share

Hex = Annotated[str, msgspec.Meta(pattern=r"^0[xX][0-9a-fA-F]{1,16}$")]
Count = Annotated[int, msgspec.Meta(ge=0, le=0xFFFFFFFF)]
EntryType = Literal["FUNC", "PRELOAD", "SYNC", "EVENT_NOTIFY", "EVENT_WAIT", "EVENT_RESET"]

_LAST_SYNC_KIND = 6
_DEBUG_ALL_SYNC = 2


class Place(NamedTuple):
    queue: int
    position: int

    def __str__(self) -> str:
        return f"{queue_text(self.queue)}[{self.position}]"


class Entry(msgspec.Struct, rename="camel", gc=False):
    node_index: Count
    type: EntryType
    num_blocks: Count
    entry_cnt: Count
    args: Hex
    debug_options: Annotated[int, msgspec.Meta(ge=0)]
    entries: list[str]

    @property
    def argument(self) -> int:
        return int(self.args, 16)

    @property
    def is_debug_sync(self) -> bool:
        return self.type == "SYNC" and bool(self.debug_options & _DEBUG_ALL_SYNC)


class _EntryList(msgspec.Struct, rename="camel"):
    task_cnt: Count
    task_infos: list[Entry]


class Queue(msgspec.Struct, rename="camel"):
    num_blocks: Count
    func_cnt: Count
    task_que: _EntryList

    @property
    def entries(self) -> list[Entry]:
        return self.task_que.task_infos

    @property
    def is_idle(self) -> bool:
        return not self.func_cnt


Queues = tuple[Queue, Queue]


class _QueuePair(msgspec.Struct):
    aic: Queue
    aiv: Queue


class _Scope(msgspec.Struct, rename="camel"):
    scope_id: Count
    task_queues: _QueuePair


class _Document(msgspec.Struct, rename="camel"):
    scope_count: Count
    scopes: list[_Scope]
    model_id: str | None = None
    beta_id: str | int | None = msgspec.field(default=None, name="modelRI")


class QueueFile(NamedTuple):
    """`scopes` are in the order of their ids. The 9.1.0 betas name the model by an address, and have no `model_id`."""

    model_id: str | None
    scopes: dict[int, Queues]


def queue_text(queue: int) -> str:
    return QUEUE_NAMES[queue].upper()


def read_queues(file: File) -> QueueFile:
    document = jsonfile.decode(file, QUEUE_FILE, _Document)
    if document.model_id is None and document.beta_id is None:
        raise UnreadableError(f"{QUEUE_FILE}: has neither `modelId` nor `modelRI`")
    if document.scope_count != len(document.scopes):
        raise UnreadableError(f"{QUEUE_FILE}: scopeCount is {document.scope_count}, but {len(document.scopes)} follow")
    scopes: dict[int, Queues] = {}
    for scope in sorted(document.scopes, key=lambda scope: scope.scope_id):
        if scope.scope_id in scopes:
            raise UnreadableError(f"{QUEUE_FILE}: scopeId {scope.scope_id} occurs twice")
        scopes[scope.scope_id] = scope.task_queues.aic, scope.task_queues.aiv
        for name, queue in zip(QUEUE_NAMES, scopes[scope.scope_id], strict=True):
            for flaw in _flaws(queue):
                raise UnreadableError(f"{QUEUE_FILE}: scope {scope.scope_id}, queue {name}: {flaw}")
    return QueueFile(document.model_id, scopes)


def _flaws(queue: Queue) -> Iterator[str]:
    if queue.task_que.task_cnt != len(queue.entries):
        yield f"taskCnt is {queue.task_que.task_cnt}, but {len(queue.entries)} entries follow"
    kernels = 0
    for position, entry in enumerate(queue.entries):
        if entry.entry_cnt != len(entry.entries):
            yield f"position {position}: entryCnt is {entry.entry_cnt}, but {len(entry.entries)} addresses follow"
        if entry.type == "SYNC" and entry.argument > _LAST_SYNC_KIND:
            yield f"position {position}: args {entry.args} is no kind of sync"
        if entry.type == "FUNC":
            kernels += 1
            if entry.node_index == EXIT:
                yield f"position {position}: a FUNC has the nodeIndex of an exit event"
    if queue.func_cnt != kernels:
        yield f"funcCnt is {queue.func_cnt}, but {kernels} entries are of type FUNC"

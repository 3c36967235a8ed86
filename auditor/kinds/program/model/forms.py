"""What an op is to the order of a unit: its role, its pipes and its flags."""

from enum import IntEnum
from typing import NamedTuple

from auditor.kinds.program.opcodes import BARRIERS, INDEXED_STORES, PIPE_OF_ID, PIPES_OF, WITHOUT_WINDOW, Pipe
from auditor.kinds.program_file.schema import Operation

# A leaf that is no part of a wrap counts as being on the first.
CORES = ("AIC", "AIV0", "AIV1")
AIC, AIV0, AIV1 = range(3)
# Values of `mem_type.asis`.
UB, L1, L0A, L0B, L0C, DDR = 0, 1, 2, 3, 4, 15
# The bits of a form's `traits`.
IS_INDEXED, IS_ATOMIC, AWAITS_STORES, HAS_NO_WINDOW = 1, 2, 4, 8
SYNCS = BARRIERS | {"SYNC_SRC", "SYNC_DST", "CV_SYNC_SRC", "CV_SYNC_DST", "FFTS_CROSS_CORE_SYNC", "WAIT_FLAG_DEV"}
# The form of these depends on more than the opcode.
STORES = INDEXED_STORES | {"COPY_OUT"}
_CV_IDS = 16


class NotUnderstoodError(Exception):
    """The unit has something that the model does not cover. The message goes on from the unit's name."""


class Role(IntEnum):
    OP = 0
    SET = 1
    WAIT = 2
    BARRIER = 3


class Scope(IntEnum):
    """Each has flags of its own: those within a core, those between two, and those of the sync of all three."""

    CORE = 0
    CV = 1
    FFTS = 2


class Flag(NamedTuple):
    """Within a core it leads from a pipe to a pipe, and else from a core to a core."""

    scope: Scope
    source: int
    target: int
    event: int

    @property
    def ends(self) -> tuple[str, str]:
        if self.scope is Scope.CORE:
            return Pipe(self.source).name, Pipe(self.target).name
        return CORES[self.source], CORES[self.target]

    def __str__(self) -> str:
        return "{}flag {} from {} to {}".format("all-core " * (self.scope is Scope.FFTS), self.event, *self.ends)


class Form(NamedTuple):
    role: Role
    start: Pipe
    end: Pipe
    traits: int = 0
    flags: tuple[Flag, ...] = ()


def op_form(op: Operation, source: int | None = None, target: int | None = None) -> Form:
    """`source` and `target` are the memories of a store's first input and output."""
    if op.opcode not in PIPES_OF:
        raise NotUnderstoodError(f"has the unknown opcode {op.opcode[:60]!r}")
    start, end = PIPES_OF[op.opcode]
    if op.opcode == "COPY_OUT" and source == L0C:
        start = end = Pipe.FIX
    if op.opcode == "INDEX_ADD" and target == UB:
        start = end = Pipe.V
    traits = HAS_NO_WINDOW if op.opcode in WITHOUT_WINDOW else 0
    if op.opcode in STORES and op.op_attr and op.op_attr.op_attr_atomic_add == 1:
        traits |= IS_ATOMIC
    if op.opcode in INDEXED_STORES:
        is_paged = op.opcode == "INDEX_OUTCAST" and op.op_attr and op.op_attr.cache_mode == "PA_BSND"
        traits |= IS_INDEXED if is_paged else IS_INDEXED | AWAITS_STORES
    return Form(Role.OP, start, end, traits)


def sync_form(op: Operation, core: int, cores: tuple[int, ...]) -> Form:
    """`cores` are those of the unit's parts, if it is a wrap."""
    queue, opcode = op.sync_queue, op.opcode
    if queue is None or queue.pipe_id is None or queue.trig_pipe is None or queue.event_id is None:
        raise NotUnderstoodError(f"lacks the key sync_queue of {opcode} {op.opmagic}, or a part of it")
    if opcode in BARRIERS:
        pipe = Pipe.ALL if opcode == "BAR.ALL" else _pipe(queue.pipe_id, op, may_be_all=True)
        return Form(Role.BARRIER, pipe, pipe)
    role = Role.SET if opcode in ("SYNC_SRC", "CV_SYNC_SRC", "FFTS_CROSS_CORE_SYNC") else Role.WAIT
    pipe = _pipe(queue.trig_pipe if opcode.endswith("_DST") else queue.pipe_id, op)
    if opcode.startswith("SYNC_"):
        flag = Flag(Scope.CORE, _pipe(queue.pipe_id, op), _pipe(queue.trig_pipe, op), queue.event_id)
        return Form(role, pipe, pipe, flags=(flag,))
    if len(cores) < 2:
        raise NotUnderstoodError(f"has {opcode} {op.opmagic}, which concerns another core, but is no whole wrap")
    if opcode.startswith("CV_"):
        scope, event, peers = Scope.CV, queue.event_id % _CV_IDS, [AIV1 if queue.event_id >= _CV_IDS else AIV0]
    else:
        scope, event, peers = Scope.FFTS, queue.event_id, [peer for peer in cores if peer != AIC]
    ends = [(core, peer) if role is Role.SET else (peer, core) for peer in (peers if core == AIC else [AIC])]
    return Form(role, pipe, pipe, flags=tuple(Flag(scope, *pair, event) for pair in ends))


def _pipe(number: int, op: Operation, may_be_all: bool = False) -> Pipe:
    pipe = PIPE_OF_ID.get(number)
    if pipe is None or (pipe is Pipe.ALL and not may_be_all):
        raise NotUnderstoodError(f"has {op.opcode} {op.opmagic} on the unknown pipe {number}")
    return pipe


def core_of(operations: list[Operation]) -> int:
    """The core of one part of a wrap. Syncs can carry the label of another core, or none."""
    first = next((op for op in operations if op.ooperands and op.core in CORES), None)
    first = first or next((op for op in operations if op.core in CORES), None)
    if first is None:
        raise NotUnderstoodError("lacks the key mixSubgraphCore, which names the core of each part of a wrap")
    return CORES.index(first.core)

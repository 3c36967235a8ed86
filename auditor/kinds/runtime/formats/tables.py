"""The files of a runtime dump, and the columns that are read from each."""

from typing import Literal

import msgspec

DUMP_FOLDER = "dep_verify_dump"
OVERVIEW = "mem_overview.txt"

# A task's `key` within its sequence is `instance << OP_BITS | op`, whatever shift the dump's ids use.
OP_BITS = 20
KEY_BITS = 36

# Where a tensor of the memory file lies: it is passed into its loop body, or out of it, or is scratch.
LOCATIONS = "INCAST", "OUTCAST", "LOCAL"
INCAST, OUTCAST, LOCAL = range(3)
# Most kernels get the made-up address `(k + 1) << 32` for argument `k`. Host addresses lie far above.
ARGUMENT_STEP = 1 << 32
# A base with this bit is a handle for the shared memory of a distributed kernel.
SHARED_MEMORY = 1 << 58


class Column(msgspec.Struct, frozen=True):
    """`name` is ours. A number must lie within `low` and `high`, and a word be one of `words`."""

    name: str
    form: Literal["number", "unsigned", "word", "list", "slot list", "text"]
    low: int = 0
    high: int = (1 << 32) - 1
    default: int | str | None = None  # where the header or the field is missing
    words: tuple[str, ...] = ()


class Table(msgspec.Struct, frozen=True, eq=False):
    """`columns` are keyed by their header. `tail` heads the last column if it has any number of fields."""

    file: str
    columns: dict[str, Column]
    tail: str | None = None

    def __reduce__(self) -> str:
        """Tables are compared by identity, so a worker must get its own constant and not a copy."""
        return next(name for name, value in globals().items() if value is self)


def _number(name: str, low: int = 0, high: int = (1 << 32) - 1, default: int | None = None) -> Column:
    return Column(name, "number", low, high, default)


def _short(name: str) -> Column:
    return _number(name, high=(1 << 16) - 1)


def _unsigned(name: str) -> Column:
    return Column(name, "unsigned")


def _text(name: str, default: str | None = None) -> Column:
    return Column(name, "text", default=default)


_ACCESS_TYPE = Column("access", "word", words=("R", "W"))
TAIL = _number("tail")

TOPO = Table(
    "dyn_topo.txt",
    {
        "seqNo": _number("seq"),
        "taskId": _number("task"),
        "rootIndex": _short("root"),
        "rootHash": _unsigned("root_hash"),
        "opmagic": _number("opmagic", low=-1),
        "leafHash": _unsigned("leaf_hash"),
        "coreType": _number("core", low=-1),
        "wrapId": _number("wrap", low=-1, default=-1),
        "staticSuccCount": _number("static_count", low=-1, default=-1),
    },
    tail="successors",
)
STATIC = Table(
    "static_topo.csv",
    {
        "funcKey": _short("root"),
        "rootHash": _unsigned("root_hash"),
        "rawName": _text("name", default=""),
        "opIdx": _short("op"),
        "incastSlots": Column("incasts", "slot list"),
        "outcastSlots": Column("outcasts", "slot list"),
    },
    tail="staticSuccessors",
)
SLOT_NAMES = Table(
    "slot_mapping.csv",
    {
        "frontendSlotIdx": _number("frontend_slot", low=-1),
        "runtimeSlotIdx": _number("slot", low=-1),
        "slotRole": _text("role"),
        "tensorName": _text("tensor", default=""),
        "funcRawName": _text("function", default=""),
    },
)
CELL_TABLE = Table("slot_cell_table.csv", {"slotIdx": _number("slot"), "stitchPolicy": _text("policy")})
STITCHES = Table(
    "dyn_stitch_edges.csv",
    {
        "stitchKind": _text("kind"),
        "slotIdx": _number("slot", low=-1),
        "producerFuncKey": _short("producer_root"),
        "producerFuncIdx": _number("stale_instance", low=-1),
        "producerOpIdx": _short("producer_op"),
        "consumerFuncKey": _short("consumer_root"),
        "consumerFuncIdx": _short("instance"),
        "consumerOpIdx": _short("op"),
        "consumerTaskId": _number("task"),
    },
)
SLOT_ACCESSES = Table(
    "dyn_slot_access.csv",
    {
        "seqNo": _number("seq"),
        "slotIdx": _number("slot"),
        "funcIdx": _short("instance"),
        "opIdx": _short("op"),
        "taskId": _number("task"),
        "accessType": _ACCESS_TYPE,
        "cellIdxList": Column("cells", "list"),
        "allConcrete": _number("concrete", high=1),
    },
)
MEMORY = Table(
    "mem_rawtensor_access.csv",
    {
        "seqNo": _number("seq"),
        "funcIdx": _short("instance"),
        "opIdx": _short("op"),
        "taskId": _number("task"),
        "rootIndex": _short("root"),
        "accessType": _ACCESS_TYPE,
        "base": _unsigned("base"),
        "end": _unsigned("end"),
        "offset": Column("offset", "list"),
        "shape": Column("shape", "list"),
        "rawShape": Column("extent", "list"),
        "location": Column("location", "word", words=LOCATIONS),
        "allConcrete": _number("concrete", high=1),
        "rawMagic": _number("magic", low=-1),
    },
)
WORKSPACE = Table(
    "mem_workspace_range.csv", {"seqNo": _number("seq"), "funcIdx": _short("instance"), "rootIndex": _short("root")}
)

COMPILE_TIME = (STATIC, SLOT_NAMES, CELL_TABLE)
RUN_TIME = (TOPO, STITCHES, SLOT_ACCESSES, MEMORY, WORKSPACE)

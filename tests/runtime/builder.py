"""Writes runtime dumps as PyPTO does, so that a race takes three lines.

dump = Builder()
writer = dump.task(write(OUT))
dump.task(read(OUT), after=[writer])
dump.save(folder)
"""

import json
import math
from dataclasses import dataclass, field
from itertools import groupby

from auditor.kinds.runtime.formats import tables

HEADERS = {
    "dyn_topo.txt": "seqNo,taskId,rootIndex,rootHash,opmagic,leafIndex,leafHash,coreType,psgId,wrapId,"
    "staticSuccCount,successors",
    "static_topo.csv": "funcKey,rootHash,rawName,opIdx,incastSlots,outcastSlots,staticSuccessors",
    "slot_mapping.csv": "frontendSlotIdx,runtimeSlotIdx,slotRole,tensorName,funcRawName",
    "slot_cell_table.csv": "slotIdx,stitchPolicy,rootHash,funcKey,cellShape,cellCount,outcastCount",
    "dyn_stitch_edges.csv": "stitchKind,slotIdx,producerFuncKey,producerFuncIdx,producerOpIdx,producerTaskId,"
    "consumerFuncKey,consumerFuncIdx,consumerOpIdx,consumerTaskId",
    "dyn_slot_access.csv": "seqNo,slotIdx,funcIdx,opIdx,taskId,accessType,cellIdxList,allConcrete",
    "mem_rawtensor_access.csv": "seqNo,funcIdx,opIdx,taskId,rootIndex,accessType,base,end,offset,shape,rawShape,"
    "location,allConcrete,rawMagic",
    "mem_workspace_range.csv": "seqNo,funcIdx,rootIndex,wsBegin,wsEnd",
}
WORKSPACE = 0x7F00_0000_0010
HUB, MIX_HUB = 4, 6
# The opcode that reads and the one that writes.
OPS = {
    **dict.fromkeys(("plain", "atomic", "computed", "reshaped", "unsolvable"), ("COPY_IN", "COPY_OUT")),
    "indexed": ("GATHER_IN_UB", "INDEX_OUTCAST"),
    "put": (None, "INDEX_PUT"),
    "accumulator": ("A_MUL_B", None),
    "convolution": (None, "L0C_COPY_OUT_CONV"),
    "conversion": (None, "NC1HWC02NCHW"),
    "packed": ("RESHAPE_COPY_IN", "RESHAPE_COPY_OUT"),
    "token": ("NOP", "SHMEM_SIGNAL"),
    "novel": ("NOVEL_LOAD", "NOVEL_STORE"),
    "bind": (None, "BIND_TENSOR"),
    "remote put": ("SHMEM_PUT", None),
    "remote get": ("SHMEM_GET", None),
    "signal": ("SHMEM_SIGNAL", None),
    "wait": ("SHMEM_WAIT_UNTIL", None),
}
# The inputs that come before the shared tensor.
_TOKENS = {"remote put": [98, 99], "remote get": [99], "signal": [99], "wait": [99]}


@dataclass(frozen=True)
class Buffer:
    """Without a `slot` it is scratch. `size` defaults to the exact size at `width` bytes an element."""

    base: int
    shape: tuple
    slot: int | None = None
    role: str = "INTERNAL"
    width: float = 4
    size: int | None = None
    name: str = ""

    @property
    def end(self):
        return self.base + (math.ceil(math.prod(self.shape) * self.width) if self.size is None else self.size)


OUT = Buffer(1 << 32, (64, 64), slot=0, role="INPUT", name="out")
IN = Buffer(2 << 32, (64, 64), slot=1, role="INPUT", name="x")
TEMP = Buffer(WORKSPACE, (64, 64), slot=2, name="temp")
SCRATCH = Buffer(WORKSPACE + (1 << 20), (64, 64))


@dataclass(frozen=True)
class Access:
    """`use` is a key of `OPS`, or listed, and the box is the true one. `cells` puts it in the slot log.

    A conversion is the `tile` of that number of its statement.
    """

    buffer: Buffer
    offset: tuple
    shape: tuple
    writes: bool
    use: str = "plain"
    cells: tuple | None = None
    tile: int = 0

    @property
    def logged(self):
        """The offset and the shape as the memory file shows them."""
        zeros = (0,) * len(self.shape)
        if self.use == "convolution":
            return self.offset, (self.shape[2] * self.shape[3], self.shape[1], 0, 0)
        return {
            "conversion": (self.offset, zeros),
            "put": (self.offset, zeros),
            "computed": ((0, *self.offset[1:]), self.shape),
            "reshaped": (zeros, self.buffer.shape),
            "unsolvable": (zeros, self.buffer.shape),
        }.get(self.use, (self.offset, self.shape))


def read(buffer, offset=None, shape=None, **options):
    return Access(buffer, offset or (0,) * len(buffer.shape), shape or buffer.shape, False, **options)


def write(buffer, offset=None, shape=None, **options):
    return Access(buffer, offset or (0,) * len(buffer.shape), shape or buffer.shape, True, **options)


@dataclass(eq=False)
class Task:
    sequence: int
    instance: int
    op: int
    root: int
    accesses: list
    core: int
    wrap: int
    line: int
    successors: list = field(default_factory=list)

    @property
    def id(self):
        return self.instance << 16 | self.op

    @property
    def leaf(self):
        return (1 << 64) - 2 if self.core == MIX_HUB else (1 << 63) + (self.root << 16) + self.op


class Builder:
    def __init__(self, kernel="demo"):
        self.kernel, self.tasks, self.numbers, self._roots = kernel, [], [0], 0

    def next_sequence(self, number=None):
        """Number 0 starts another launch, and the same number again repeats the sequence."""
        self.numbers.append(self.numbers[-1] + 1 if number is None else number)

    def task(self, *accesses, after=(), joins=False, root=None, core=0, wrap=None, line=10):
        """A new iteration of a new loop body or of `root`, or with `joins` one more op of the last."""
        last, sequence = self.tasks[-1] if self.tasks else None, len(self.numbers) - 1
        if joins:
            instance, op, root = last.instance, last.op + 1, last.root
        else:
            instance, op = last.instance + 1 if last and last.sequence == sequence else 0, 0
            root = self._roots if root is None else root
            self._roots = max(self._roots, root + 1)
        accesses = sorted(accesses, key=lambda access: access.writes)
        task = Task(sequence, instance, op, root, accesses, core, -1 if wrap is None else instance << 16 | wrap, line)
        self.tasks.append(task)
        for earlier in after:
            earlier.successors.append(task)
        return task

    def save(self, folder, program=True, memory=True, parallelism=1):
        files = self._compile_time_rows() | self._run_time_rows()
        (folder / tables.DUMP_FOLDER).mkdir(parents=True, exist_ok=True)
        always = ("dyn_topo.txt", "static_topo.csv", "slot_mapping.csv", "slot_cell_table.csv")
        for name, rows in files.items():
            if (rows or name in always) and (memory or not name.startswith("mem_")):
                lines = [HEADERS[name], *(",".join(map(str, row)) for row in rows)]
                path_of(folder, name).write_text("\n".join(lines) + "\n")
        if memory:
            overview = f"schemaVersion=2\n\n[workspace.tensor]\nparallelism={parallelism}\n"
            path_of(folder, tables.OVERVIEW).write_text(overview)
        if program:
            (folder / "program.json").write_text(json.dumps({"functions": self._leaves()}))
        return folder

    def _instances(self):
        return [list(tasks) for _, tasks in groupby(self.tasks, lambda task: (task.sequence, task.instance))]

    def _first_instances(self):
        return {tasks[0].root: tasks for tasks in reversed(self._instances())}

    def _compile_time_rows(self):
        static = []
        for root, tasks in sorted(self._first_instances().items()):
            slotted = [access for task in tasks for access in task.accesses if access.buffer.slot is not None]
            slots = [_list(sorted({a.buffer.slot for a in slotted if a.writes == side})) for side in (False, True)]
            name = f'"{self.kernel}_loop_idx_{11 + root}_Unroll1_PATH0_hiddenfunc_root"'
            for task in tasks:
                own = [other.op for other in task.successors if other.instance == task.instance]
                static.append((root, _root_hash(root), name, task.op, *slots, *own))
        accesses = [access for task in self.tasks for access in task.accesses if access.buffer.slot is not None]
        buffers = {access.buffer.slot: access.buffer for access in accesses}
        tracked = sorted({access.buffer.slot for access in accesses if access.cells is not None})
        return {
            "static_topo.csv": static,
            "slot_mapping.csv": [(slot, slot, one.role, f'"{one.name}"', '""') for slot, one in buffers.items()],
            "slot_cell_table.csv": [(slot, "partial", 0, -1, "[1;1]", 1, 1) for slot in tracked],
        }

    def _run_time_rows(self):
        topo, stitches, slots, memory, workspace, magics = [], [], [], [], [], {}
        for tasks in self._instances():
            seq = self.numbers[tasks[0].sequence]
            workspace.append((seq, tasks[0].instance, tasks[0].root, 0, 0))
            for task in tasks:
                own = [other.id for other in task.successors if other.instance == task.instance]
                later = [other for other in task.successors if other.instance != task.instance]
                call = task.root, _root_hash(task.root), 10000 + task.op, 2, task.leaf, task.core, 0, task.wrap
                topo.append((seq, task.id, *call, len(own), *own, *(other.id for other in later)))
                stitches += [(task, other) for other in later]
                for access in task.accesses:
                    buffer, side = access.buffer, "RW"[access.writes]
                    location = "LOCAL" if buffer.slot is None else ("INCAST", "OUTCAST")[access.writes]
                    box = *map(_list, access.logged), _list(buffer.shape)
                    magic = magics.setdefault((buffer.slot, buffer.shape, location), len(magics))
                    place = seq, task.instance, task.op, task.id, task.root
                    memory.append((*place, side, buffer.base, buffer.end, *box, location, 1, magic))
            logged = [(task, access) for task in tasks for access in task.accesses if access.cells is not None]
            for task, access in sorted(logged, key=lambda pair: pair[1].writes):
                place = seq, access.buffer.slot, task.instance, task.op, task.id
                slots.append((*place, "RW"[access.writes], _list(access.cells), 1))
        stitches.sort(key=lambda pair: (pair[1].sequence, pair[1].id))
        ends = [[(task.root, task.instance, task.op, task.id) for task in pair] for pair in stitches]
        return {
            "dyn_topo.txt": topo,
            "dyn_stitch_edges.csv": [("reuse", -1, *producer, *consumer) for producer, consumer in ends],
            "dyn_slot_access.csv": slots,
            "mem_rawtensor_access.csv": memory,
            "mem_workspace_range.csv": workspace,
        }

    def _leaves(self):
        roots = self._first_instances().values()
        converting = [
            tasks for tasks in roots if any(one.use == "conversion" for task in tasks for one in task.accesses)
        ]
        return [*map(_root, converting), *(_leaf(task) for tasks in roots for task in tasks)]


def path_of(folder, name):
    return folder / name if name in ("dyn_topo.txt", "program.json") else folder / tables.DUMP_FOLDER / name


def _root(tasks):
    tiles = [[[0, access.tile] for access in task.accesses if access.use == "conversion"][:1] for task in tasks]
    calls = [
        {"opcode": "CALL", "opmagic": 10000 + task.op, "attr": [task.leaf, 1, len(tile), *tile]}
        for task, tile in zip(tasks, tiles, strict=True)
    ]
    return {"hash": str(_root_hash(tasks[0].root)), "graphtype": 2, "operations": calls}


def _leaf(task):
    leaf = {"hash": str(task.leaf), "graphtype": 3, "incasts": [], "outcasts": [], "operations": []}
    for tensor, access in enumerate(task.accesses):
        leaf["outcasts" if access.writes else "incasts"].append([tensor, []])
        if access.use == "listed":
            continue
        near, far = ("ooperands", "ioperands") if access.writes else ("ioperands", "ooperands")
        place = {"file": "kernels/demo.py", "line": task.line}
        if access.use in ("reshaped", "unsolvable"):
            leaf["operations"].append({"opcode": "RESHAPE", near: [tensor], far: [100 + tensor], **place})
            tensor += 100
        attributes = {
            "atomic": {"op_attr_atomic_add": 1},
            "accumulator": {"op_attr_gm_acc": True},
            "convolution": {"CUT_W": access.shape[-1]},
        }.get(access.use, {})
        operands = [*_TOKENS.get(access.use, ()), tensor]
        op = {"opcode": OPS[access.use][access.writes], "op_attr": attributes, near: operands, **place}
        leaf["operations"].append(op | ({} if access.use in ("plain", "atomic") else {"attr": _attr(access)}))
    return leaf


def _attr(access):
    offset, shape, extent = (
        [[0, value % (1 << 64)] for value in own] for own in (access.offset, access.shape, access.buffer.shape)
    )
    offset[0] = {"computed": [1, "RUNTIME_GetTensorDataInt32Dim1"], "unsolvable": [1, "index"]}.get(
        access.use, offset[0]
    )
    items = [[entry for scalar in own for entry in (1, scalar)] for own in (offset + shape + extent, shape)]
    return [int(access.writes), 0, len(shape), *items[0], len(shape), *items[1]]


def _root_hash(root):
    return (1 << 64) - 1 - root


def _list(values):
    return f"[{';'.join(str(value % (1 << 64)) for value in values)}]"

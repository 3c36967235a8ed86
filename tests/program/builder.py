"""Small programs, in PyPTO's format, in a few lines each."""

import json
from itertools import count

import auditor

PIPES = {"S": 0, "V": 1, "M": 2, "MTE1": 3, "MTE2": 4, "MTE3": 5, "ALL": 6, "FIX": 10}
MEMORIES = {"UB": 0, "L1": 1, "L0A": 2, "L0B": 3, "L0C": 4, "DDR": 15}
TILE = 4096


class Kernel:
    """One unit. Ops go to the core that `on` last named, and a kernel that names several is a wrap."""

    def __init__(self, name="kernel", file="src/kernel.py"):
        self.name, self.file = name, file
        self.parts, self.tensors, self.raws, self.arguments = {}, [], {}, []
        self._magics, self._ops = count(1), count(10000)
        self.on("AIV0")

    def on(self, core):
        self.core = core
        return self

    def buffer(self, low, memory="UB", size=TILE, mem_id=None, name=None, rawshape=(32, 32)):
        magic = next(self._magics)
        self.raws[magic] = {"rawmagic": magic, "rawshape": list(rawshape), "datatype": 7, "symbol": name}
        tensor = {"magic": magic, "rawtensor": magic, "mem_id": mem_id or magic, "mem_range": [low, low + size]}
        self.tensors.append(
            tensor | {"mem_type": {"asis": MEMORIES[memory]}, "offset": [0, 0], "shape": list(rawshape)}
        )
        return magic

    def argument(self, name):
        return self.buffer(0, "DDR", 0, name=name, rawshape=(1024, 32))

    def piece(self, whole, first_row, rows):
        window = {"magic": next(self._magics), "offset": [first_row, 0], "shape": [rows, 32]}
        self.tensors.append(self.tensors[whole - 1] | window)
        return window["magic"]

    def op(self, opcode, inputs=(), outputs=(), line=None, queue=("S", "S", 0), **keys):
        op = {"opcode": opcode, "opmagic": next(self._ops), "ioperands": list(inputs), "ooperands": list(outputs)}
        op["sync_queue"] = {"pipe_id": PIPES[queue[0]], "trig_pipe": PIPES[queue[1]], "event_id": queue[2]}
        op |= {"mixSubgraphCore": self.core, **keys} | ({"file": self.file, "line": line} if line else {})
        self.parts.setdefault(self.core, []).append(op)
        return op

    def load(self, tensor, buffer, row=0, rows=32, **keys):
        return self.op("COPY_IN", [tensor], [buffer], attr=self._window(row, rows), **keys)

    def store(self, buffer, tensor, row=0, rows=32, **keys):
        """A text stands for a number that is known only at run time."""
        return self.op("COPY_OUT", [buffer], [tensor], attr=self._window(row, rows), **keys)

    def _window(self, row, rows):
        first = len(self.arguments) + 1
        numbers = row, 0, 32 if isinstance(rows, str) else rows, 32, 1024, 32, rows, 32
        self.arguments += [[int(isinstance(number, str)), number] for number in numbers]
        items = [entry for at in range(8) for entry in (2, first + at)]
        return [0, 0, 2, *items[:12], 2, *items[12:]]

    def set(self, source, target, event=1, cores=False):
        return self.op("CV_SYNC_SRC" if cores else "SYNC_SRC", queue=(source, target, event))

    def wait(self, source, target, event=1, cores=False):
        return self.op("CV_SYNC_DST" if cores else "SYNC_DST", queue=(source, target, event))

    def flag(self, source, target, event=1):
        self.set(source, target, event)
        self.wait(source, target, event)

    def barrier(self, pipe):
        """`BAR.V` makes the chip a 910, so only the barrier on V has that name here."""
        return self.op({"V": "BAR.V", "ALL": "BAR.ALL"}.get(pipe, "BAR.M"), queue=(pipe, pipe, 0))

    def document(self):
        stem = f"{self.name}_PATH0_hiddenfunc"
        tables = {"tensors": self.tensors, "rawtensors": list(self.raws.values()), "parent_funcmagic": 2}
        leaves = [
            {"graphtype": 3, "hash": str(100 + at), "funcmagic": 10 + at, "operations": ops, **tables}
            | {"rawname": f"{stem}_leaf0" + f"_leaf{at}" * (len(self.parts) > 1)}
            for at, ops in enumerate(self.parts.values())
        ]
        arguments = [1, len(self.arguments), *self.arguments]
        calls = [{"opcode": "CALL", "calleehash": leaf["hash"], "attr": [0, *arguments]} for leaf in leaves]
        entry = {"graphtype": 0, "hash": "1", "funcmagic": 1, "rawname": self.name, "operations": []}
        root = {"graphtype": 2, "hash": "2", "funcmagic": 2, "rawname": f"{stem}_root", "operations": calls}
        return {"version": "2.0", "entryhash": "1", "functions": [entry, root, *leaves]}


def save(program, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "program.json").write_text(json.dumps(program.document() if isinstance(program, Kernel) else program))
    return folder


def audit(program, folder, **options):
    return auditor.check(save(program, folder / "kernel"), **options)


def exp_kernel(skip=None):
    """It loads, computes and stores one tile. `skip` names a flag to leave out."""
    kernel = Kernel()
    x, out, a, b = kernel.argument("x"), kernel.argument("out"), kernel.buffer(0), kernel.buffer(TILE)
    kernel.load(x, a, line=5)
    if skip != "load":
        kernel.flag("MTE2", "V")
    kernel.op("EXP", [a], [b], line=6)
    if skip != "store":
        kernel.flag("V", "MTE3")
    kernel.store(b, out, line=7)
    return kernel


def tiled_kernel(tiles, is_synced=True):
    """The same for many tiles, with two pairs of buffers in turn."""
    kernel = Kernel()
    x, out = kernel.argument("x"), kernel.argument("out")
    for tile in range(tiles):
        a, b = kernel.buffer(tile % 2 * TILE), kernel.buffer((2 + tile % 2) * TILE)
        if tile > 1:
            kernel.wait("V", "MTE2", tile % 2)
            kernel.wait("MTE3", "V", tile % 2)
        kernel.load(x, a, 32 * tile, line=5)
        if is_synced:
            kernel.flag("MTE2", "V")
        kernel.op("EXP", [a], [b], line=6)
        kernel.flag("V", "MTE3")
        kernel.store(b, out, 32 * tile, line=7)
        if tile < tiles - 2:
            kernel.set("V", "MTE2", tile % 2)
            kernel.set("MTE3", "V", tile % 2)
    return kernel

"""Pass files in a few lines, and the audit's view of them."""

import json

from auditor.io.files import HeldFile
from auditor.kinds.graph.kind import GraphKind
from auditor.kinds.graph.rules import RULES

FUNCTION = "TENSOR_main_loop_1_Unroll1_PATH0_hiddenfunc0_5"
UB, L1, DDR = 0, 1, 15
SYMBOLIC = [2, 5, 1, "i", 0, 32]

AT_START = "Before_000_RemoveRedundantReshape"
BEFORE_DUPLICATION, AFTER_DUPLICATION = "Before_009_DuplicateOp", "After_009_DuplicateOp"
AFTER_COPIES = "After_011_InferDiscontinuousInput"
AFTER_PARTITION = "After_015_GraphPartition"


def scalars(values):
    return [value if isinstance(value, list) else [0, value % 2**64] for value in values]


def attr(offset, dynamic=(), memory=UB):
    return [memory, len(offset), *offset, len(dynamic), *scalars(dynamic), 0]


class Builder:
    """Starts as a correct function that computes `out` from `x`, unless it is `bare`."""

    def __init__(self, name=FUNCTION, first_magic=1, bare=False):
        self.name, self._next = name, first_magic
        self.ops, self.tensors, self.raws, self.incasts, self.outcasts = [], [], [], [], []
        self.subgraphs, self.keys = 0, {}
        if not bare:
            self.x, self.out = self.tensor(symbol="x"), self.tensor(symbol="out")
            self.incasts, self.outcasts = [self.x], [self.out]
            self.op("ABS", [self.x], [self.out], subgraph=0)

    def _magic(self):
        self._next += 1
        return self._next

    def raw(self, shape, symbol=None):
        self.raws.append({"rawmagic": self._magic(), "rawshape": list(shape)} | ({"symbol": symbol} if symbol else {}))
        return self._next

    def tensor(self, shape=(4, 4), offset=None, raw=None, memory=None, valid=None, symbol=None):
        row = {"rawtensor": raw or self.raw(shape, symbol), "offset": offset or [0] * len(shape), "shape": shape}
        row |= {} if memory is None else {"mem_type": {"asis": memory, "tobe": L1}}
        row |= {} if valid is None else {"dynvalidshape": scalars(valid)}
        self.tensors.append(row | {"magic": self._magic()})
        return self._next

    def op(self, opcode, inputs, outputs=None, subgraph=-1, line=None, file="kernels/k.py", **keys):
        outputs = [self.tensor()] if outputs is None else outputs
        row = {"opcode": opcode, "ioperands": inputs, "ooperands": outputs, "subgraphid": subgraph}
        self.ops.append(row | ({"file": file, "line": line} if line else {}) | keys | {"opmagic": self._magic()})
        return self._next

    def assemble(self, source, destination, offset, dynamic=(), opcode="ASSEMBLE", **keys):
        return self.op(opcode, [source], [destination], attr=attr(offset, dynamic), **keys)

    def shared(self, opcode="VIEW", readers=("EXP", "SQRT"), line=None, symbol=None, **keys):
        """An op on `x` whose output has these readers."""
        result = self.tensor(symbol=symbol)
        op = self.op(opcode, [self.x], [result], line=line, **keys)
        for reader in readers:
            self.op(reader, [result])
        return op

    def document(self):
        function = {"func_magicname": self.name, "_total_subgraph_count": self.subgraphs, **self.keys}
        function |= {"incasts": [[magic, [0]] for magic in self.incasts]}
        function |= {"outcasts": [[magic, [1]] for magic in self.outcasts]}
        function |= {"operations": self.ops, "tensors": self.tensors, "rawtensors": self.raws}
        return {"version": "2.0", "functions": [function]}

    def path(self, step):
        _, index, pass_name = step.split("_")
        return f"Pass_{index[1:]}_{pass_name}/{step}_{self.name}.json"

    def write(self, run, *steps):
        for step in steps:
            path = run / self.path(step)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(self.document(), indent=1))
        return path

    def findings(self, step, rule=None):
        """Of one rule, or of all."""
        data = json.dumps(self.document()).encode()
        folder, name = self.path(step).split("/")
        traces = list(GraphKind().recognise({folder: {name: HeldFile(len(data), 0, data)}}))
        [outcome] = GraphKind().audit(traces, [rule] if rule else [rule.name for rule in RULES])
        assert not rule or outcome.rules_run == [rule]
        return outcome.findings

    def witnesses(self, step, rule):
        return [finding.tasks for finding in self.findings(step, rule)]


def rows(frame):
    return [row | {"evidence": json.loads(row["evidence"])} for row in frame.to_dicts()]

"""From a pass file to a function whose magics all resolve."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from auditor import limits
from auditor.errors import UnreadableError
from auditor.io.files import File
from auditor.io.jsonfile import decode
from auditor.kinds.graph.formats.passes import PassFile, Phase
from auditor.kinds.graph.formats.schema import ASSEMBLES, VIEWS, Document, Op, RawTensor, Tensor
from auditor.kinds.graph.model.function import Function

Row = TypeVar("Row", Op, Tensor, RawTensor)


def read_function(about: PassFile, file: File, checked_as: Phase) -> Function:
    functions = decode(file, about.name, Document).functions
    try:
        if len(functions) != 1:
            raise UnreadableError(f"`functions` has {len(functions)} entries, and a pass file holds one")
        tables = functions[0]
        function = Function(
            name=tables.name or about.function,
            ops=list(_by_magic(tables.operations, "operations").values()),
            tensors=_by_magic(tables.tensors, "tensors"),
            raws=_by_magic(tables.rawtensors, "rawtensors"),
            incasts=list(dict.fromkeys(magic for magic, _ in tables.incasts)),
            outcasts=list(dict.fromkeys(magic for magic, _ in tables.outcasts)),
            subgraph_count=tables.subgraph_count,
            file=tables.file,
            line=tables.line,
            checked_as=checked_as,
        )
        _check_tensors(function)
        _check_operands(function)
    except UnreadableError as error:
        raise UnreadableError(f"{about.name}: {error}") from None
    return function


def _by_magic(rows: Sequence[Row], table: str) -> dict[int, Row]:
    """A tensor's row may be repeated, but a magic may not stand for two different things."""
    indexed = {row.magic: row for row in rows}
    if len(indexed) < len(rows):
        for row in rows:
            if row != indexed[row.magic]:
                times = Counter(other.magic for other in rows)[row.magic]
                raise UnreadableError(f"`{table}` has {times} entries with the magic {row.magic}")
    return indexed


def _check_tensors(function: Function) -> None:
    for tensor in function.tensors.values():
        if tensor.rawtensor not in function.raws:
            raise UnreadableError(
                f"tensor {tensor.magic} is a window of raw tensor {tensor.rawtensor}, which is not in `rawtensors`"
            )
        if len(tensor.shape) > limits.TENSOR_RANK.most:
            raise UnreadableError(f"tensor {tensor.magic} is {limits.TENSOR_RANK}")
    for raw in function.raws.values():
        if len(raw.shape) > limits.TENSOR_RANK.most:
            raise UnreadableError(f"raw tensor {raw.magic} is {limits.TENSOR_RANK}")
    for table, casts in (("incasts", function.incasts), ("outcasts", function.outcasts)):
        for magic in casts:
            if magic not in function.tensors:
                raise UnreadableError(f"`{table}` lists tensor {magic}, which is not in `tensors`")


def _check_operands(function: Function) -> None:
    for op in function.ops_of(VIEWS | ASSEMBLES):
        if not op.inputs or not op.outputs:
            raise UnreadableError(f"op {op.magic} ({op.opcode}) has no {'output' if op.inputs else 'input'}")
    for verb, users in (("reads", function.consumers), ("writes", function.producers)):
        for magic in sorted(users.keys() - function.tensors.keys()):
            op = users[magic][0]
            raise UnreadableError(f"op {op.magic} ({op.opcode}) {verb} tensor {magic}, which is not in `tensors`")

"""Ops that a partition has separated from their neighbours."""

from collections.abc import Collection, Iterator
from typing import Literal

from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import OpDetection


def cut_off(function: Function, opcodes: Collection[str], side: Literal["inputs", "outputs"]) -> Iterator[OpDetection]:
    """The ops with these opcodes that have no neighbour on that side in their own subgraph."""
    is_store = side == "inputs"
    users = function.producers if is_store else function.consumers
    does, lacks = ("stores", "produces") if is_store else ("loads", "reads")
    present = {(tensor, op.subgraphid) for tensor, ops in users.items() for op in ops}
    for op in function.ops_of(opcodes):
        tensors, subgraph = getattr(op, side), op.subgraphid
        if 0 <= subgraph < function.subgraph_count and not any((tensor, subgraph) in present for tensor in tensors):
            value = function.tensor_text(tensors[0]) if tensors else "a value"
            problem = f"{op} {does} {value}, which no op of its subgraph {subgraph} {lacks}"
            yield OpDetection(
                problem=problem, op=op, tensor=next(iter(tensors), None), details={"subgraphs": [subgraph]}
            )

"""Ops that a partition has separated from their neighbours."""

from collections.abc import Collection, Iterator, Mapping

from auditor.graph.function import Function
from auditor.graph.schema import Op


def cut_off(function: Function, opcodes: Collection[str], side: str, users: Mapping[int, list[Op]]) -> Iterator[Op]:
    """The ops with these opcodes whose tensors on that `side` have none of their `users` in the op's subgraph."""
    present = {(tensor, op.subgraphid) for tensor, ops in users.items() for op in ops}
    for op in function.ops_of(opcodes):
        is_assigned = 0 <= op.subgraphid < function.subgraph_count
        if is_assigned and not any((tensor, op.subgraphid) in present for tensor in getattr(op, side)):
            yield op

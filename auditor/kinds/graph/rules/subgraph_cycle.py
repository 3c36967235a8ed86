"""Subgraphs depend on one another's results.

**Proves:** before or after some pass, each subgraph of a set reads, directly or not, a tensor that the others
write. A subgraph runs as one task, so none of them can start. In the default pass order there are no subgraphs
before GraphPartition. All files that show the cycle share one cause, which names the first.

**Can miss:** a cycle through an op that has no subgraph yet, or through a tensor that its reader's subgraph also
writes, as the file does not say which write is read.

**Remedy:** check any scopes that the kernel sets by hand. Otherwise report it to PyPTO with `auditor extract`.
"""

from collections.abc import Iterator
from itertools import pairwise

from auditor.kinds.graph.formats.schema import Op
from auditor.kinds.graph.model.cycles import find_cycles
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.rule import AFTER_COPY_INSERTION, AFTER_PARTITION, GraphRule, OpDetection, by_magic, listed


def check(function: Function) -> Iterator[OpDetection]:
    if function.subgraph_count <= 0:
        return
    writers: dict[int, dict[int, Op]] = {}
    readers: dict[int, dict[int, Op]] = {}
    ops_of: dict[int, list[Op]] = {}
    for op in reversed(by_magic(function.ops)):  # the lowest magic stays as the witness
        if op.subgraphid >= 0:
            ops_of.setdefault(op.subgraphid, []).append(op)
            writers.setdefault(op.subgraphid, {}).update(dict.fromkeys(op.outputs, op))
            readers.setdefault(op.subgraphid, {}).update(dict.fromkeys(op.inputs, op))
    ids = sorted(writers)
    imports = [list(readers[subgraph].keys() - writers[subgraph].keys()) for subgraph in ids]
    for cycle in find_cycles(ids, [list(writers[subgraph]) for subgraph in ids], imports):
        route, members = [ids[index] for index in cycle.path], sorted(ids[index] for index in cycle.members)
        edges = [
            (writers[source][tensor], tensor, readers[target][tensor])
            for (source, target), tensor in zip(pairwise(route), cycle.tensors, strict=True)
        ]
        links = [f"{writer} feeds {reader}" for writer, _, reader in edges]
        yield OpDetection(
            problem=f"{len(members):,} subgraphs depend on one another: {listed(route, ' -> ')}, as {listed(links)}",
            ops=list({op for writer, _, reader in edges for op in (writer, reader)}),
            members=[op for subgraph in members for op in ops_of[subgraph]],
            details={"subgraphs": members},
            drawn={
                "subgraph_path": route,
                "edges": [(writer.magic, tensor, reader.magic) for writer, tensor, reader in edges],
            },
        )


RULE = GraphRule(
    name="subgraph-cycle",
    severity="error",
    text=__doc__,
    phases=None,
    anchors=(AFTER_COPY_INSERTION, AFTER_PARTITION),
    check=check,
    remedy="check any scopes that the kernel sets by hand; else report the partition to PyPTO with `auditor extract`",
)

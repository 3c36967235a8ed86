"""Ops and tensors of a compiler graph."""

import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations
from operator import lt

import numpy as np

from auditor.algorithms.arrays import Ints
from auditor.core.inspector import Inspector
from auditor.core.order import GraphOrder, Order, Record
from auditor.core.slices import Accesses, Conflicts, Slice, Touches
from auditor.errors import AuditorError
from auditor.kinds.graph.formats.attributes import placement
from auditor.kinds.graph.formats.passes import pass_file
from auditor.kinds.graph.formats.schema import ASSEMBLES, VIEWS, Op, Tensor
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.model.reader import read_function
from auditor.kinds.graph.model.sources import Sources
from auditor.kinds.graph.model.windows import written_window


class GraphInspector(Inspector):
    def order(self, tasks: Sequence[int]) -> Order | None:
        return self._order if set(tasks) <= set(self._order.ids) else None

    def touches(self, wanted: Slice) -> Iterator[Touches]:
        """A symbol or a tensor's magic leads to a raw tensor, and the slice is of that."""
        function = self._function
        raws = {magic for magic, raw in function.raws.items() if raw.symbol == wanted.tensor}
        if wanted.number is not None and wanted.number in function.tensors:
            raws.add(function.tensors[wanted.number].rawtensor)
        if not raws:
            raise AuditorError(f"{self.trace.url}: has no tensor with the symbol or magic {wanted.tensor!r}")
        nodes, groups, records = [], [], []
        for node, op in enumerate(function.ops):
            for access, magics in (("read", op.inputs), ("write", op.outputs)):
                for tensor in (function.tensors[magic] for magic in dict.fromkeys(magics)):
                    if tensor.rawtensor not in raws:
                        continue
                    extent = list(function.raws[tensor.rawtensor].shape)
                    offset, shape = _window(function, op, tensor, access, extent)
                    axes = zip(offset, _sizes(shape), *wanted.box(_sizes(extent)), strict=True)
                    if all(max(a, b) < min(a + a_size, b + b_size) for a, a_size, b, b_size in axes):
                        touched = {"access": access, "tensor": tensor.magic, "offset": offset, "shape": shape}
                        nodes.append(node)
                        groups.append(tensor.rawtensor)
                        records.append(self._order.records([node])[0] | touched | {"raw_shape": extent})
        node_of, task_of, group_of = np.array([nodes, [one["task"] for one in records], groups], np.int64)
        writes = np.array([one["access"] == "write" for one in records], np.bool_)
        accesses = Accesses(self._order.graph, node_of, task_of, group_of, writes, records.__getitem__)
        yield accesses.touches(self._conflicts(node_of, records))

    def _conflicts(self, nodes: Ints, records: list[Record]) -> Conflicts:
        """Readers wait for all writers of a tensor, so only the unordered pairs of `assemble-dest-overlap` conflict."""
        places = {(one["task"], one["tensor"]): at for at, one in enumerate(records) if one["access"] == "write"}
        pairs: list[tuple[int, int]] = []
        for destination, assembles in self._function.assembles.items():
            windows = (written_window(one) for one in assembles if (one.op.magic, destination) in places)
            boxes = {places[window.op.magic, destination]: window.box for window in windows if window}
            pairs += (
                (first, second)
                for (first, (low, high)), (second, (other_low, other_high)) in combinations(sorted(boxes.items()), 2)
                if all(map(lt, low + other_low, other_high + high))
            )
        ends = np.array(pairs, np.int64).reshape(-1, 2).T
        first, second = nodes[ends]
        ends = ends[:, ~self._order.graph.are_ordered(first, second)]
        return Conflicts(ends[0], ends[1], ["it is harmless if both write the same values"] * ends.shape[1])

    @cached_property
    def _function(self) -> Function:
        if self.seq is not None or self.launch is not None:
            raise AuditorError(f"{self.trace.url}: a graph has no sequences and no launches")
        [(name, file)] = self.trace.files.items()
        about = pass_file(name)
        assert about
        return read_function(about, file, about.phase)

    @cached_property
    def _order(self) -> GraphOrder:
        function, sources = self._function, Sources(self._function)
        nodes = {op: node for node, op in enumerate(function.ops)}
        edges = {
            (nodes[writer], nodes[reader]): f"tensor:{tensor}"
            for tensor, writers in function.producers.items()
            for writer in writers
            for reader in function.consumers.get(tensor, ())
        }

        def record(op: Op) -> Record:
            source = sources.of_op(op)
            line = {"near" if source.is_near else "source": str(source)} if source else {}
            return {"task": op.magic, "opcode": op.opcode, **line}

        ids = [op.magic for op in function.ops]
        return GraphOrder({"function": function.name}, ids, edges, lambda some: [record(function.ops[n]) for n in some])


def _window(function: Function, op: Op, tensor: Tensor, access: str, extent: list[int]) -> tuple[list[int], list[int]]:
    """The tensor's own window, or the part of it that a view takes or an assemble fills, where that is constant."""
    offset, shape = tensor.offset, tensor.shape
    is_partial = op.opcode in (ASSEMBLES if access == "write" else VIEWS) and not any(offset)
    if is_partial and (where := placement(op)) and where.offset is not None:
        offset, shape = where.offset, function.tensors[(op.inputs if access == "write" else op.outputs)[0]].shape
    return (list(offset), list(shape)) if len(offset) == len(shape) == len(extent) else ([0] * len(extent), extent)


def _sizes(shape: list[int]) -> list[int]:
    """An axis of -1 is known only at run time, so it may reach anywhere."""
    return [size if size >= 0 else sys.maxsize for size in shape]

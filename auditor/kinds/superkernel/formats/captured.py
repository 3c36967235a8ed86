"""`sk_graph_origin.json`: the captured model, before fusion."""

from functools import cached_property
from typing import Annotated, Literal

import msgspec
import numpy as np

from auditor.algorithms.arrays import Bools, Ints
from auditor.algorithms.dag import Graph
from auditor.errors import UnreadableError
from auditor.io import jsonfile
from auditor.io.files import File
from auditor.kinds.superkernel.formats.names import GRAPH_FILE
from auditor.kinds.superkernel.formats.queues import AIC, AIV, BOTH, Count, Hex
from auditor.limits import Limit

_EVENT_EDGES = Limit(4_000_000, "edges from a notify to a wait in one model")
_EVENT_TYPES = ("NOTIFY", "WAIT", "RESET")
_QUEUES_OF_TYPE = {
    "AIC_ONLY": (AIC,),
    "MIX_AIC_1_0": (AIC,),
    "AIV_ONLY": (AIV,),
    "MIX_AIV_1_0": (AIV,),
    "MIX_1_1": BOTH,
    "MIX_1_2": BOTH,
}


class KernelParams(msgspec.Struct, rename="camel", gc=False):
    func_name: str
    num_blocks: Count
    cap: Hex
    devargs: Hex
    kernel_type: str

    @property
    def queues(self) -> tuple[int, ...]:
        """Empty where the type is unknown."""
        return _QUEUES_OF_TYPE.get(self.kernel_type, ())


class _EventParams(msgspec.Struct, rename="camel", gc=False):
    event_id: Hex


class _TaskInfo(msgspec.Struct, rename="camel", gc=False):
    kernel_params: KernelParams | None = None
    event_params: _EventParams | None = None


class Node(msgspec.Struct, rename="camel", gc=False):
    node_id: Annotated[int, msgspec.Meta(ge=0)]
    node_type: str
    is_scope_node: bool
    next_node_id: int | Literal["none"]
    task_info: tuple[_TaskInfo]
    scope_name: str | None = None

    @property
    def kernel(self) -> KernelParams | None:
        """None for a scope marker, which never becomes a task."""
        return self.task_info[0].kernel_params if self.node_type == "KERNEL" and not self.is_scope_node else None

    @property
    def event(self) -> int | None:
        params = self.task_info[0].event_params
        return int(params.event_id, 16) if params and self.node_type in _EVENT_TYPES else None


class _Stream(msgspec.Struct):
    nodes: list[Node]


class _Option(msgspec.Struct):
    value: int


class _Options(msgspec.Struct):
    early_start: _Option


class _Document(msgspec.Struct, rename="camel"):
    model_id: str
    options: _Options
    streams: list[_Stream]


class Model:
    """A node's number is its index in `nodes`. An edge follows a stream, or leads from a notify to a wait."""

    def __init__(self, file: File, name: str = GRAPH_FILE) -> None:
        document = jsonfile.decode(file, name, _Document)
        self.id = document.model_id
        self.early_start = bool(document.options.early_start.value)
        self.nodes = sorted((node for stream in document.streams for node in stream.nodes), key=lambda n: n.node_id)
        self.numbers = {node.node_id: number for number, node in enumerate(self.nodes)}
        self._name = name
        edges = np.array(self._edges(), np.int64).reshape(-1, 3)
        self.sources: Ints = edges[:, 0]
        self.targets: Ints = edges[:, 1]
        self.is_event_edge: Bools = edges[:, 2] > 0

    def node(self, node_id: int) -> Node | None:
        return self.nodes[self.numbers[node_id]] if node_id in self.numbers else None

    @cached_property
    def kernels_by_arguments(self) -> dict[int, Node | None]:
        """None where several kernels share an address."""
        kernels: dict[int, Node | None] = {}
        for node in self.nodes:
            if kernel := node.kernel:
                address = int(kernel.devargs, 16)
                kernels[address] = None if address in kernels else node
        return kernels

    @cached_property
    def graph(self) -> Graph:
        return Graph(len(self.nodes), self.sources, self.targets)

    def _edges(self) -> list[tuple[int, int, bool]]:
        edges, waits = [], []
        notifies: dict[int, list[int]] = {}
        for number, node in enumerate(self.nodes):
            if self.numbers[node.node_id] != number:
                raise self._malformed(node, "its nodeId occurs twice")
            if node.next_node_id != "none":
                if node.next_node_id not in self.numbers:
                    raise self._malformed(node, f"nextNodeId {node.next_node_id} is no node")
                edges.append((number, self.numbers[node.next_node_id], False))
            if node.node_type == "KERNEL" and not node.is_scope_node and not node.kernel:
                raise self._malformed(node, "a KERNEL has no kernelParams")
            if node.node_type in _EVENT_TYPES:
                if (event := node.event) is None:
                    raise self._malformed(node, f"a {node.node_type} has no eventParams")
                if node.node_type == "WAIT":
                    waits.append((event, number))
                elif node.node_type == "NOTIFY":
                    notifies.setdefault(event, []).append(number)
        _EVENT_EDGES.check(sum(len(notifies.get(event, ())) for event, _ in waits), self._name)
        return edges + [(notify, wait, True) for event, wait in waits for notify in notifies.get(event, ())]

    def _malformed(self, node: Node, cause: str) -> UnreadableError:
        return UnreadableError(f"{self._name}: node {node.node_id}: {cause}")

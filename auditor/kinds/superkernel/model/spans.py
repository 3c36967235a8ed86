"""The part of the model that matters to each scope, so that many scopes cost no more than one large one."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from auditor.algorithms.arrays import Ints
from auditor.algorithms.dag import Graph
from auditor.kinds.superkernel.formats.captured import Model
from auditor.kinds.superkernel.model.tasks import Task


class Span(NamedTuple):
    """The ascending numbers of the nodes and edges that hold every path between two tasks of a scope."""

    model: Model
    nodes: Ints
    edges: Ints


def find_spans(model: Model, scopes: Sequence[Iterable[Task]]) -> list[Span]:
    """With each scope's tasks joined in a ring, every path between them lies in their strongly connected component."""
    rings = [np.array([model.numbers[task.node.node_id] for task in own if task.node], np.int64) for own in scopes]
    sources = np.concatenate((model.sources, *rings))
    targets = np.concatenate((model.targets, *(np.roll(ring, -1) for ring in rings)))
    of_node = Graph(len(model.nodes), sources, targets).position
    of_edge = np.where(of_node[model.sources] == of_node[model.targets], of_node[model.sources], -1)
    of_scope = np.array([of_node[ring[0]] if len(ring) else len(model.nodes) for ring in rings], np.int64)
    return [Span(model, *both) for both in zip(_members(of_node, of_scope), _members(of_edge, of_scope), strict=True)]


def _members(components: Ints, wanted: Ints) -> list[Ints]:
    in_order = np.argsort(components, kind="stable")
    starts, stops = components[in_order].searchsorted((wanted, wanted + 1))
    return [in_order[start:stop] for start, stop in zip(starts, stops, strict=True)]

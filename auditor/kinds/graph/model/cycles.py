"""Cycles among things that are joined by the tensors they write and read."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from auditor.algorithms.arrays import Ints
from auditor.algorithms.dag import Graph


class Cycle(NamedTuple):
    """The `members` reach one another. `path` is a shortest round trip: `tensors[i]` leads on from `path[i]`."""

    members: list[int]
    path: list[int]
    tensors: list[int]


def find_cycles(ids: Sequence[int], writes: Sequence[Sequence[int]], reads: Sequence[Sequence[int]]) -> Iterator[Cycle]:
    """Things are given and returned by their index. Each path starts at the member with the lowest id.

    Tensors are nodes too: with edges straight from each writer to each reader, their number could be quadratic.
    """
    count = len(ids)
    (writers, written), (readers, read) = _flat(writes), _flat(reads)
    magics, tensors = np.unique(np.concatenate([written, read]), return_inverse=True)
    written, read = tensors[: len(written)], tensors[len(written) :]

    # With each tensor just behind its last writer, a list in execution order needs no sorting.
    last_writer = np.full(len(magics), -1)
    np.maximum.at(last_writer, written, writers)
    item_at = np.argsort(np.concatenate([np.arange(count), last_writer]), kind="stable")
    node_of = np.argsort(item_at)
    sources, targets = np.concatenate([writers, count + read]), np.concatenate([count + written, readers])
    graph = Graph(len(item_at), node_of[sources], node_of[targets])

    for nodes in graph.cycles():
        members = [item for item in item_at[nodes].tolist() if item < count]
        start = int(node_of[min(members, key=ids.__getitem__)])
        path = graph.path(start, start)
        assert path
        items = item_at[path]
        yield Cycle(members, items[::2].tolist(), magics[items[1::2] - count].tolist())


def _flat(lists: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
    owners = np.repeat(np.arange(len(lists)), np.fromiter(map(len, lists), np.int64, len(lists)))
    return owners, np.fromiter(chain.from_iterable(lists), np.int64, len(owners))

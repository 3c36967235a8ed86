"""For each of many queries, the latest item whose box it meets, without listing pairs.

The items of a group are the leaves of a binary tree, sorted in space. They enter it in the order of their times, and
each node keeps the hull, the families and the latest time of those below it. A query descends only where a later match
than its best so far may lie, which takes a logarithmic number of steps when boxes are mostly equal or apart.
"""

from typing import NamedTuple

import numpy as np

from auditor.algorithms.arrays import Ints, offsets
from auditor.algorithms.jit import Routine

_MIXED = np.iinfo(np.int64).min


class Items(NamedTuple):
    """`boxes` has a row for each item, with the low and the high end of each axis. Times are not negative."""

    group: Ints
    time: Ints
    family: Ints
    boxes: Ints


def latest_meeting(items: Items, queries: Items, after: Ints) -> Ints:
    """For each query the latest item of its group, later than `after` and earlier than the query, or -1.

    The item's box must meet the query's, and it must be of another family.
    """
    found = np.full(len(after), -1)
    if not len(after) or not len(items.time):
        return found
    sizes = np.bincount(items.group, minlength=queries.group.max() + 1)
    starts = offsets(sizes)
    in_space = np.lexsort((*items.boxes[:, ::-1, 0].T, items.group))
    leaf = np.empty_like(in_space)
    leaf[in_space] = np.arange(len(in_space))
    leaf += (sizes - starts[:-1])[items.group]  # a group's nodes count from 1, and its leaves follow the inner ones
    nodes = np.full((2 * len(leaf) + 2, 3), -1)
    hulls = np.empty((len(nodes), *items.boxes.shape[1:]), np.int64)
    turns = np.argsort(items.time, kind="stable"), np.argsort(queries.time, kind="stable")
    scratch = nodes, hulls, np.empty(130, np.int64)
    steps = (len(leaf) + len(after)) * int(sizes.max()).bit_length() * (2 + items.boxes.shape[1])
    _search(*items, *queries, after, *turns, starts, leaf, *scratch, found, steps=steps)
    return found


@Routine.on_items
def _search(
    group: Ints, time: Ints, family: Ints, boxes: Ints,
    wanted_group: Ints, before: Ints, own_family: Ints, wanted: Ints, after: Ints,
    item_turns: Ints, query_turns: Ints, starts: Ints, leaf: Ints, nodes: Ints, hulls: Ints, stack: Ints, found: Ints,
) -> None:  # fmt: skip
    """A row of `nodes` has the latest time below it, that item, and the family of all or `_MIXED`."""
    axes, entered = boxes.shape[1], 0
    for query in query_turns:
        while entered < len(time) and time[item_turns[entered]] < before[query]:
            item = item_turns[entered]
            base, node = 2 * starts[group[item]], leaf[item]
            entered += 1
            while node:
                at, node = base + node, node >> 1
                is_first = nodes[at, 0] < 0
                nodes[at, 2] = family[item] if is_first or nodes[at, 2] == family[item] else _MIXED
                nodes[at, 0], nodes[at, 1] = time[item], item
                for axis in range(axes):
                    if is_first or boxes[item, axis, 0] < hulls[at, axis, 0]:
                        hulls[at, axis, 0] = boxes[item, axis, 0]
                    if is_first or boxes[item, axis, 1] > hulls[at, axis, 1]:
                        hulls[at, axis, 1] = boxes[item, axis, 1]
        first = starts[wanted_group[query]]
        base, size = 2 * first, starts[wanted_group[query] + 1] - first
        best, stack[0], depth = max(after[query], -1), 1, min(size, 1)
        while depth:
            depth -= 1
            node = stack[depth]
            at = base + node
            may_match = nodes[at, 0] > best and nodes[at, 2] != own_family[query]
            for axis in range(axes if may_match else 0):
                if max(hulls[at, axis, 0], wanted[query, axis, 0]) >= min(hulls[at, axis, 1], wanted[query, axis, 1]):
                    may_match = False
            if may_match and node >= size:
                best, found[query] = nodes[at, 0], nodes[at, 1]
            elif may_match:
                later = 2 * node + (1 if nodes[at + node + 1, 0] > nodes[at + node, 0] else 0)
                stack[depth], stack[depth + 1] = later ^ 1, later
                depth += 2

"""A kernel in outline: its loops, the tensors that they pass on, and the orders that are missing between them."""

import posixpath
from typing import TypedDict

from auditor.core.wording import count


class Loop(TypedDict):
    """`number` counts the kernel's loops from 1. `reads` and `writes` are places in the outline's `tensors`.

    `name` is the one that the author gave, and often empty.
    """

    number: int
    name: str
    source: str | None
    reads: list[int]
    writes: list[int]
    at_fault: bool


class Tensors(TypedDict):
    """Tensors that the same loops read and write. Only the first `names` of the `count` are kept."""

    names: list[str]
    count: int
    at_fault: bool


class MissingOrder(TypedDict):
    """The loop numbered `then` does not wait for the loop `first`, though both touch `tensor`."""

    first: int
    then: int
    tensor: str | None
    same_iteration: bool


class Outline(TypedDict):
    """`more_loops` and `more_tensors` count what was left out, as furthest from the fault."""

    loops: list[Loop]
    tensors: list[Tensors]
    missing: list[MissingOrder]
    more_loops: int
    more_tensors: int


def loop_title(loop: Loop) -> str:
    return f"loop {loop['number']}" + f": {loop['name']}" * bool(loop["name"])


def loop_lines(loop: Loop) -> str:
    return posixpath.basename(loop["source"] or "")


def tensors_text(*groups: Tensors) -> str:
    names = [name for tensors in groups for name in tensors["names"]]
    more = sum(tensors["count"] for tensors in groups) - len(names)
    return ", ".join(names) + (f" and {more:,} more" if more else "")


def missing_text(order: MissingOrder) -> str:
    first, then = order["first"], order["then"]
    if first != then:
        subject = f"{'a later round of ' * (then < first)}loop {then} does not wait for loop {first}"
    elif order["same_iteration"]:
        subject = f"two tasks of one iteration of loop {first} do not wait for each other"
    else:
        subject = f"the iterations of loop {first} do not wait for one another"
    return f"{subject}, on {order['tensor']}" if order["tensor"] else subject


def left_out_text(outline: Outline) -> str | None:
    lacks = (outline["more_loops"], "more loop"), (outline["more_tensors"], "more tensor")
    counts = [count(number, noun) for number, noun in lacks if number]
    return f"Not drawn: {' and '.join(counts)}." if counts else None

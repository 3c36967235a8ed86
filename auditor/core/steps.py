"""The steps inside a task as evidence records them, and the words for them."""

from typing import Literal, NotRequired, TypedDict

HolderState = Literal["needed", "intruding", "unwritten", "misfit"]


class Step(TypedDict):
    """An op, or a set or wait of a `flag`, or a barrier. `position` counts the steps that its core lists before it.

    Only a step at fault has `does`. `near` says that `source` is the line of a neighbour.
    """

    op: int
    opcode: str
    role: Literal["op", "set", "wait", "barrier"]
    core: str
    pipe: str
    position: int
    flag: NotRequired[str]
    source: str | None
    near: bool
    does: NotRequired[str]
    access: NotRequired[Literal["read", "write"]]


class Holder(TypedDict):
    """A value in the bytes from `low` to `high`, from the `first` to the `last` of the figure's steps that use it."""

    name: str
    low: int
    high: int
    first: int
    last: int
    state: HolderState


class Buffer(TypedDict):
    """Who holds which bytes of a memory when. `bytes` are those at fault."""

    memory: str
    bytes: tuple[int, int]
    holders: list[Holder]


HOLDER_STATES = {
    "needed": "still needed",
    "intruding": "written over it",
    "unwritten": "never written",
    "misfit": "does not fit",
}


def step_label(step: Step) -> str:
    return f"{step['opcode']} {step['op']}"


def step_text(step: Step) -> str:
    """Short, for a row of a picture."""
    if step["role"] == "op":
        return step_label(step)
    return f"{step['role']} {step['flag']}" if "flag" in step else step["role"]


def step_sentence(step: Step) -> str:
    place = f"{step['core']}, pipe {step['pipe']}, step {step['position']}"
    line = f", {'near' if step['near'] else 'at'} {step['source']}" if step["source"] else ""
    return f"{step_label(step)} ({place}) {step.get('does', 'runs')}{line}."


def lanes_of(steps: list[Step]) -> list[tuple[str, str]]:
    """Each core and pipe that has a step, with the pipes of a core side by side in the order in which data flows."""
    flow = ("S", "MTE2", "MTE1", "M", "V", "FIX", "MTE3", "ALL")
    lanes = {(step["core"], step["pipe"]) for step in steps}
    return sorted(lanes, key=lambda lane: (lane[0], flow.index(lane[1]) if lane[1] in flow else len(flow)))


def follows_a_gap(steps: list[Step], row: int) -> bool:
    """Whether steps of its core are left out between this one and the one before it."""
    step = steps[row]
    before = next((one for one in reversed(steps[:row]) if one["core"] == step["core"]), None)
    return before is not None and step["position"] > before["position"] + 1

"""What a finding is about, as data from which a report can tell it and draw it without the dump.

A figure's fields are keys of the stored `evidence`, so the names here are part of the store's format.
"""

from typing import Literal, NotRequired, TypedDict

import msgspec
from msgspec import UNSET, UnsetType

from auditor.core.outline import Outline
from auditor.core.steps import Buffer, Step, step_label, step_sentence
from auditor.core.tasks import Ancestry, Box, Task, task_sentence


class Party(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """A task, an op or whatever else is involved. `deed` is a sentence on what it does, which opens the message.

    A `source` that is `near` only computes what is written, or uses what is read.
    """

    label: str
    source: str | None = None
    function: str | None = None
    access: Literal["read", "write"] | None = None
    near: bool = False
    deed: str | None = None


class _Figure(msgspec.Struct, kw_only=True, tag_field="figure", tag=str.lower, gc=False):
    @property
    def involved(self) -> list[Party]:
        raise NotImplementedError


class Group(_Figure, kw_only=True):
    """Those involved, with nothing more to draw. Any rule can use it."""

    parties: list[Party] = []

    @property
    def involved(self) -> list[Party]:
        return self.parties


class Overlap(TypedDict):
    bytes_min: int
    bytes_max: int
    offset: NotRequired[list[int]]
    shape: NotRequired[list[int]]


class Tasks(_Figure, kw_only=True):
    """Tasks of a launch: two unordered ones with their `ancestry`, a `path`, or one with the edges at fault."""

    tasks: list[Task]
    overlap: Overlap | UnsetType = UNSET
    ancestry: Ancestry | UnsetType = UNSET
    path: list[int] | UnsetType = UNSET
    missing: list[int] | UnsetType = UNSET
    successor: int | UnsetType = UNSET
    outline: Outline | UnsetType = UNSET

    @property
    def involved(self) -> list[Party]:
        return [
            Party(
                label=f"Task {task['task']}",
                source=task["source"],
                function=task["function"],
                access=task.get("access"),
                near=task.get("near", False),
                deed=task_sentence(task),
            )
            for task in self.tasks
        ]


class OpNode(TypedDict):
    op: int
    opcode: str
    subgraph: int | None
    source: str | None
    near: bool


class OpBox(Box):
    op: int


class Ops(_Figure, kw_only=True):
    """Ops of a function, by their magics. `near` says that `source` is the line of a neighbour.

    `ops` are all those at fault, and `nodes` describes the first of those involved.
    """

    function: str
    op: int | None
    tensor: int | None
    consumers: list[int]
    source: str | None
    near: bool
    nodes: list[OpNode]
    ops: list[int] = []
    path: list[int] | UnsetType = UNSET
    subgraph_path: list[int] | UnsetType = UNSET
    edges: list[tuple[int, int, int]] | UnsetType = UNSET
    shape: list[int] | UnsetType = UNSET
    boxes: list[OpBox] | UnsetType = UNSET
    hole: Box | UnsetType | None = UNSET

    @property
    def involved(self) -> list[Party]:
        return [
            Party(label=f"{node['opcode']} {node['op']}", source=node["source"], function=self.function)
            for node in self.nodes
        ]


class QueueRow(TypedDict):
    position: int
    op: str
    task: int | str | None
    name: str | None


class QueueWindow(TypedDict):
    """`runs` are stretches of neighbouring rows."""

    length: int
    idle: bool
    marked: list[int]
    runs: list[list[QueueRow]]
    more_before: bool
    more_after: bool


class QueuedTask(TypedDict):
    task: int
    node: int | None
    name: str | None
    kernel_type: str | None


class QueuePlace(TypedDict):
    queue: str
    position: int


class Mend(QueuePlace):
    do: str
    count: NotRequired[int]


class Queues(_Figure, kw_only=True):
    """Windows on queues that run side by side, with the changes that would `mend` them.

    `entries` are those at fault. In a deadlock, each waits for the one beside it in `awaited`.
    """

    queues: dict[str, QueueWindow]
    tasks: list[QueuedTask] = msgspec.field(name="involved")
    entries: list[QueuePlace] = []
    mend: list[Mend] | UnsetType = UNSET
    awaited: list[QueuePlace] | UnsetType = UNSET

    @property
    def involved(self) -> list[Party]:
        return [Party(label=f"Task {task['task']}", function=task["name"]) for task in self.tasks]


class Pipes(_Figure, kw_only=True):
    """Some steps of one task's code, or of one wrap's. The other fields point into `steps`.

    Those at fault are `marked`, and the first of them gives the finding its line. `flags` lead from sets to waits.
    """

    leaf: str
    is_wrap: bool
    steps: list[Step]
    marked: list[int]
    flags: list[tuple[int, int]]
    unordered: tuple[int, int] | UnsetType = UNSET
    buffer: Buffer | UnsetType = UNSET

    @property
    def near(self) -> bool:
        return self.steps[self.marked[0]]["near"]

    @property
    def involved(self) -> list[Party]:
        return [
            Party(
                label=step_label(step),
                source=step["source"],
                function=self.leaf,
                access=step.get("access"),
                near=step["near"],
                deed=step_sentence(step),
            )
            for step in map(self.steps.__getitem__, sorted(self.marked))
        ]


Figure = Group | Tasks | Ops | Queues | Pipes

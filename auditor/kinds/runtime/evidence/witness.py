"""Tasks and accesses as evidence that a person can look up in the dump and in the kernel."""

import posixpath
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from auditor.algorithms.arrays import Ints
from auditor.algorithms.columns import Columns
from auditor.algorithms.groups import grouped
from auditor.core.figures import Tasks
from auditor.core.findings import Detection
from auditor.core.tasks import Task
from auditor.kinds.runtime.evidence import tensors
from auditor.kinds.runtime.formats.lines import Source
from auditor.kinds.runtime.formats.tables import ARGUMENT_STEP, LOCATIONS, SHARED_MEMORY
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.tensors import bound_slots
from auditor.kinds.runtime.memory.uses import Use
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.model.names import loop_labels

Row = dict[str, Any]
Answer = TypeVar("Answer")

_CORES = {0: "vector", 1: "cube", 2: "mixed", 3: "AI CPU", 4: "hub", 5: "atomic", 6: "mix hub"}
_CODE_KEY = "dump_index", "root", "root_hash", "opmagic", "leaf_hash", "wrap", "write", "ordinal"
_TENSOR_KEY = "dump_index", "root", "root_hash", "location", "magic", "argument"
_SHOWN_STEPS = 6
_labels: WeakKeyDictionary[Dump, dict[int, str]] = WeakKeyDictionary()


class Site(NamedTuple):
    """Where in the kernel an access comes from. `code` and `subject` are its terms for a fingerprint.

    `slots` are those that its tensor is known to be bound to. If it `is_view`, `tensor` names what it is a view of.
    """

    code: str
    subject: str
    slot: int | None
    tensor: str | None
    source: str | None
    slots: frozenset[int]
    is_near: bool
    is_view: bool

    @property
    def terms(self) -> tuple[str, str]:
        return self.code, self.subject


class _Code(NamedTuple):
    term: str
    source: str | None
    is_near: bool


class _Tensor(NamedTuple):
    name: str | None
    term: str | None
    number: str
    slot: int | None
    slots: frozenset[int]
    is_view: bool


def root_name(dump: Dump, root: int) -> str | None:
    return dump.roots[root].name if root in dump.roots else None


def loop_label(dump: Dump, root: int) -> str:
    if dump not in _labels:
        _labels[dump] = loop_labels(dump.roots)
    return _labels[dump].get(root, f"root {root}")


def tensor_term(name: str | None, has_source: bool, number: str) -> str:
    """A tensor's term in a fingerprint. Adding a tensor renumbers the others, so numbers are the last resort."""
    return name or ("" if has_source else number)


def task_source(dump: Dump, task: Row, writes: bool = True, ordinal: int = 0) -> Source | None:
    if dump.program is None or task.get("is_foreign"):
        return None
    return dump.program.source(
        task["root_hash"], task["opmagic"], task["leaf_hash"], task["wrap"] >= 0, writes, ordinal
    )


def code_term(dump: Dump, task: Row, source: Source | None) -> str:
    """A statement's term in a fingerprint, which is the same in every copy that unrolling makes of it."""
    root = task["root"]
    if not source:
        return loop_label(dump, root)
    if source.root != task["root_hash"]:
        root = min((key for key, one in dump.roots.items() if one.hash == source.root), default=root)
    return f"{loop_label(dump, root)} {posixpath.basename(source.file)}+{source.rank}" + "'" * source.rivals


def task_evidence(dump: Dump, task: Row) -> Task:
    """`task` is a row of `Batch.task_rows`."""
    source = task_source(dump, task)
    return {
        "task": task["task"],
        "seq": task["seq"],
        "root": task["root"],
        "function": None if task["is_foreign"] else root_name(dump, task["root"]),
        "iteration": task["instance"],
        "op": task["op"],
        "core": _CORES.get(task["core"], f"type {task['core']}"),
        "source": str(source) if source else None,
    }


def add_loop_line(dump: Dump, detection: Detection) -> None:
    """The compiler records no line for a mere copy. Such a finding gets the line of its loop."""
    figure = detection.evidence.figure
    if detection.source or not isinstance(figure, Tasks) or any(task["source"] for task in figure.tasks):
        return
    if (roots := [task["root"] for task in figure.tasks if task["function"]]) and dump.program:
        detection.source = dump.program.statement(dump.roots[roots[0]].hash)


def path_figure(dump: Dump, tasks: Columns) -> tuple[Tasks, str]:
    """A path with its first few tasks in full, and its route as text."""
    path = tasks["task"].tolist()
    shown = path if len(path) <= 2 * _SHOWN_STEPS else [*path[:_SHOWN_STEPS], "...", *path[-_SHOWN_STEPS:]]
    first = tasks.take(tasks.groups("task").firsts[:_SHOWN_STEPS])
    described = [task_evidence(dump, task) for task in first.records()]
    return Tasks(tasks=described, path=path), " -> ".join(map(str, shown))


def sites_of(operands: Operands, dumps: Sequence[Dump]) -> tuple[Ints, list[Site]]:
    """The distinct sites of rows that went through `with_tasks`, and each row's index among them."""
    argument = operands["base"] // ARGUMENT_STEP * operands["is_made_up"]
    rows = operands.rows.with_columns(argument=argument, wrap=np.minimum(operands["wrap"], 0))
    # A site is a line of code and a tensor, and there are far fewer of either than of their pairs.
    code_of, codes = _looked_up(rows, _CODE_KEY, (), partial(_code, dumps, {}))
    tensor_of, known = _looked_up(rows, _TENSOR_KEY, ("slots", "is_scratch"), partial(_tensor, dumps))
    pairs, sites = grouped(code_of, tensor_of), dict[Site, int]()
    found = zip(code_of[pairs.firsts].tolist(), tensor_of[pairs.firsts].tolist(), strict=True)
    numbers = [sites.setdefault(_site(codes[code], known[tensor]), len(sites)) for code, tensor in found]
    return np.array(numbers, np.int64)[pairs.number], list(sites)


def _looked_up(
    rows: Columns, key: Sequence[str], further: Sequence[str], look_up: Callable[[Row], Answer]
) -> tuple[Ints, list[Answer]]:
    """The distinct answers for the distinct keys, and before them each row's index among those."""
    alike, answers = rows.groups(*key), dict[Answer, int]()
    models = rows.select(*key, *further).take(alike.firsts).records()
    numbers = [answers.setdefault(look_up(row), len(answers)) for row in models]
    return np.array(numbers, np.int64)[alike.number], list(answers)


def _code(dumps: Sequence[Dump], known: dict[object, _Code], row: Row) -> _Code:
    dump = dumps[row["dump_index"]]
    source = task_source(dump, row, row["write"], row["ordinal"])
    if (key := (dump, row["root"], row["root_hash"], row["write"], source)) not in known:
        term = f"{code_term(dump, row, source)} {'W' if row['write'] else 'R'}"
        known[key] = _Code(term, str(source) if source else None, bool(source and source.is_near))
    return known[key]


def _tensor(dumps: Sequence[Dump], row: Row) -> _Tensor:
    dump = dumps[row["dump_index"]]
    raw = dump.program.raw_tensor(row["root_hash"], row["magic"]) if dump.program else None
    bound = [] if row["is_scratch"] else bound_slots(dump, row["root_hash"], row["magic"])
    slots = bound or row["slots"]
    slot = slots[0] if len(slots) == 1 else None
    symbol = raw.name if raw else None
    own_name = tensors.own_name(dump, slot) or tensors.given_name(symbol)
    name = own_name or tensors.slot_name(dump, slot)
    term = tensors.slot_term(dump, slot) or own_name or (f"argument {row['argument']}" if row["argument"] else None)
    number, known = f"slot {'/'.join(map(str, slots))}", frozenset(bound or slots[: slot is not None])
    # Scratch has no slot, and most of its names are generated.
    return _Tensor(name, "scratch" if row["is_scratch"] else term, number, slot, known, name != own_name)


def _site(code: _Code, tensor: _Tensor) -> Site:
    subject = tensor_term(tensor.term, bool(code.source), tensor.number)
    return Site(code.term, subject, tensor.slot, tensor.name, code.source, tensor.slots, code.is_near, tensor.is_view)


def access_evidence(dump: Dump, operands: Operands, row: Row, site: Site) -> Task:
    access: Task = {
        **task_evidence(dump, row),
        "source": site.source,
        "access": "write" if row["write"] else "read",
        "use": "atomic"
        if row["is_atomic"] and row["use"] == Use.PLAIN
        else Use(min(row["use"], Use.UNKNOWN)).name.lower(),
        "location": LOCATIONS[row["location"]],
        "base": row["base"],
        "end": row["end"],
        "offset": operands.vectors[row["offset"]],
        "shape": operands.vectors[row["shape"]],
        "raw_shape": operands.vectors[row["extent"]],
    }
    name_tensor(access, dump, row, site, access["raw_shape"])
    if site.is_near:
        access["near"] = True
    return access


def name_tensor(task: Task, dump: Dump, row: Row, site: Site, shape: list[int]) -> None:
    task["tensor"], task["slot"] = site.tensor, site.slot
    if not site.tensor:
        task["label"] = tensors.slot_description(dump, site.slot) or _description(row, site, tuple(shape))


def _description(row: Row, site: Site, shape: tuple[int, ...]) -> str:
    if row["base"] & SHARED_MEMORY:
        return tensors.description(shape, None, noun="shared tensor") + f" with handle {row['base']:#x}"
    text = tensors.description(shape, site.source, row["write"], "scratch tensor" if row["is_scratch"] else "tensor")
    if row["is_made_up"]:
        return f"{text} (argument {row['base'] // ARGUMENT_STEP})"
    return text if site.source or site.slot is None else f"{text} in slot {site.slot}"

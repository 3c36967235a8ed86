"""Brute force over every pair, sharing no code with the auditor."""

import csv
import json
import math
from itertools import combinations, product

from tests.runtime.oracle_rows import touches_of


def descendants_of(successors, start):
    """All that a node reaches by one edge or more."""
    seen, pending = set(), [start]
    while pending:
        fresh = set(successors.get(pending.pop(), ())) - seen
        seen |= fresh
        pending += fresh
    return seen


def descendants(successors):
    return {start: descendants_of(successors, start) for start in successors}


def is_unordered(reach, first, second):
    return first != second and second not in reach[first] and first not in reach[second]


def nibbles(base, offset, shape, extent, width):
    """Every half byte of a box whose elements are `width` of them wide."""
    strides = [math.prod(extent[axis + 1 :]) for axis in range(len(extent))]
    indices = product(*(range(start, start + size) for start, size in zip(offset, shape, strict=True)))
    starts = (2 * base + width * sum(map(math.prod, zip(index, strides, strict=True))) for index in indices)
    return {start + part for start in starts for part in range(width)}


def bytes_of(touch):
    return nibbles(touch.buffer[0], touch.offset, touch.shape, touch.extent, touch.width)


def overruns(touch):
    return any(low < 0 or low + size > limit for low, size, limit in zip(*touch[4:7], strict=True))


def whole(touch):
    return touch._replace(offset=(0,) * len(touch.extent), shape=touch.extent)


def share_bytes(first, second):
    are_apart = first.buffer[1] <= second.buffer[0] or second.buffer[1] <= first.buffer[0]
    strays = overruns(first) or overruns(second)
    if are_apart and (not strays or any(one.buffer[0] % (1 << 32) == 0 for one in (first, second))):
        return False
    if (first.buffer[0], first.extent) == (second.buffer[0], second.extent) and not strays:
        sides = zip(first.offset, first.shape, second.offset, second.shape, strict=True)
        return all(a < b + size_b and b < a + size_a for a, size_a, b, size_b in sides)
    return not bytes_of(first).isdisjoint(bytes_of(second))


def severity_of(first, second):
    """None where they cannot meet."""
    if first.group and first.group == second.group:
        return "warning" if first.tile == second.tile else None
    is_one_layout = (first.buffer[0], first.extent) == (second.buffer[0], second.extent)
    if not share_bytes(*(whole(one) if one.kind == "packed" and not is_one_layout else one for one in (first, second))):
        return None
    if first.kind == second.kind == "packed":
        return "error" if is_one_layout else "warning"
    if {first.kind, second.kind} - {"exact", "anchored"}:
        return "warning"
    sure = (one._replace(shape=(1,) * len(one.shape)) if one.kind == "anchored" else one for one in (first, second))
    return "error" if share_bytes(*sure) else "warning"


def conflicts(touches):
    """(severity, touch, touch) for the pairs that need an order."""
    found = set()
    for first, second in combinations(touches, 2):
        is_exempt = (first.atomic and second.atomic) or (first.wrap >= 0 and first.wrap == second.wrap)
        if first.task != second.task and (first.writes or second.writes) and not is_exempt:
            found.add((severity_of(first, second), first, second))
    return {conflict for conflict in found if conflict[0]}


class Dump:
    """A whole dump of one launch. Tasks are (seqNo, taskId)."""

    def __init__(self, folder):
        self.rows = {(int(row[0]), int(row[1])): row for row in _rows(folder / "dyn_topo.txt")}
        self.successors = {task: [(task[0], int(one)) for one in row[11:]] for task, row in self.rows.items()}
        functions = json.loads((folder / "program.json").read_text())["functions"]
        self.touches, self.tiles = {}, {}
        for touch in touches_of(self.rows, _rows(folder / "dep_verify_dump" / "mem_rawtensor_access.csv"), functions):
            self.touches.setdefault(touch.task, []).append(touch)
            self.tiles.setdefault(touch.group, []).append(touch)

    def conflicts(self):
        sequences = {}
        for task, touches in self.touches.items():
            sequences.setdefault(task[0], set()).update(touches)
        return set().union(*map(conflicts, sequences.values()))

    def unordered(self, pairs, reach):
        """(rule, severity, task, task) for the conflicts that are races."""
        races = set()
        for severity, first, second in pairs:
            if is_unordered(reach, first.task, second.task):
                members = product(*(self.tiles[one.group] if one.group else [one] for one in (first, second)))
                is_sure = all(
                    is_unordered(reach, a.task, b.task) and (a.wrap < 0 or a.wrap != b.wrap) for a, b in members
                )
                rule = "write-write-race" if first.writes and second.writes else "read-write-race"
                races.add((rule, severity if is_sure else "warning", *sorted((first.task, second.task))))
        return races

    def races(self):
        return self.unordered(self.conflicts(), descendants(self.successors))

    def confirms(self, rule, severity, first, second):
        own = self.touches[first] + self.touches[second]
        tasks = {first, second, *(tile.task for touch in own if touch.group for tile in self.tiles[touch.group])}
        reach = {task: descendants_of(self.successors, task) for task in tasks}
        return (rule, severity, *sorted((first, second))) in self.unordered(conflicts(own), reach)


def severity_by_bytes(finding):
    """A race with a bound is an error only where an earlier iteration's exact write was owed an edge."""
    tasks = json.loads(finding["evidence"])["tasks"]
    if finding["severity"] != "error" or "their boxes share" not in finding["message"]:
        return finding["severity"]
    assert [task["access"] for task in tasks] == ["write", "read"]
    assert tasks[0]["use"] in ("plain", "atomic")
    assert (tasks[0]["iteration"] < tasks[1]["iteration"], tasks[0]["base"]) == (True, tasks[1]["base"])
    return "warning"


def reported(violations):
    """(rule, severity, task, ...) as `Dump.races` has them."""
    rows = violations.iter_rows(named=True)
    return {(row["rule"], severity_by_bytes(row), *((row["seq"], task) for task in row["tasks"])) for row in rows}


def _rows(path):
    with path.open() as file:
        return list(csv.reader(file))[1:]

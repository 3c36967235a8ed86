"""Brute force over every pair, sharing no code with the auditor."""

import csv
import json
import math
from collections import namedtuple
from itertools import combinations, product

Touch = namedtuple("Touch", "task writes use buffer offset shape extent width wrap")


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


def share_bytes(first, second):
    if first.buffer[1] <= second.buffer[0] or second.buffer[1] <= first.buffer[0]:
        return False
    if (first.buffer[0], first.extent) == (second.buffer[0], second.extent):
        sides = zip(first.offset, first.shape, second.offset, second.shape, strict=True)
        return all(a < b + size_b and b < a + size_a for a, size_a, b, size_b in sides)
    boxes = (nibbles(one.buffer[0], one.offset, one.shape, one.extent, one.width) for one in (first, second))
    return not next(boxes).isdisjoint(next(boxes))


def conflicts(touches):
    """(rule, severity, task, task) for the pairs that need an order."""
    found = set()
    for first, second in combinations(touches, 2):
        is_exempt = first.use == second.use == "atomic" or (first.wrap >= 0 and first.wrap == second.wrap)
        if (
            first.task != second.task
            and (first.writes or second.writes)
            and not is_exempt
            and share_bytes(first, second)
        ):
            rule = "write-write-race" if first.writes and second.writes else "read-write-race"
            severity = "warning" if "indexed" in (first.use, second.use) else "error"
            found.add((rule, severity, *sorted((first.task, second.task))))
    return found


class Dump:
    """A whole dump of one launch. Tasks are (seqNo, taskId)."""

    def __init__(self, folder):
        self.rows = {(int(row[0]), int(row[1])): row for row in _rows(folder / "dyn_topo.txt")}
        self.successors = {task: [(task[0], int(one)) for one in row[11:]] for task, row in self.rows.items()}
        program = folder / "program.json"
        functions = json.loads(program.read_text())["functions"] if program.exists() else []
        leaves = {function["hash"]: function for function in functions if function["graphtype"] == 3}
        self.touches, counts = {}, {}
        for row in _rows(folder / "dep_verify_dump" / "mem_rawtensor_access.csv"):
            task, writes = (int(row[0]), int(row[3])), row[5] == "W"
            ordinal = counts[task, writes] = counts.get((task, writes), -1) + 1
            offset, shape, extent = (tuple(map(int, text[1:-1].split(";"))) for text in row[8:11])
            buffer, leaf, core, wrap = (int(row[6]), int(row[7])), *(self.rows[task][at] for at in (6, 7, 9))
            if core in "46" or 0 in shape or buffer[0] == buffer[1]:
                continue
            if use := _use(leaves[leaf], writes, ordinal) if leaf in leaves else "plain":
                width = max(one for one in (1, 2, 4, 8, 16) if one * math.prod(extent) <= 2 * (buffer[1] - buffer[0]))
                touch = Touch(task, writes, use, buffer, offset, shape, extent, width, int(wrap))
                self.touches.setdefault(task, []).append(touch)

    def conflicts(self):
        sequences = {}
        for task, touches in self.touches.items():
            sequences.setdefault(task[0], set()).update(touches)
        return set().union(*map(conflicts, sequences.values()))

    def races(self):
        reach = descendants(self.successors)
        return {pair for pair in self.conflicts() if is_unordered(reach, *pair[2:])}

    def confirms(self, rule, severity, first, second):
        ends = {end: descendants_of(self.successors, end) for end in (first, second)}
        pair = rule, severity, *sorted((first, second))
        return is_unordered(ends, first, second) and pair in conflicts(self.touches[first] + self.touches[second])


def _use(leaf, writes, ordinal):
    tensor = leaf["outcasts" if writes else "incasts"][ordinal][0]
    ops = [op for op in leaf["operations"] if tensor in op.get("ooperands" if writes else "ioperands", ())]
    ops = [op for op in ops if writes or not op.get("op_attr", {}).get("op_attr_gm_acc")]
    if not ops:
        return None
    if writes and all(op.get("op_attr", {}).get("op_attr_atomic_add") for op in ops):
        return "atomic"
    return "indexed" if all(op["opcode"].startswith(("GATHER", "INDEX")) for op in ops) else "plain"


def _rows(path):
    with path.open() as file:
        return list(csv.reader(file))[1:]

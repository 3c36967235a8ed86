"""What each row of a memory file touches, worked out one row at a time and sharing no code with the auditor."""

import math
import operator
from collections import namedtuple
from itertools import chain, groupby, product

# `kind` is exact, anchored, packed or bound.
Touch = namedtuple("Touch", "task writes kind buffer offset shape extent width wrap atomic group tile")
Row = namedtuple("Row", "task writes buffer offset shape extent wrap copies arguments tile")

_COPIES = ("COPY_IN", "COPY_OUT", "TRANSPOSE_MOVEIN", "TRANSPOSE_MOVEOUT")
_OPERATORS = {
    3: operator.add,
    4: operator.sub,
    5: operator.mul,
    6: operator.floordiv,
    7: operator.mod,
    17: min,
    18: max,
}


def touches_of(tasks, memory, functions):
    code = {(function["graphtype"], function["hash"]): function for function in functions}
    calls = {(root, op["opmagic"]): op for (kind, root), own in code.items() if kind == 2 for op in own["operations"]}
    rows, counts = [], {}
    for row in memory:
        task, writes, buffer = (int(row[0]), int(row[3])), row[5] == "W", (int(row[6]), int(row[7]))
        ordinal = counts[task, writes] = counts.get((task, writes), -1) + 1
        root, opmagic, _, leaf, core, _, wrap = tasks[task][3:10]
        if core not in "46" and buffer[0] != buffer[1] and not buffer[0] >> 58:
            box = (tuple(_signed(int(item)) for item in text[1:-1].split(";")) for text in row[8:11])
            lists = _lists(calls.get((root, int(opmagic)), {}).get("attr"))
            copies = _ops(code[3, leaf], writes, ordinal, int(wrap))
            tile = str([own for own in lists if len(own) == 1])
            rows.append(Row(task, writes, buffer, *box, int(wrap), copies, [*chain(*lists)], tile))
    for _, instance in groupby(rows, lambda row: (row.task[0], row.task[1] >> 16)):
        instance = list(instance)
        yield from (touch for row in instance for copy in row.copies if (touch := _touch(row, *copy, instance)))


def _ops(leaf, writes, ordinal, wrap):
    """(op or None, the operand's place in it, whether it lies behind a reshape) for all that touches a row."""
    near, far = ("ooperands", "ioperands") if writes else ("ioperands", "ooperands")
    listed, others = ([tensor for tensor, _ in leaf[side]] for side in ("outcasts", "incasts")[:: 1 if writes else -1])

    def follow(tensor, is_reshaped):
        ops = [op for op in leaf["operations"] if tensor in op.get(near, ())]
        if not ops and tensor not in others and (wrap < 0 or tensor != listed[ordinal]):
            yield None, 0, False
        for op in ops:
            if op["opcode"] in ("VIEW", "SLICE", "RESHAPE"):
                yield from follow(op[far][0], is_reshaped or op["opcode"] == "RESHAPE")
            else:
                yield from ((op, place, is_reshaped) for place, own in enumerate(op[near]) if own == tensor)

    return list(follow(listed[ordinal], False))


def _touch(row, op, place, is_reshaped, instance):
    opcode, options = (op["opcode"], op.get("op_attr", {})) if op else ("PERMUTE", {})
    offset, shape, extent, kind, group = row.offset, row.shape, row.extent, "bound", None
    items, to_end = _items(op, row), (1 << 50,) * len(extent)
    is_target = opcode.startswith("INDEX_") and place == (2 if opcode == "INDEX_OUTCAST" else 0)
    if not row.writes and (is_target or options.get("op_attr_gm_acc")):
        return None
    if opcode in _COPIES or (opcode, row.writes) == ("SHMEM_GET", True):
        box = _solve(items, instance) if is_reshaped else (offset, shape, extent)
        (offset, shape, extent), kind = box or (offset, shape, extent), "exact" if box else "bound"
    elif opcode.startswith(("SHMEM", "NOP", "BIND")) and (opcode, place) != ("SHMEM_PUT", 1):
        return None
    elif "RESHAPE_COPY" in opcode:
        kind = "packed"
    elif opcode == "L0C_COPY_OUT_CONV":
        width = min(options["CUT_W"], extent[3] - offset[3])
        channels, block = (shape[1], ()) if len(extent) == 4 else (-(-shape[1] // extent[4]), extent[4:])
        shape, kind = (1, channels, -(-shape[0] // width), width, *block), "anchored"
    elif opcode.startswith("NC") or opcode in ("INDEX_PUT", "INDEX_ADD", "L1_COPY_IN_CONV"):
        shape = items[1] if items else to_end
        if opcode.startswith("NC"):
            kind, group = "anchored", (row.task[0], row.task[1] >> 16, opcode, row.buffer, offset, extent)
    elif not opcode.startswith(("GATHER", "PERMUTE", "INDEX_OUTCAST", "SHMEM_PUT")):
        shape = to_end
    offset, shape, size = list(offset), list(shape), 2 * (row.buffer[1] - row.buffer[0])
    for axis in range(len(extent)) if items else ():
        if "RUNTIME_GetTensorData" in str([items[0][axis], items[3][axis : axis + 1]]):
            offset[axis], shape[axis], kind = 0, to_end[0], "bound"
    if extent[0] < 0:  # the samples of this kind have elements of 4 bytes
        extent = (size // 8 // math.prod(extent[1:]), *extent[1:])
    if kind != "exact":
        ends = [min(low + count, limit) for low, count, limit in zip(offset, shape, extent, strict=True)]
        offset = [max(low, 0) for low in offset]
        shape = list(map(operator.sub, ends, offset))
    width = max(one for one in (1, 2, 4, 8, 16) if one * math.prod(extent) <= size)
    atomic = row.writes and bool(
        options.get("op_attr_atomic_add") or options.get("accumulate") or opcode == "INDEX_ADD"
    )
    box = tuple(offset), tuple(shape), extent
    touch = Touch(row.task, row.writes, kind, row.buffer, *box, width, row.wrap, atomic, group, row.tile)
    return touch if min(shape) > 0 else None


def _solve(items, instance):
    """Try small values for every unknown. The box is known if all that fit the instance's plain rows agree on it."""
    equations = set()
    for row in instance:
        op, _, is_reshaped = row.copies[0] if len(row.copies) == 1 else (None, 0, True)
        own = _items(op, row) if op and op["opcode"] in _COPIES and not is_reshaped else None
        if own and "RUNTIME_GetTensorData" not in str(own):
            equations.update(zip(own[0] + own[2], row.offset + row.extent, strict=True))
    wanted = items[0], items[3], items[2]
    unknowns = list({name for item in (*sum(wanted, ()), *(item for item, _ in equations)) for name in _unknowns(item)})
    guesses = (dict(zip(unknowns, values, strict=True)) for values in product(range(9), repeat=len(unknowns)))
    fitting = (guess for guess in guesses if all(_value(item, guess) == value for item, value in equations))
    boxes = {tuple(tuple(_value(item, guess) for item in part) for part in wanted) for guess in fitting}
    return boxes.pop() if len(boxes) == 1 else None


def _unknowns(item):
    if isinstance(item, tuple) and item[0] != 16:
        return [name for operand in item[1:] for name in _unknowns(operand)]
    return [] if isinstance(item, int) else [item]


def _value(item, guess):
    if isinstance(item, tuple) and item[0] != 16:
        return _OPERATORS[item[0]](*(_value(operand, guess) for operand in item[1:]))
    return guess.get(item, item)


def _items(op, row):
    """The offset, tile shape, raw shape and valid shape of a copy."""
    if not (op and op.get("attr")):
        return None
    rank, entries, items = op["attr"][2], op["attr"][3:], []
    del entries[6 * rank]
    for form, entry in zip(entries[::2], entries[1::2], strict=True):
        item = row.arguments[entry - 1] if form == 2 else _scalar(list(entry))
        if isinstance(item, tuple) and str(item[1]).startswith("RUNTIME_COA_GET_PARAM_"):
            item = row.arguments[item[3] + {"O": 0, "R": 2, "V": 3}[item[1][22]] * item[2] + item[4]]
        items.append(item)
    return *(tuple(items[at * rank : (at + 1) * rank]) for at in range(3)), tuple(items[3 * rank :])


def _lists(attr):
    entries = list(attr[1:]) if attr else [0]
    return [[_scalar(list(entries.pop(0))) for _ in range(entries.pop(0))] for _ in range(entries.pop(0))]


def _scalar(entries):
    form, head = entries.pop(0), entries.pop(0)
    if form < 2:
        return head if form else _signed(head)
    return head, *[_scalar(entries) for _ in range(1 if head < 3 else 2 if head < 16 else entries.pop(0))]


def _signed(item):
    return item - (1 << 64) if item >> 63 else item - (1 << 63) if item >> 62 else item

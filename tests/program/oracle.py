"""The rules on programs by brute force: the full order as sets, and every pair of accesses."""

import re
from collections import defaultdict
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, pairwise, product

from auditor.kinds.program.opcodes import ALIASES, INDEXED_STORES, MARKERS, PIPES_OF, WITHOUT_WINDOW

PIPES = {0: "S", 1: "V", 2: "M", 3: "MTE1", 4: "MTE2", 5: "MTE3", 6: "ALL", 10: "FIX"}
DDR = 15


@dataclass(eq=False)
class Step:
    op: dict
    core: str
    role: str
    start: str
    end: str
    flags: tuple = ()
    number: int = 0


@dataclass(eq=False)
class Access:
    step: Step
    tensor: dict
    writes: bool
    space: tuple
    range: tuple
    value: tuple
    window: list | None

    @property
    def memory(self):
        return self.tensor["mem_type"]["asis"]


def units(program):
    leaves = [function for function in program["functions"] if function["graphtype"] == 3]
    wraps = defaultdict(list)
    for leaf in leaves:
        if match := re.fullmatch(r"(.*_leaf\d+)_leaf\d+", leaf["rawname"]):
            wraps[match[1], leaf["parent_funcmagic"]].append(leaf)
    parts = [id(leaf) for wrap in wraps.values() for leaf in wrap]
    plain = [leaf for leaf in leaves if id(leaf) not in parts]
    return [*wraps.values(), *([leaf] for leaf in plain if (leaf["rawname"], leaf["parent_funcmagic"]) not in wraps)]


def is_910(program):
    return any(op["opcode"] == "BAR.V" for function in program["functions"] for op in function["operations"])


def findings(program, unit):
    """Each is a rule, a severity and the ops."""
    steps, accesses = read(unit)
    sets, waits = defaultdict(list), defaultdict(list)
    for step in steps:
        for flag in step.flags:
            (sets if step.role == "set" else waits)[flag].append(step)
    before = _order(steps, sets, waits, is_910(program))
    found = list(_flag_findings(steps, sets, waits, before))
    if before is None:
        return [*found, ("flag-deadlock", "error", ())]
    calls = [
        _arguments(op)
        for function in program["functions"]
        for op in function["operations"]
        if op.get("calleehash") == unit[0]["hash"]
    ]
    return [*found, *_races(steps, accesses, before, calls), *_buffer_findings(accesses, before)]


def _core(leaf):
    labelled = [op for op in leaf["operations"] if op.get("mixSubgraphCore") in ("AIC", "AIV0", "AIV1")]
    return ([op for op in labelled if op["ooperands"]] or labelled)[0]["mixSubgraphCore"]


def _sync(op, core):
    queue = op["sync_queue"]
    source, target, event = PIPES[queue["pipe_id"]], PIPES[queue["trig_pipe"]], queue["event_id"]
    peer = "AIC" if core != "AIC" else "AIV1" if event >= 16 else "AIV0"
    peers = ["AIV0", "AIV1"] if core == "AIC" else ["AIC"]
    return {
        "SYNC_SRC": ("set", source, [("own", core, source, target, event)]),
        "SYNC_DST": ("wait", target, [("own", core, source, target, event)]),
        "CV_SYNC_SRC": ("set", source, [("cv", core, peer, event % 16)]),
        "CV_SYNC_DST": ("wait", target, [("cv", peer, core, event % 16)]),
        "FFTS_CROSS_CORE_SYNC": ("set", source, [("ffts", core, one, event) for one in peers]),
        "WAIT_FLAG_DEV": ("wait", source, [("ffts", one, core, event) for one in peers]),
    }.get(op["opcode"], ("barrier", source, []))


def read(unit):
    steps, accesses, joined = [], [], {}

    def value(tensor):
        memory = tensor["mem_type"]["asis"]
        key = (memory == DDR, tensor["mem_id"], None if memory == DDR else tensor["rawtensor"])
        while key in joined:
            key = joined[key]
        return key

    tables = [{tensor["magic"]: tensor for tensor in leaf["tensors"]} for leaf in unit]
    for leaf, tensors in zip(unit, tables, strict=True):
        for op in leaf["operations"]:
            for one, other in product(op["ioperands"], op["ooperands"]) if op["opcode"] in ALIASES else ():
                one, other = tensors[one], tensors[other]
                places = [(tensor["mem_type"]["asis"], tensor["mem_range"][0]) for tensor in (one, other)]
                if places[0] == places[1] and value(one) != value(other):
                    joined[value(one)] = value(other)
    for leaf, tensors in zip(unit, tables, strict=True):
        core = _core(leaf) if len(unit) > 1 else "core"
        for op in leaf["operations"]:
            opcode = op["opcode"]
            if opcode in ALIASES | MARKERS:
                continue
            if opcode not in PIPES_OF:
                role, pipe, flags = _sync(op, core)
                steps.append(Step(op, core, role, pipe, pipe, tuple(flags), len(steps)))
                continue
            inputs, outputs = ([tensors[magic] for magic in op[side]] for side in ("ioperands", "ooperands"))
            start, end = (pipe.name for pipe in PIPES_OF[opcode])
            if opcode == "COPY_OUT" and inputs[0]["mem_type"]["asis"] == 4:
                start = end = "FIX"
            if opcode == "INDEX_ADD" and outputs[0]["mem_type"]["asis"] == 0:
                start = end = "V"
            steps.append(step := Step(op, core, "op", start, end, number=len(steps)))
            for writes, side in ((False, inputs), (True, outputs)):
                for index, tensor in enumerate(side):
                    memory, span, owner = tensor["mem_type"]["asis"], tuple(tensor["mem_range"]), core
                    if len(unit) > 1 and writes and opcode == "L0C_COPY_UB":
                        owner = f"AIV{op['op_attr']['SUB_BLOCK_IDX']}"
                    if len(unit) > 1 and writes and opcode == "L0C_COPY_UB_DUAL_DST":
                        owner, span = f"AIV{index}", tuple(outputs[0]["mem_range"])
                    space = (memory, owner if memory == 0 else None)
                    if memory == DDR and span[0] == span[1]:
                        space, span = (DDR, value(tensor)), (0, 1)
                    window = [(at, at + size) for at, size in zip(tensor["offset"], tensor["shape"], strict=True)]
                    window = None if writes and opcode in WITHOUT_WINDOW else window
                    accesses.append(Access(step, tensor, writes, space, span, value(tensor), window))
    return steps, accesses


def _holds(first, second, v_orders_itself):
    """Whether one step of a core directly holds back a later one."""
    if first.role in ("wait", "barrier"):
        return first.start in ("S", "ALL") or second.start in (first.start, "ALL")
    if second.role in ("set", "barrier"):
        return second.start in (first.end, "ALL")
    is_in_order = second.start == "S" or (second.start == "V" and v_orders_itself)
    return first.role == second.role == "op" and first.end == second.start and is_in_order


def _order(steps, sets, waits, chip_is_910):
    """A function that says whether one step is ordered before another, or None if the order has a cycle."""
    direct = {step: [] for step in steps}
    for first, second in combinations(steps, 2):
        if first.core == second.core and _holds(first, second, not chip_is_910):
            direct[second].append(first)
    own_core = {step: list(earlier) for step, earlier in direct.items()}
    for flag, own in sets.items():
        for one, wait in zip(own, waits[flag], strict=False):
            direct[wait].append(one)
    bits = {}
    try:
        for step in TopologicalSorter(direct).static_order():
            bits[step] = 1 << step.number
            for earlier in direct[step]:
                bits[step] |= bits[earlier]
    except CycleError:
        return None

    def before(first, second, without_its_set=False):
        if without_its_set:
            return any(bits[earlier] >> first.number & 1 for earlier in own_core[second])
        return first is not second and bool(bits[second] >> first.number & 1)

    return before


def _flag_findings(steps, sets, waits, before):
    for flag in {*sets, *waits}:
        if len(sets[flag]) != len(waits[flag]):
            yield "flag-unmatched", "error", flag
            continue
        for (set_1, wait_1), (set_2, wait_2) in pairwise(zip(sets[flag], waits[flag], strict=True)):
            if flag[0] == "own" and set_2.number < wait_1.number:
                is_error = _are_neighbours(steps, set_1, set_2) or _are_neighbours(steps, wait_1, wait_2)
                yield "flag-reused", "error" if is_error else "warning", (set_1, set_2)
            elif flag[0] != "own" and before and not (before(set_1, set_2) and before(wait_1, wait_2, True)):
                yield "flag-reused", "error", (set_1, set_2)


def _are_neighbours(steps, first, second):
    between = steps[first.number + 1 : second.number]
    return not any(step.role != "barrier" and step.start == step.end == first.start for step in between)


def _overlap(one, other):
    return one.space == other.space and max(one.range[0], other.range[0]) < min(one.range[1], other.range[1])


def _touch(one, other):
    if not _overlap(one, other):
        return False
    if one.memory == DDR or (one.value, one.tensor["rawtensor"]) != (other.value, other.tensor["rawtensor"]):
        return True
    is_known = one.window is not None and other.window is not None
    if one.writes and other.writes and (one.tensor["magic"] == other.tensor["magic"] or not is_known):
        return False
    if not is_known or len(one.window) != len(other.window):
        return True
    return all(max(a[0], b[0]) < min(a[1], b[1]) for a, b in zip(one.window, other.window, strict=True))


def _arguments(call):
    entries = iter(call["attr"][1:])
    return [next(entries) for _ in range(next(entries)) for _ in range(next(entries))]


def _ddr_window(access, arguments):
    """For each axis: the offset, the shape and the valid shape, as numbers or as expressions."""
    if access.step.op["opcode"] not in ("COPY_IN", "COPY_OUT"):
        return None
    entries = iter(access.step.op["attr"][2:])

    def item():
        form, one = next(entries), next(entries)
        if form == 1 and len(one) == 11 and str(one[4]).startswith("RUNTIME_COA_GET_PARAM_"):
            form, one = 2, one[8] + 1 + one[10] + one[6] * {"OFFSET": 0, "RAW_SHAPE": 2, "VALID_SHAPE": 3}[one[4][22:]]
        one = arguments[one - 1] if form == 2 else one
        return one[1] if one[0] == 0 else tuple(one)

    rank = next(entries)
    offset, shape, _ = ([item() for _ in range(rank)] for _ in range(3))
    return list(zip(offset, shape, [item() for _ in range(next(entries))] or shape, strict=True))


def _compare(one, other, arguments):
    windows = _ddr_window(one, arguments), _ddr_window(other, arguments)
    if one.tensor["rawtensor"] != other.tensor["rawtensor"]:
        return None
    if any(valid == 0 for window in windows for _, _, valid in window or ()):
        return "apart"
    if None in windows:
        return None
    meets = True
    for (at_1, shape_1, valid_1), (at_2, shape_2, valid_2) in zip(*windows, strict=True):
        size_1, size_2 = valid_1 if type(valid_1) is int else shape_1, valid_2 if type(valid_2) is int else shape_2
        are_numbers = all(type(number) is int for number in (at_1, at_2, size_1, size_2))
        if are_numbers and max(at_1, at_2) >= min(at_1 + size_1, at_2 + size_2):
            return "apart"
        meets &= at_1 == at_2 or (are_numbers and type(valid_1) is type(valid_2) is int)
    return "meet" if meets else None


def _severity(one, other, calls):
    first, second = one.step, other.step
    attributes = [step.op.get("op_attr") or {} for step in (first, second)]
    is_one_core, are_writes = first.core == second.core, one.writes and other.writes
    waits_itself = second.op["opcode"] in INDEXED_STORES and attributes[1].get("CACHE_MODE") != "PA_BSND"
    if is_one_core and first.end == "MTE3" and waits_itself:
        return None
    if one.memory != DDR or one.value != other.value:
        if are_writes and is_one_core and first.end == second.end == "V":
            return None
        is_doubtful = are_writes and is_one_core and first.start == second.start not in ("MTE2", "MTE3")
        return "warning" if is_doubtful else "error"
    if {first.op["opcode"], second.op["opcode"]} <= INDEXED_STORES:
        return None
    if all(own.get("op_attr_atomic_add") for own in attributes):
        return None
    verdicts = {_compare(one, other, arguments) for arguments in calls} or {None}
    if "meet" in verdicts:
        return "error"
    if verdicts == {"apart"} or are_writes:
        return None
    return "error" if one.space == (DDR, None) else "warning"


def _races(steps, accesses, before, calls):
    for one, other in combinations(accesses, 2):
        first, second = one.step, other.step
        if first is second or not (one.writes or other.writes) or not _touch(one, other):
            continue
        if not before(first, second) and not before(second, first) and (severity := _severity(one, other, calls)):
            lane = first.core, first.start, first.end
            own = [step for step in steps if step.role == "op" and (step.core, step.start, step.end) == lane]
            is_far = second in own and own.index(second) - own.index(first) > 32
            yield "pipe-race", "warning" if is_far else severity, (first, second)


def _buffer_findings(accesses, before):
    def precedes(one, other):
        first, second = one.step, other.step
        return before(first, second) or (first.core == second.core and first.number < second.number)

    writes = [access for access in accesses if access.writes]
    for access in accesses:
        if access.memory == DDR and access.space != (DDR, None):
            continue
        near = [write for write in writes if _overlap(write, access) and write is not access]
        if any(write.step is access.step and write.tensor["mem_id"] != access.tensor["mem_id"] for write in near):
            yield "buffer-overlap", "error", (access.step,)
        if access.writes or (access.memory == DDR and access.step.op["opcode"] in INDEXED_STORES):
            continue
        own = [write for write in near if write.value == access.value and write.step is not access.step]
        producers = [write for write in own if _touch(write, access) and not precedes(access, write)]
        if not producers:
            yield "buffer-unwritten", "error", (access.step,)
        for write in near:
            is_between = precedes(write, access) and any(precedes(one, write) for one in producers)
            if write.value != access.value and is_between:
                yield "buffer-overlap", "error", (write.step, access.step)

"""Random units, and real ones with one thing changed, give what the brute force gives."""

import copy
import json
import os
import random
import tarfile

import polars as pl
import pytest
import zstandard

import auditor
from tests.program import oracle
from tests.program.builder import TILE, Kernel, save

MUTANTS = int(os.environ.get("AUDITOR_MUTANTS", 12))
REAL = [
    *("argm3_910", "dualdst_split_m_950", "mmub_950", "multi_scatter_update_910", "multi_splitk_910", "ddr5_950"),
    *("matmul_kirin9030", "gather_910", "r020_vec102v_950", "multi_partial_910"),
]
OPS = {
    "AIC": ["A_MUL_B", "L1_TO_L0A", "L0C_COPY_UB"],
    "AIV": ["EXP", "ADD", "SCATTER", "RANGE", "GATHER", "UB_COPY_L1"],
}
PIPES = ["S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX"]


def random_kernel(rng):
    kernel = Kernel()
    cores = rng.choice([["AIV0"], ["AIV0"], ["AIC", "AIV0"], ["AIC", "AIV0", "AIV1"]])
    buffers = [kernel.buffer(rng.randrange(24) * TILE // 2, rng.choice(["UB", "UB", "L1"])) for _ in range(5)]
    buffers += [kernel.piece(rng.choice(buffers[:2]), rng.choice([0, 8, 16]), 16) for _ in range(3)]
    first = kernel.tensors[0]
    buffers.append(kernel.buffer(first["mem_range"][0], "UB", mem_id=first["mem_id"]))
    ddr = [kernel.argument("x"), kernel.buffer(0, "DDR"), kernel.buffer(TILE // 2, "DDR")]
    for core in cores:
        kernel.on(core).op("NOP")
    if rng.random() < 0.3:
        kernel.op("VIEW", buffers[:1], buffers[-1:])
    is_filled = rng.random() < 0.6
    for buffer in buffers[:5] * is_filled:
        kernel.op("VEC_DUP", [], [buffer])
        kernel.barrier("ALL")
    for _ in range(rng.randint(2, 7)):
        core = rng.choice(cores)
        kernel.on(core)
        window = {"row": rng.choice([0, 0, 16, 32, "i"]), "rows": rng.choice([32, 32, 16, 0, "n"])}
        match rng.choice(["op", "op", "load", "store", "store", "indexed"]):
            case "op":
                attributes = {"SUB_BLOCK_IDX": rng.randrange(2)}
                inputs = rng.sample(buffers, rng.randint(0, 1))
                kernel.op(rng.choice(OPS[core[:3]]), inputs, [rng.choice(buffers)], op_attr=attributes)
            case "load":
                kernel.load(rng.choice(ddr), rng.choice(buffers), **window)
            case "store":
                atomic = {"op_attr_atomic_add": rng.random() < 0.3}
                kernel.store(rng.choice(buffers), rng.choice(ddr), **window, op_attr=atomic)
            case "indexed":
                target, mode = rng.choice(ddr), {"CACHE_MODE": rng.choice(["PA_BSND", "BNSD"])}
                kernel.op("INDEX_OUTCAST", [rng.choice(buffers), target], [target], op_attr=mode)
        for _ in range(rng.randint(0, 5)):
            add_random_sync(kernel, rng, cores)
    return kernel.document()


def add_random_sync(kernel, rng, cores):
    core, source, target = rng.choice(cores), rng.choice(PIPES), rng.choice(PIPES)
    kernel.on(core)
    match rng.choice(["flag", "flag", "barrier", "cores", "all"]):
        case "barrier":
            kernel.barrier(rng.choice([*PIPES, "ALL", "ALL", "ALL"]))
        case "cores" if core != "AIC" and len(cores) > 1:
            ends = [(core, 0), ("AIC", 16 * (core == "AIV1"))][:: rng.choice([1, -1])]
            kernel.on(ends[0][0]).set(source, target, ends[0][1], cores=True)
            kernel.on(ends[1][0]).wait(source, target, ends[1][1], cores=True)
        case "all" if len(cores) == 3 and rng.random() < 0.3:
            for one in cores:
                kernel.on(one).op("FFTS_CROSS_CORE_SYNC", queue=(source, source, 3))
                kernel.op("WAIT_FLAG_DEV", queue=("S", "S", 3))
        case _:
            kernel.flag(source, target, rng.randrange(2))
    ops = kernel.parts[kernel.core]
    if rng.random() < 0.08 and "SYNC" in ops[-1]["opcode"]:
        moved = ops.pop()
        if rng.random() < 0.9:
            ops.insert(rng.randrange(len(ops)), moved)


def assert_agree(programs, folder):
    """Returns the rules that gave an error."""
    for number, program in enumerate(programs):
        save(program, folder / str(number))
    results, fired = auditor.check(folder, select=["program"], ignore=["buffer-too-small"], workers=1), []
    assert results.traces.filter(~pl.col("reason").str.contains("^flag-deadlock"))["reason"].to_list() == []
    for number, program in enumerate(programs):
        expected = {finding[:2] for unit in oracle.units(program) for finding in oracle.findings(program, unit)}
        found = set(results.violations.filter(name=str(number))["rule", "severity"].rows())
        errors = {rule for rule, severity in expected if severity == "error"}
        assert {rule for rule, severity in found if severity == "error"} == errors, number
        assert {rule for rule, _ in found} == {rule for rule, _ in expected}, number
        fired.append(errors)
    return fired


def test_random_units(tmp_path):
    rng = random.Random(21)
    fired = assert_agree([random_kernel(rng) for _ in range(60 * MUTANTS)], tmp_path)
    for rule in ("pipe-race", "flag-unmatched", "flag-reused", "flag-deadlock", "buffer-overlap", "buffer-unwritten"):
        assert 0 < sum(rule in errors for errors in fired) < len(fired), rule


def real_units(samples, name):
    """Each unit of a sample as a program of its own, with the keys that the rules read."""
    with (
        zstandard.open(samples / "programs" / f"{name}.tar.zst") as stream,
        tarfile.open(fileobj=stream, mode="r|") as tar,
    ):
        program = next(json.load(tar.extractfile(member)) for member in tar if member.isfile())
    for function in program["functions"]:
        for op in function["operations"]:
            for key in ("static", "tile", "backtrace"):
                op.pop(key, None)
    # The barrier that tells the chip must outlast the mutation.
    chip = Kernel("chip")
    chip.barrier("V" if oracle.is_910(program) else "M")
    for unit in oracle.units(program):
        hashes = {leaf["hash"] for leaf in unit}
        roots = (function for function in program["functions"] if function["graphtype"] == 2)
        calls = [op for root in roots for op in root["operations"] if op["calleehash"] in hashes]
        yield {"functions": [{"graphtype": 2, "operations": calls}, chip.document()["functions"][-1], *unit]}


def without_one_sync(program, rng):
    leaves = program["functions"][2:]
    steps, _ = oracle.read(leaves)
    chosen = rng.choice([step for step in steps if step.role == "barrier" or "SRC" in step.op["opcode"]])
    alike = [step for step in steps if step.flags == chosen.flags]
    turn = [step for step in alike if step.role == chosen.role].index(chosen)
    removed = [chosen.op, *([step.op for step in alike if step.role == "wait"][turn : turn + 1])]
    for leaf in leaves:
        leaf["operations"] = [op for op in leaf["operations"] if not any(op is one for one in removed)]
    return program


def with_one_buffer_moved(program, rng):
    """Onto another of its memory that is in use nearby."""
    _, accesses = oracle.read(program["functions"][2:])
    accesses = [access for access in accesses if access.memory != oracle.DDR]
    at = rng.randrange(len(accesses))
    moved = accesses[at]
    target = rng.choice([one for one in accesses[max(at - 12, 0) : at + 12] if one.space == moved.space])
    mem_id, shift = moved.tensor["mem_id"], target.range[0] - moved.range[0]
    for leaf in program["functions"][2:]:
        for tensor in leaf["tensors"]:
            if tensor["mem_id"] == mem_id and tensor["mem_type"]["asis"] == moved.memory:
                tensor["mem_range"] = [end + shift for end in tensor["mem_range"]]
    return program


@pytest.mark.parametrize("mutate", [without_one_sync, with_one_buffer_moved])
def test_real_units_with_one_change(samples, tmp_path, mutate):
    rng, mutants = random.Random(21), []
    for name in os.environ.get("AUDITOR_PROGRAMS", "").split() or REAL:
        sizes = [
            (sum(len(leaf["operations"]) for leaf in one["functions"][2:]), one) for one in real_units(samples, name)
        ]
        if units := [unit for size, unit in sizes if 10 < size < 400]:
            mutants += [mutate(copy.deepcopy(rng.choice(units)), rng) for _ in range(MUTANTS)]
    fired = assert_agree(mutants, tmp_path)
    print(f"{sum(map(bool, fired))} of {len(fired)} mutants have an error")
    assert len(fired) // 3 < sum(map(bool, fired)) < len(fired)

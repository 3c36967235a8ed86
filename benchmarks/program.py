"""How the audit of a program grows with the ops of one leaf: `python -m benchmarks.program`.

Each figure is the CPU time of `auditor.check` in a process that is tuned as the command's is, once its
routines are loaded. A ratio of 10 is linear.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import auditor
from auditor.api import tune_process
from tests.program.builder import TILE, Kernel, save, tiled_kernel

SIZES = 10_000, 100_000


def tiles(ops: int, is_synced: bool = True) -> Kernel:
    return tiled_kernel(ops // (11 if is_synced else 9), is_synced)


def unordered_stores(ops: int) -> Kernel:
    """One tile goes to ever new rows of one tensor, so all pairs of stores are unordered."""
    kernel = Kernel()
    tile, out = kernel.buffer(0), kernel.argument("out")
    kernel.op("VEC_DUP", [], [tile], line=3)
    kernel.flag("V", "MTE3")
    for number in range(ops):
        kernel.store(tile, out, 32 * number, line=4)
    return kernel


def one_address(ops: int) -> Kernel:
    """No flags, and every buffer at address 0, so all pairs of ops race."""
    kernel = Kernel()
    x, out = kernel.argument("x"), kernel.argument("out")
    for number in range(ops // 3):
        a, b = kernel.buffer(0), kernel.buffer(0)
        kernel.load(x, a, 32 * number, line=5)
        kernel.op("EXP", [a], [b], line=6)
        kernel.store(b, out, 32 * number, line=7)
    return kernel


def wrap(ops: int) -> Kernel:
    """The cube core hands tiles to a vector core, with the same two flags each time."""
    kernel, rounds = Kernel(), ops // 11
    for number in range(rounds):
        product, tile, result = kernel.buffer(0, "L0C"), kernel.buffer(0), kernel.buffer(TILE)
        kernel.on("AIC").op("A_MUL_B", [], [product], line=3)
        kernel.flag("M", "FIX")
        if number:
            kernel.wait("V", "FIX", 1, cores=True)
        kernel.op("L0C_COPY_UB", [product], [tile], line=3, op_attr={"SUB_BLOCK_IDX": 0})
        kernel.set("FIX", "V", 0, cores=True)
        kernel.flag("FIX", "M")
        kernel.on("AIV0").wait("FIX", "V", 0, cores=True)
        kernel.op("EXP", [tile], [result], line=4)
        if number < rounds - 1:
            kernel.set("V", "FIX", 1, cores=True)
    return kernel


SHAPES: dict[str, Callable[[int], Kernel]] = {
    "tiles": tiles,
    "tiles without a flag": partial(tiles, is_synced=False),
    "unordered stores": unordered_stores,
    "one address": one_address,
    "wrap": wrap,
}


def measure(folder: Path) -> tuple[float, str]:
    started = time.process_time()
    [verdict] = auditor.check(folder, workers=1).traces["verdict"]
    return time.process_time() - started, verdict


def main() -> None:
    tune_process()
    with tempfile.TemporaryDirectory() as scratch:
        for name, make in SHAPES.items():
            folders = [save(make(size), Path(scratch, str(size))) for size in SIZES]
            (small, _), (large, verdict) = (min(measure(folder) for _ in range(3)) for folder in folders)
            print(f"{name:<22}{verdict:<12}{small:6.2f} s{large:6.2f} s  ratio {large / small:.1f}")


if __name__ == "__main__":
    main()

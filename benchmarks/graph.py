"""Time the audit of compiler graphs: `python -m benchmarks.graph`.

Each figure comes from fresh processes that have imported the auditor, so nothing is warmed up but imports.
Times are CPU seconds, the best of a few runs. Memory is the growth of the peak resident size.
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import zstandard

from auditor.api import check
from benchmarks.timing import peak_kilobytes, samples_parser

RUNS = 3
Json = dict[str, Any]


def main() -> None:
    samples = samples_parser(__doc__).parse_args().samples
    packed = samples / "graph" / "cases" / "large.tar.zst"
    with tempfile.TemporaryDirectory() as scratch:
        large = Path(scratch, "large")
        with zstandard.open(packed) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            archive.extractall(large, filter="data")
        load, audit = measure("load", large), measure("audit", large)
        print(f"large: audit {audit[0]:.3f} s, json.load {load[0]:.3f} s, ratio {audit[0] / load[0]:.2f} (target 0.5)")

        for path in large.rglob("*.json"):
            write(Path(scratch, "tenfold", path.name), repeated(json.loads(path.read_bytes())["functions"][0], 10))
        print_growth("large, 10 times the size", audit, measure("audit", Path(scratch, "tenfold")))

        for title, offset in LAYOUTS.items():
            figures = []
            for count in (20_000, 200_000):
                path = Path(scratch, "assembles", "After_011_InferDiscontinuousInput_f.json")
                write(path, assembled([offset(index) for index in range(count)]))
                figures.append(measure("audit", path.parent))
            print_growth(f"20,000 to 200,000 assembles into one tensor, {title}", *figures)


# Offsets of 16 x 16 tiles.
LAYOUTS: dict[str, Callable[[int], list[int]]] = {
    "a grid": lambda index: [index // 100 * 16, index % 100 * 16],
    "each overlapping its neighbours": lambda index: [index // 100 * 15, index % 100 * 15],
    "all in one place": lambda index: [0, 0],
}


def print_growth(title: str, small: list[float], big: list[float]) -> None:
    print(
        f"{title}: {small[0]:.2f} to {big[0]:.2f} s ({big[0] / small[0]:.1f}x), "
        f"{small[1]:.0f} to {big[1]:.0f} MB ({big[1] / small[1]:.1f}x)"
    )


def write(path: Path, function: Json) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"version": "2.0", "functions": [function]}, separators=(",", ":")))


def repeated(function: Json, times: int) -> Json:
    """Copies of the graph side by side, each with magics of its own."""
    shifts = range(0, times * 10**6, 10**6)

    def copies(table: str, *keys: str) -> list[Json]:
        return [row | {key: moved(row[key], shift) for key in keys} for shift in shifts for row in function[table]]

    def moved(magics: int | list[int], shift: int) -> int | list[int]:
        return magics + shift if isinstance(magics, int) else [magic + shift for magic in magics]

    casts = {
        side: [[magic + shift, slots] for shift in shifts for magic, slots in function[side]]
        for side in ("incasts", "outcasts")
    }
    return {
        **function,
        **casts,
        "operations": copies("operations", "opmagic", "ioperands", "ooperands"),
        "tensors": copies("tensors", "magic", "rawtensor"),
        "rawtensors": copies("rawtensors", "rawmagic"),
    }


def assembled(offsets: list[list[int]]) -> Json:
    """Tiles that are the windows of one buffer, so that coverage has as much to do as overlap."""
    tiles = dict(enumerate(offsets, 1))
    shape = [max(axis) + 16 for axis in zip(*offsets, strict=True)]
    return {
        "incasts": [],
        "outcasts": [[0, [0]]],
        "operations": [
            {"opmagic": magic, "opcode": "ASSEMBLE", "ioperands": [magic], "ooperands": [0], "attr": [0, 2, *at, 0, 0]}
            for magic, at in tiles.items()
        ],
        "tensors": [{"magic": 0, "rawtensor": 0, "offset": [0, 0], "shape": shape}]
        + [{"magic": magic, "rawtensor": 1, "offset": at, "shape": [16, 16]} for magic, at in tiles.items()],
        "rawtensors": [{"rawmagic": magic, "rawshape": shape} for magic in (0, 1)],
    }


def measure(job: str, folder: Path) -> list[float]:
    command = [sys.executable, "-m", "benchmarks.graph", job, str(folder)]
    return min(json.loads(subprocess.check_output(command)) for _ in range(RUNS))


def run_one(job: str, folder: str) -> None:
    memory, started = peak_kilobytes(os.getpid()), time.process_time()
    if job == "audit":
        assert set(check(folder).traces["verdict"]) <= {"clean", "violations"}
    else:
        for path in Path(folder).rglob("*.json"):
            with path.open() as file:
                json.load(file)
    print(json.dumps([time.process_time() - started, (peak_kilobytes(os.getpid()) - memory) / 1024]))


if __name__ == "__main__":
    run_one(*sys.argv[1:]) if sys.argv[1:] else main()

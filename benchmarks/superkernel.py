"""How the SuperKernel audit and planner grow with the number of tasks: `python -m benchmarks.superkernel`.

Each figure is CPU time per task. The ratio compares the largest size with the smallest, and 1 is linear.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import auditor
from tests.superkernel.builder import Built, words_of
from tests.superkernel.generate import random_graph, spelt


def planned(tasks: int, folder: Path, unfusable: float = 0) -> Built:
    """Three streams with events. Like the builder's, the plan has a barrier after every kernel; many are redundant."""
    streams, order = random_graph(random.Random(0), tasks * 5 // 4, unfusable=unfusable)
    dump = Built(spelt(streams), capture_order=order)
    dump.queues |= {"scopeCount": 0, "scopes": []}
    for plan in auditor.plan(dump.write(folder) / "sk_graph_origin.json"):
        word = {task.id: order[task.node or 0] + " |" * (task.op == "kernel") for task in plan.tasks}
        dump.add_scope(plan.scope, *(words_of(rows, word.get).replace("| |", "|") for rows in plan.rows.values()))
    return dump


def by_stream(tasks: int, folder: Path) -> Built:
    """Scopes that each take a few kernels from two streams, whose nodes are numbered one stream after the other."""
    runs = [
        [[f"{letter}{n}" for n in range(first, first + 20)] for first in range(0, tasks // 2, 20)] for letter in "cv"
    ]
    streams = (" ".join(f"{' '.join(run)} U{run[0]}" for run in own) for own in runs)
    dump = Built(" / ".join(streams))
    dump.queues |= {"scopeCount": 0, "scopes": []}
    for scope, both in enumerate(zip(*runs, strict=True)):
        dump.add_scope(scope, *map(" | ".join, both))
    return dump


def relayed(tasks: int, folder: Path, syncs: bool = True) -> Built:
    """Kernels that all reach all later ones through one stream of events, so required pairs are quadratic."""
    half = tasks // 2
    producers = [f"c{n} N{n}" for n in range(half)]
    relay = " ".join([*(f"W{n}" for n in range(half)), *(f"N{half + n}" for n in range(half))])
    consumers = [f"W{half + n} v{n}" for n in range(half)]
    aic = " ".join(f"c{n}" + " | set" * syncs for n in range(half))
    aiv = "wait " * half * syncs + " ".join(f"v{n}" for n in range(half))
    return Built(" / ".join([*producers, relay, *consumers]), aic, aiv)


SHAPES: dict[str, Callable[[int, Path], Built]] = {
    "one scope": planned,
    "many scopes": partial(planned, unfusable=0.02),
    "ids by stream": by_stream,
    "relayed": relayed,
    "relayed, no syncs": partial(relayed, syncs=False),
}


def cpu_seconds(action: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.process_time()
        action()
        times.append(time.process_time() - started)
    return min(times)


def measure(shape: str, size: int) -> Iterator[tuple[str, float]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        dump = SHAPES[shape](size, folder)
        tasks = sum(map(len, dump.task_words.values()))
        dump.write(folder)
        del dump
        actions = {
            "check": partial(auditor.check, folder),
            "plan dump": partial(auditor.plan, folder),
            "plan graph": partial(auditor.plan, folder / "sk_graph_origin.json"),
        }
        for job, action in actions.items():
            yield job, cpu_seconds(action, repeats=3 if size < 5000 else 1) / tasks * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    options = parser.parse_args()
    list(measure("relayed", 6000))  # so that kernels are compiled, and their loading is charged to no size
    print(f"{'microseconds per task':32}{''.join(f'{size:>10,}' for size in options.sizes)}{'ratio':>8}")
    for shape in options.shapes:
        by_size = [dict(measure(shape, size)) for size in options.sizes]
        for job in by_size[0]:
            figures = "".join(f"{times[job]:10.0f}" for times in by_size)
            print(f"{shape:20}{job:12}{figures}{by_size[-1][job] / by_size[0][job]:8.2f}", flush=True)


if __name__ == "__main__":
    main()

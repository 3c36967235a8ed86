"""Whole commands, timed from outside."""

import argparse
import compileall
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).parent.parent
AUDITOR = [sys.executable, "-m", "auditor.jobs.main"]
# Most samples have a program that was cut down, which the rules on programs cannot check.
RUNTIME = "--select", "runtime"
FLOOR = [sys.executable, str(REPOSITORY / "benchmarks" / "floor.py")]


@dataclass(frozen=True, order=True)
class Timing:
    """`megabytes` is the peak of the largest process, and `child_megabytes` that of the largest but the first.

    What is `own` is of the first process alone.
    """

    seconds: float
    megabytes: float
    child_megabytes: float
    was_stopped: bool = False
    own_megabytes: float = 0
    processor_seconds: float = 0
    own_processor_seconds: float = 0


def run_once(*command: object, limit: float | None = None, env: dict[str, str] | None = None) -> Timing:
    started = time.perf_counter()
    process = psutil.Popen(
        list(map(str, command)), cwd=REPOSITORY, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    peaks: dict[int, int] = {}
    used: dict[int, float] = {}
    ended, stopped = threading.Event(), threading.Event()

    def watch() -> None:
        while not ended.wait(0.05):
            with contextlib.suppress(psutil.Error, OSError, StopIteration):
                is_late = limit and time.perf_counter() - started > limit
                for member in (*process.children(recursive=True), process):
                    peaks[member.pid] = 1024 * peak_kilobytes(member.pid)
                    used[member.pid] = sum(member.cpu_times()[:2])
                    if is_late:
                        stopped.set()
                        member.kill()

    threading.Thread(target=watch, daemon=True).start()
    errors = process.communicate()[1]
    seconds = time.perf_counter() - started
    ended.set()
    if process.returncode not in (0, 1, 3) and not stopped.is_set():
        raise RuntimeError(errors.decode())
    children = [peak for pid, peak in peaks.items() if pid != process.pid]
    largest = max(peaks.values(), default=0) / 1e6, max(children, default=0) / 1e6
    own = peaks.get(process.pid, 0) / 1e6
    return Timing(seconds, *largest, stopped.is_set(), own, sum(used.values()), used.get(process.pid, 0))


def peak_kilobytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


def median(measure: Callable[[], Timing], repeats: int = 3) -> Timing:
    return sorted(measure() for _ in range(repeats))[repeats // 2]


def alternately(*measures: Callable[[], Timing], repeats: int = 5) -> list[Timing]:
    """The median of each. They take turns, so that they meet the same machine."""
    rounds = [[measure() for measure in measures] for _ in range(repeats)]
    return [sorted(own)[repeats // 2] for own in zip(*rounds, strict=True)]


def in_turns(*commands: Sequence[object], repeats: int = 21) -> list[Timing]:
    """The median of each of some short commands. They take turns and are not watched, so they meet the same machine."""

    def seconds(words: Sequence[object]) -> float:
        started = time.perf_counter()
        done = subprocess.run(list(map(str, words)), cwd=REPOSITORY, stdout=subprocess.DEVNULL)
        if done.returncode not in (0, 1):
            raise RuntimeError(f"{words} exited with {done.returncode}")
        return time.perf_counter() - started

    rounds = [list(map(seconds, commands)) for _ in range(repeats)]
    peaks = (run_once(*words).megabytes for words in commands)
    return [Timing(statistics.median(own), peak, 0) for own, peak in zip(zip(*rounds, strict=True), peaks, strict=True)]


def command(*words: object, repeats: int = 3) -> Timing:
    return median(lambda: run_once(*AUDITOR, *words), repeats)


def scan(
    source: object,
    *options: object,
    rules: Sequence[str] = RUNTIME,
    repeats: int = 3,
    env: dict[str, str] | None = None,
) -> Timing:
    """Into a new store each time, so that nothing is reused."""

    def once() -> Timing:
        with tempfile.TemporaryDirectory() as store:
            timing = run_once(*AUDITOR, "scan", source, "--out", store, *rules, *options, env=env)
            (manifest,) = Path(store, "runs").glob("*.json")
            if json.loads(manifest.read_bytes())["totals"]["verdicts"]["unreadable"]:
                raise RuntimeError(f"some of {source} was unreadable, so its time means nothing")
            return timing

    return median(once, repeats)


def floor(folder: Path, repeats: int = 3) -> Timing:
    return median(lambda: run_once(*FLOOR, folder), repeats)


def report(case: str, ours: Timing, **references: Timing) -> None:
    """Each reference is followed by our time as a multiple of it."""
    ratios = (
        f"{name} {other.seconds:.2f} s -> {ours.seconds / other.seconds:.2f}x" for name, other in references.items()
    )
    print(f"{case:62}{ours.seconds:7.2f} s {ours.megabytes:5.0f} MB   {'; '.join(ratios)}", flush=True)


def warm_up() -> None:
    """Compile what an installed copy has compiled: its modules, and after the first large job its routines."""
    for package in ("auditor", "auditor/jobs"):
        compileall.compile_dir(REPOSITORY / package, quiet=1)
    run_once(sys.executable, "-m", "scripts.precompile")


def samples_parser(description: str | None, parts: tuple[str, ...] = ()) -> argparse.ArgumentParser:
    def existing(text: str) -> Path:
        if not Path(text).is_dir():
            raise argparse.ArgumentTypeError(f"no samples at {text}; set AUDITOR_SAMPLES or --samples")
        return Path(text)

    def known(text: str) -> str:
        if text not in parts:
            raise argparse.ArgumentTypeError(f"{text} is not one of {', '.join(parts)}")
        return text

    parser = argparse.ArgumentParser(description=description)
    default = os.environ.get("AUDITOR_SAMPLES", str(REPOSITORY.parent / "shared" / "samples"))
    parser.add_argument("--samples", type=existing, default=default)
    if parts:
        parser.add_argument("parts", nargs="*", type=known, metavar="PART", help=f"{', '.join(parts)}; default: all")
    return parser


def copies(dumps: list[Path], count: int, target: Path) -> Path:
    """So many dumps, as hard links to the given ones in turn, a hundred to a folder."""
    for number in range(count):
        link_tree(dumps[number % len(dumps)], target / f"{number // 100:04}" / f"{number:06}")
    return target


def link_tree(folder: Path, target: Path) -> Path:
    return shutil.copytree(folder, target, copy_function=os.link)

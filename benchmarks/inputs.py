"""Inputs for the runtime benchmarks: the real samples, and shapes that are hard on a race checker."""

import random
import tarfile
from collections.abc import Callable
from pathlib import Path

import zstandard

from tests.runtime.builder import IN, OUT, TEMP, Buffer, Builder, read, write
from tests.runtime.helpers import copy_of


def unpacked(folder: Path, target: Path) -> Path:
    copy_of(folder.resolve(), target)
    for archive in list(target.rglob("*.tar.zst")):
        with zstandard.open(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            tar.extractall(archive.parent, filter="data")
        archive.unlink()
    return target


def unpack_real(samples: Path, target: Path) -> Path:
    return unpacked(samples / "runtime" / "real", target)


def unpack_kernels(samples: Path, target: Path) -> Path:
    for group in ("correct", "bugs", "mistakes"):
        unpacked(samples / "kernels" / group, target / group)
    return target


def pack_each(corpus: Path, target: Path) -> Path:
    target.mkdir()
    for dump in filter(Path.is_dir, corpus.iterdir()):
        with (
            zstandard.open(target / f"{dump.name}.tar.zst", "wb") as stream,
            tarfile.open(fileobj=stream, mode="w|") as tar,
        ):
            tar.add(dump, dump.name)
    return target


def table_bytes(dump: Path) -> int:
    return sum(path.stat().st_size for path in dump.rglob("*") if path.suffix in (".csv", ".txt"))


def small_dumps(corpus: Path) -> list[Path]:
    return [path.parent for path in sorted(corpus.rglob("dyn_topo.txt")) if table_bytes(path.parent) < 12_000]


def lengthened(dump: Path, times: int, target: Path) -> Path:
    """The dump's sequences so many times over, as further launches."""
    copy_of(dump, target)
    for path in target.rglob("*"):
        if path.name.startswith(("dyn_", "mem_")) and path.name != "mem_overview.txt":
            rows = path.read_bytes().partition(b"\n")[2]
            with path.open("ab") as file:
                file.writelines([rows] * (times - 1))
    return target


def _grid(dump: Builder, count: int, accesses: Callable[[int], list], is_chain: bool = False) -> Builder:
    """Tasks as iterations of one loop body with 50 ops."""
    for number in range(count):
        dump.task(*accesses(number), after=dump.tasks[-1:] if is_chain else (), joins=number % 50 > 0, root=0)
    return dump


def unordered_writers(count: int) -> Builder:
    return _grid(Builder(), count, lambda _: [read(IN), write(OUT)])


def readers_between_writers(count: int) -> Builder:
    dump = Builder()
    first = dump.task(write(TEMP), root=1)
    rows = Buffer(3 << 32, (count, 64), slot=3, role="INPUT")
    readers = _grid(dump, count, lambda number: [read(TEMP), write(rows, (number, 0), (1, 64))]).tasks[1:]
    first.successors += readers
    dump.task(write(TEMP), after=readers, root=1)
    return dump


def chain(count: int) -> Builder:
    return _grid(Builder(), count, lambda _: [read(OUT), write(OUT)], is_chain=True)


def unaligned_boxes(count: int, is_chain: bool) -> Builder:
    """In a chain they are large and overlap heavily. Unordered, they are small and seldom do."""
    dice, cube, most = random.Random(0), Buffer(1 << 32, (4000,) * 3, slot=0, role="INPUT"), 2000 if is_chain else 60

    def box(_: int) -> list:
        return [
            write(cube, tuple(dice.randrange(2000) for _ in range(3)), tuple(dice.randint(1, most) for _ in range(3)))
        ]

    return _grid(Builder(), count, box, is_chain)


HARD_SHAPES = {
    "unordered writers of one box": unordered_writers,
    "readers between two writers": readers_between_writers,
    "writers in a chain": chain,
    "unaligned boxes, unordered": lambda count: unaligned_boxes(count, is_chain=False),
    "unaligned boxes, in a chain": lambda count: unaligned_boxes(count, is_chain=True),
}

"""One archive a night: its cost beside the same folders, and how workers share it. Needs `gzip` and `zstd` on PATH."""

import io
import resource
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from xopen import xopen

from benchmarks import inputs
from benchmarks.timing import copies, samples_parser, scan

PARTS = ("small", "disorder", "workers")
_TESTERS = {"gz": "gzip", "zst": "zstd"}


def pack(archive: Path, files: Iterable[Path], root: Path) -> Path:
    """Hard links are stored as plain files."""
    with xopen(archive, "wb", compresslevel=2, threads=0) as stream, io.BufferedWriter(stream, 1 << 20) as out:
        for path in files:
            info, data = tarfile.TarInfo(str(path.relative_to(root))), path.read_bytes()
            info.size = len(data)
            out.writelines([info.tobuf(tarfile.GNU_FORMAT), data, bytes(-info.size % 512)])
        out.write(bytes(1024))
    return archive


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def processor_seconds(action: Callable[[], object]) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    action()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def beside_folders(case: str, archive: Path, folders: float, target: str) -> None:
    tester = _TESTERS[archive.suffix[1:]]
    once = processor_seconds(lambda: subprocess.run([tester, "-tq", archive], check=True))
    peaks = []
    ours = processor_seconds(lambda: peaks.append(scan(archive, repeats=1).megabytes))
    print(
        f"{case:44}{ours:7.2f} s {peaks[0]:5.0f} MB   folders {folders:.2f} s + {tester} -t {once:.2f} s"
        f" -> {ours / (folders + once):.2f}x in processor time ({target})",
        flush=True,
    )


def main() -> None:
    options = samples_parser(__doc__, PARTS).parse_args()
    parts = options.parts or PARTS
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        corpus = inputs.unpack_real(options.samples, scratch / "real")
        scan(corpus, repeats=1)  # compiles the routines
        if {"small", "disorder"} & set(parts):
            many = copies(inputs.small_dumps(corpus), 10_000, scratch / "many")
            files, folders = files_in(many), processor_seconds(lambda: scan(many, repeats=1))
        for ending in _TESTERS if "small" in parts else ():
            archive = pack(scratch / f"night.tar.{ending}", files, many)
            beside_folders(f"10,000 small dumps as a .tar.{ending}", archive, folders, "target: at most 1.5x")
        if "disorder" in parts:
            archive = pack(scratch / "mixed.tar.zst", sorted(files, key=lambda path: path.name), many)
            beside_folders("the same, ordered by file name", archive, folders, "no target")
        if "workers" in parts:
            large = copies([corpus], 4, scratch / "large")
            archive = pack(scratch / "large.tar.zst", files_in(large), large)
            one, two = (scan(archive, "--workers", workers, repeats=1) for workers in (1, 2))
            print(
                f"{'2 GB of real dumps as a .tar.zst, two workers':44}{two.seconds:7.2f} s {two.megabytes:5.0f} MB"
                f"   one worker {one.seconds:.2f} s -> {one.seconds / two.seconds:.2f}x as fast"
            )


if __name__ == "__main__":
    main()

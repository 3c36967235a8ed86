"""Runtime dumps against the read floor, and against upstream's checkers if a checkout is given."""

import sys
import tempfile
from functools import cached_property
from pathlib import Path

from benchmarks import inputs
from benchmarks.targets import upstream
from benchmarks.timing import (
    AUDITOR,
    FLOOR,
    Timing,
    floor,
    in_turns,
    median,
    report,
    run_once,
    samples_parser,
    scan,
    warm_up,
)
from tests.runtime.helpers import copy_of

PARTS = ("corpus", "largest", "check", "large", "archives", "tenfold", "shapes")
_LARGEST = "up_gdr_parallel_xlarge"
_DECOMPRESS = (
    "import sys, pathlib, zstandard\n"
    "for path in pathlib.Path(sys.argv[1]).iterdir():\n"
    "    stream = zstandard.open(path)\n"
    "    while stream.read(1 << 20): pass"
)


class Parts:
    """A method for each part."""

    def __init__(self, samples: Path, upstream: Path | None, scratch: Path) -> None:
        self._samples, self._upstream, self._scratch = samples, upstream, scratch

    @cached_property
    def _real(self) -> Path:
        return inputs.unpack_real(self._samples, self._scratch / "real")

    def corpus(self) -> None:
        report("the real samples, unpacked", scan(self._real), floor=floor(self._real))

    def largest(self) -> None:
        report(_LARGEST, scan(self._real / _LARGEST), floor=floor(self._real / _LARGEST))

    def check(self) -> None:
        for case in ("producer_consumer", "war_buffer"):
            one = copy_of(self._real / case, self._scratch / case)
            ours, reading = in_turns([*AUDITOR, "check", one], [*FLOOR, one])
            report(f"check {case}", ours, floor=reading)
            self._against_upstream(one, ours)

    def large(self) -> None:
        for dump in sorted(filter(Path.is_dir, self._real.iterdir()), key=inputs.table_bytes):
            if (size := inputs.table_bytes(dump)) > 3e6 and dump.name != _LARGEST:
                report(f"{dump.name} ({size / 1e6:.0f} MB)", scan(dump), floor=floor(dump))

    def archives(self) -> None:
        packed = inputs.pack_each(self._real, self._scratch / "packed")
        unpacking = median(lambda: run_once(sys.executable, "-c", _DECOMPRESS, packed))
        allowance = Timing(scan(self._real).seconds + unpacking.seconds, 0, 0)
        report("the real samples, as .tar.zst", scan(packed), unpacked_plus_decompressing=allowance)

    def tenfold(self) -> None:
        once = scan(self._real / _LARGEST, repeats=1)
        tenfold = inputs.lengthened(self._real / _LARGEST, 10, self._scratch / "tenfold")
        report(f"ten times the largest dump ({once.megabytes:.0f} MB once)", scan(tenfold, repeats=1), once=once)

    def shapes(self) -> None:
        for title, build in inputs.HARD_SHAPES.items():
            tenth, whole = (scan(build(count).save(self._scratch / f"{title} {count}")) for count in (5000, 50_000))
            report(f"50,000 {title}", whole, a_tenth_of_them=tenth)

    def _against_upstream(self, corpus: Path, ours: Timing) -> None:
        if self._upstream:
            theirs = upstream(self._upstream, corpus)
            print(f"  upstream took {theirs.seconds:.2f} s: {theirs.seconds / ours.seconds:.2f}x ours")


def main() -> None:
    parser = samples_parser(__doc__, PARTS)
    parser.add_argument("--upstream", type=Path, help="a checkout of hicann/pypto")
    options = parser.parse_args()
    warm_up()
    with tempfile.TemporaryDirectory() as scratch:
        parts = Parts(options.samples, options.upstream, Path(scratch))
        for name in options.parts or PARTS:
            getattr(parts, name)()


if __name__ == "__main__":
    main()

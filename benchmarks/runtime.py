"""Runtime dumps against the read floor, and against upstream's checkers if a checkout is given."""

import sys
import tempfile
from functools import cached_property
from pathlib import Path

from benchmarks import inputs
from benchmarks.timing import (
    AUDITOR,
    FLOOR,
    Timing,
    command,
    copies,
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

PARTS = (
    "corpus",
    "largest",
    "small",
    "check",
    "program",
    "kernels",
    "programs",
    "large",
    "archives",
    "tenfold",
    "shapes",
)
_LARGEST = "up_gdr_parallel_xlarge"
_DECOMPRESS = (
    "import sys, pathlib, zstandard\n"
    "for path in pathlib.Path(sys.argv[1]).iterdir():\n"
    "    stream = zstandard.open(path)\n"
    "    while stream.read(1 << 20): pass"
)
_LOAD_JSON = (
    "import json, pathlib, sys\n"
    "for path in pathlib.Path(sys.argv[1]).rglob('program.json'):\n"
    "    json.load(path.open())"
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

    def small(self) -> None:
        many = copies(inputs.small_dumps(self._real), 10_000, self._scratch / "many")
        report("10,000 small dumps", ours := scan(many))
        self._against_upstream(many, ours)

    def check(self) -> None:
        for case in ("producer_consumer", "war_buffer"):
            one = copy_of(self._real / case, self._scratch / case)
            ours, reading = in_turns([*AUDITOR, "check", one], [*FLOOR, one])
            report(f"check {case}", ours, floor=reading)
            self._against_upstream(one, ours)

    def program(self) -> None:
        """Start-up is the time of the same check with the dump's own small program."""
        dump = copy_of(self._real / "war_buffer", self._scratch / "program")
        start_up = command("check", dump)
        inputs.grow_program(dump, 300_000_000, self._real / "producer_consumer" / "program.json")
        ours, loading = command("check", dump), run_once(sys.executable, "-c", _LOAD_JSON, dump)
        beyond = Timing(ours.seconds - start_up.seconds, ours.megabytes, 0)
        report("a 300 MB program.json, start-up aside", beyond, json_load=loading)

    def kernels(self) -> None:
        corpus = inputs.unpack_kernels(self._samples, self._scratch / "kernels")
        report("the kernel samples, unpacked", scan(corpus), floor=floor(corpus))

    def programs(self) -> None:
        corpus = inputs.unpack_kernels(self._samples, self._scratch / "programs")
        for program in corpus.rglob("program.json"):
            size = 25 * inputs.table_bytes(program.parent)
            inputs.grow_program(program.parent, size, self._real / "producer_consumer" / "program.json")
        loading = run_once(sys.executable, "-c", _LOAD_JSON, corpus)
        report("the same, with programs 25 times their tables", scan(corpus), floor=floor(corpus), json_load=loading)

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
            checkers = self._upstream.resolve() / "tools" / "runtime_verifier"
            theirs = run_once(sys.executable, "-m", "benchmarks.upstream", checkers, corpus)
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

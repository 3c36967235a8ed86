"""The targets of speed and memory, each beside what it is measured against."""

import shutil
import sys
import tempfile
from functools import cached_property
from pathlib import Path

import zstandard

from benchmarks import inputs
from benchmarks.timing import (
    AUDITOR,
    FLOOR,
    Timing,
    alternately,
    copies,
    link_tree,
    report,
    run_once,
    samples_parser,
    scan,
    warm_up,
)

PARTS = ("whole", "memory", "program", "tables", "small")
_LOAD_JSON = "import json, sys; json.load(open(sys.argv[1]))"


class Parts:
    """A method for each part."""

    def __init__(self, samples: Path, whole: Path | None, tables: Path | None, upstream: Path | None, scratch: Path):
        self._samples, self._upstream, self._scratch = samples, upstream, scratch
        self._given_whole, self._given_tables = whole, tables

    @cached_property
    def _whole(self) -> Path:
        return inputs.unpacked(self._given_whole or self._samples / "whole", self._scratch / "whole")

    @cached_property
    def _largest_program(self) -> Path:
        return max(self._whole.rglob("program.json"), key=lambda path: path.stat().st_size)

    def whole(self) -> None:
        ours, checked, floor = alternately(
            lambda: scan(self._whole, rules=(), repeats=1),
            lambda: run_once(*AUDITOR, "check", self._whole),
            lambda: run_once(*FLOOR, self._whole, "--programs"),
        )
        report("whole dumps, scan (most 1.2x)", ours, floor=floor)
        report("whole dumps, check", checked, floor=floor)

    def memory(self) -> None:
        compressed = link_tree(self._whole, self._scratch / "compressed")
        for program in list(compressed.rglob("program.json")):
            with program.open("rb") as plain, zstandard.open(f"{program}.zst", "wb") as packed:
                shutil.copyfileobj(plain, packed)
            program.unlink()
        archives = inputs.pack_each(self._whole, self._scratch / "archives")
        largest = self._largest_program.stat().st_size / 1e6
        for form, corpus in {"plain": self._whole, "program.json.zst": compressed, "each a .tar.zst": archives}.items():
            ours = scan(corpus, rules=(), repeats=1)
            report(f"memory, {form}: largest program {ours.megabytes - largest:+.0f} MB (most +300)", ours)

    def program(self) -> None:
        program = self._largest_program
        ours, loading = alternately(
            lambda: run_once(*AUDITOR, "check", program.parent),
            lambda: run_once(sys.executable, "-c", _LOAD_JSON, program),
            repeats=3,
        )
        report(f"check, a program of {program.stat().st_size / 1e6:.0f} MB (most 0.15x)", ours, json_load=loading)

    def tables(self) -> None:
        target = self._scratch / "tables"
        given = self._given_tables
        corpus = inputs.unpacked(given, target) if given else inputs.unpack_kernels(self._samples, target)
        ours, floor = alternately(lambda: scan(corpus, repeats=1), lambda: run_once(*FLOOR, corpus))
        report(f"{inputs.table_bytes(corpus) / 1e6:.0f} MB of tables (most 2x)", ours, floor=floor)

    def small(self) -> None:
        many = copies(inputs.small_dumps(self._samples / "runtime" / "real"), 10_000, self._scratch / "many")
        report("10,000 small dumps", ours := scan(many))
        if self._upstream:
            theirs = upstream(self._upstream, many)
            print(f"  upstream took {theirs.seconds:.2f} s: {theirs.seconds / ours.seconds:.2f}x ours (least 2.5x)")


def upstream(checkout: Path, corpus: Path) -> Timing:
    checkers = checkout.resolve() / "tools" / "runtime_verifier"
    return run_once(sys.executable, "-m", "benchmarks.upstream", checkers, corpus)


def main() -> None:
    parser = samples_parser(__doc__, PARTS)
    parser.add_argument("--whole", type=Path, help="other whole dumps than the samples, as folders or .tar.zst")
    parser.add_argument("--tables", type=Path, help="other dumps for the part `tables` than the kernel samples")
    parser.add_argument("--upstream", type=Path, help="a checkout of hicann/pypto")
    options = parser.parse_args()
    warm_up()
    with tempfile.TemporaryDirectory() as scratch:
        parts = Parts(options.samples, options.whole, options.tables, options.upstream, Path(scratch))
        for name in options.parts or PARTS:
            getattr(parts, name)()


if __name__ == "__main__":
    main()

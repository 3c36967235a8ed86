"""Runtime dumps against the read floor, and against upstream's checkers if a checkout is given."""

import sys
import tempfile
from pathlib import Path

from benchmarks import inputs
from benchmarks.timing import AUDITOR, Timing, copies, floor, median, report, run_once, samples_parser, scan
from tests.runtime.helpers import copy_of

PARTS = ("corpus", "large", "archives", "small", "check", "tenfold", "shapes")
_DECOMPRESS = (
    "import sys, pathlib, zstandard\n"
    "for path in pathlib.Path(sys.argv[1]).iterdir():\n"
    "    stream = zstandard.open(path)\n"
    "    while stream.read(1 << 20): pass"
)


def against_upstream(checkout: Path | None, corpus: Path, ours: Timing) -> None:
    """It is stopped once it has used 100 times our time."""
    if checkout:
        checkers = checkout.resolve() / "tools" / "runtime_verifier"
        theirs = run_once(sys.executable, "-m", "benchmarks.upstream", checkers, corpus, limit=100 * ours.seconds)
        state = "stopped unfinished after" if theirs.was_stopped else "took"
        ratio = theirs.seconds / ours.seconds
        print(f"  upstream {state} {theirs.seconds:.2f} s and {theirs.megabytes:.0f} MB: {ratio:.2f}x ours")
        for written in corpus.rglob("dep_check_report.csv"):
            written.unlink()


def main() -> None:
    parser = samples_parser(__doc__, PARTS)
    parser.add_argument("--upstream", type=Path, help="a checkout of hicann/pypto")
    options = parser.parse_args()
    parts = options.parts or PARTS

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        corpus = inputs.unpack_real(options.samples, scratch / "real")
        scan(corpus, repeats=1)  # compiles the routines and fills the page cache
        if "corpus" in parts:
            report("the real samples, unpacked", ours := scan(corpus), floor=floor(corpus))
            against_upstream(options.upstream, corpus, ours)
        if "large" in parts:
            for dump in sorted(filter(Path.is_dir, corpus.iterdir()), key=inputs.table_bytes):
                if (size := inputs.table_bytes(dump)) > 10e6:
                    report(f"{dump.name} ({size / 1e6:.0f} MB)", scan(dump), floor=floor(dump))
        if "archives" in parts:
            packed = inputs.pack_each(corpus, scratch / "packed")
            allowance = (
                scan(corpus).seconds + median(lambda: run_once(sys.executable, "-c", _DECOMPRESS, packed)).seconds
            )
            report("the real samples, as .tar.zst", scan(packed), unpacked_plus_decompressing=Timing(allowance, 0, 0))
        if "small" in parts:
            many = copies(inputs.small_dumps(corpus), 10_000, scratch / "many")
            report("10,000 small dumps", ours := scan(many), floor=floor(many, repeats=1))
            against_upstream(options.upstream, many, ours)
        if "check" in parts:
            for case in ("producer_consumer", "war_buffer"):
                one = copy_of(corpus / case, scratch / case)
                report(
                    f"check {case}",
                    ours := median(lambda one=one: run_once(*AUDITOR, "check", one), 7),
                    floor=floor(one, 7),
                )
                against_upstream(options.upstream, one, ours)
        if "tenfold" in parts:
            once = scan(corpus / "up_gdr_parallel_xlarge")
            tenfold = inputs.lengthened(corpus / "up_gdr_parallel_xlarge", 10, scratch / "tenfold")
            report(f"ten times the largest dump ({once.megabytes:.0f} MB once)", scan(tenfold, repeats=1), once=once)
        if "shapes" in parts:
            for title, build in inputs.HARD_SHAPES.items():
                tenth, whole = (scan(build(count).save(scratch / f"{title} {count}")) for count in (5000, 50_000))
                report(f"50,000 {title}", whole, a_tenth_of_them=tenth)


if __name__ == "__main__":
    main()

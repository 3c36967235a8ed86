"""Large corpora, long listings and many findings, all generated. `sizing` prints what a large night costs."""

import os
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from benchmarks import inputs
from benchmarks.timing import AUDITOR, REPOSITORY, RUNTIME, Timing, run_once, samples_parser
from tests.runtime.builder import OUT, Builder, write
from tests.runtime.helpers import copy_of
from tests.scanning.buckets import Bucket
from tests.scanning.web import serving
from tests.support import isolate_from_real_services

PARTS = ("growth", "listing", "nights", "findings", "sizing")


def scan_generated(dumps: Path, count: int, store: Path) -> Timing:
    paths = os.pathsep.join(map(str, (REPOSITORY / "benchmarks" / "generated", REPOSITORY)))
    env = os.environ | {"PYTHONPATH": paths, "GENERATED_FROM": str(dumps)}
    timing = run_once(*AUDITOR, "scan", f"generated://{count}", "--out", store, *RUNTIME, env=env)
    assert rows_in(store, "traces") % count == 0
    return timing


def rows_in(store: Path, table: str) -> int:
    return int(pl.scan_parquet(store / table).select(pl.len()).collect().item())


def growth(dumps: Path, scratch: Path, most: int) -> None:
    """The processor time of the scan's own process is all that cannot be shared."""
    scan_generated(dumps, 5000, scratch / "warm")  # compiles the routines
    count, last = 10_000, None
    while count <= most:
        now = scan_generated(dumps, count, scratch / str(count))
        print(f"{count:>10,} traces {now.seconds:6.1f} s; own process {now.own_megabytes:.0f} MB", end="")
        print(f" and {now.own_processor_seconds:.1f} processor seconds; any process {now.megabytes:.0f} MB (most 800)")
        if last:
            bound = " (most 60)" * (count == 100_000)
            print(f"{'':11}{now.seconds / last.seconds:.1f}x the time (most 11); own process", end="")
            print(f" {now.own_megabytes - last.own_megabytes:+.0f} MB{bound}", end="")
            if last.child_megabytes:  # a smaller job is audited in the scan's own process
                serial = (now.own_processor_seconds - last.own_processor_seconds) / (0.9 * count)
                print(f" and {serial * 1e6:.1f} µs for each further trace (most 10)", end="")
            print(flush=True)
        count, last = 10 * count, now


def contents_of(dump: Path) -> dict[str, bytes]:
    return {str(path.relative_to(dump)): path.read_bytes() for path in dump.rglob("*") if path.is_file()}


def listing(dump: Path, scratch: Path) -> None:
    files = contents_of(dump)
    count, result = -(-200_000 // len(files)), scratch / "seconds"

    def seconds(way: str, folder: str) -> float:
        keys = (f"{folder.format(number, number // 100)}/{name}" for number in range(count) for name in files)
        with serving(Bucket(dict.fromkeys(keys, b"x"), delay=0.05)) as url:
            run_once(
                sys.executable,
                "-m",
                "benchmarks.listing",
                way,
                count,
                result,
                env=os.environ | {"AWS_ENDPOINT_URL": url},
            )
        return float(result.read_text())

    shapes = {"many prefixes": "{1:03}/{0:05}", "one flat prefix": "{0:05}", "deep folders": "a/b/{1:03}/c/d/{0:05}"}
    paged = seconds("s3fs", shapes["many prefixes"])
    print(f"Listing 200,000 objects at 50 ms a request: s3fs takes {paged:.1f} s, page after page")
    for shape, folder in shapes.items():
        ours = seconds("ours", folder)
        print(f"  {shape:16}{ours:5.1f} s on two workers, {paged / ours:.1f}x as fast", flush=True)


def nights(dump: Path, scratch: Path) -> None:
    files, now = contents_of(dump), datetime.now(UTC)

    def requests(count: int, form: str) -> int:
        folders = (f"{now - timedelta(days=age):{form}}/case-{case}" for age in range(count) for case in range(20))
        bucket = Bucket({f"{folder}/{name}": data for folder in folders for name, data in files.items()})
        with serving(bucket) as url, tempfile.TemporaryDirectory(dir=scratch) as store:
            command = *AUDITOR, "scan", "s3://dumps", "--out", store, "--since", "14d"
            run_once(*command, env=os.environ | {"AWS_ENDPOINT_URL": url})
        return len(bucket.requests)

    for form in ("%Y-%m-%d", "%Y/%m/%d"):
        year, fortnight = requests(365, form), requests(14, form)
        print(
            f"365 nights as {now:{form}}, since 14d: {year:,} requests, {year / fortnight:.2f}x those of 14 (most 1.2)"
        )


def findings(scratch: Path, most: int) -> None:
    dump = Builder()
    for sequence in range(100):
        dump.task(write(OUT), root=0)
        dump.task(write(OUT), root=1)
        dump.next_sequence() if sequence < 99 else None
    dump.save(scratch / "racy" / "dump")
    last = None
    for count in (most // 10, most):
        now = scan_generated(scratch / "racy", count // 100, store := scratch / f"findings-{count}")
        rows, growth = rows_in(store, "violations"), f", {now.seconds / last.seconds:.1f}x the time" if last else ""
        print(f"{rows:>10,} findings {now.seconds:6.1f} s{growth}; own process {now.own_megabytes:.0f} MB", end="")
        print(f"; any process {now.megabytes:.0f} MB (most 600)", flush=True)
        last = now


def sizing(dumps: Path, samples: Path, scratch: Path) -> None:
    """Each cost is the difference between two jobs, so that starting up is no part of it."""
    counts = 20_000, 100_000
    few, many, few_again, many_again = (
        scan_generated(dumps, count, scratch / f"sized-{count}") for count in counts * 2
    )
    more = counts[1] - counts[0]
    own = (many.own_processor_seconds - few.own_processor_seconds) / more
    each = (many.processor_seconds - few.processor_seconds) / more - own
    unchanged = (many_again.processor_seconds - few_again.processor_seconds) / more - own
    stored = sum(path.stat().st_size for path in (scratch / f"sized-{counts[1]}").rglob("*.parquet")) / (2 * counts[1])

    large = scratch / "large"
    for dump in inputs.unpack_real(samples, scratch / "real").iterdir():
        if inputs.table_bytes(dump) > 1 << 20:
            copy_of(dump, large / dump.name)
    count, size = len(os.listdir(large)), inputs.table_bytes(large)
    less, more_bytes = (scan_generated(large, times * count, scratch / f"large-{times}") for times in (3, 5))
    per_byte = (more_bytes.processor_seconds - less.processor_seconds) / (2 * size)

    traces, workers, each_bytes = 10_000_000, 100, 10e6
    print("| Cost | Per unit | Ten million traces, 100 workers |\n|---|---|---|")
    for name, unit, total in (
        ("Listing and auditing a small dump", f"{each * 1e3:.2f} core-ms", each * traces / workers),
        ("Auditing bytes", f"{per_byte * 1e9:.1f} core-seconds a GB", per_byte * each_bytes * traces / workers),
        ("Listing and reusing an unchanged dump", f"{unchanged * 1e3:.2f} core-ms", unchanged * traces / workers),
        ("The scan's own process", f"{own * 1e6:.1f} µs a trace", own * traces),
    ):
        print(f"| {name} | {unit} | {total / 60:.1f} min |")
    print(f"| The store | {stored:.0f} bytes a trace | {stored * traces / 1e9:.1f} GB a run |")


def main() -> None:
    parser = samples_parser(__doc__, PARTS)
    parser.add_argument("--most", type=int, default=1_000_000, help="the most traces, or findings")
    options = parser.parse_args()
    isolate_from_real_services()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        small = inputs.small_dumps(options.samples / "runtime" / "real")
        dumps = scratch / "small"
        for dump in small:
            copy_of(dump, dumps / dump.name)
        runs = {
            "growth": lambda: growth(dumps, scratch, options.most),
            "listing": lambda: listing(small[0], scratch),
            "nights": lambda: nights(small[0], scratch),
            "findings": lambda: findings(scratch, options.most),
            "sizing": lambda: sizing(dumps, options.samples, scratch),
        }
        for part in options.parts or PARTS:
            runs[part]()


if __name__ == "__main__":
    main()

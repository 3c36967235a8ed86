"""Nightly use: rescans, object storage with latency, and more workers. Needs `minio` on PATH."""

import asyncio
import os
import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path

from benchmarks import inputs
from benchmarks.timing import AUDITOR, RUNTIME, Timing, copies, median, report, run_once, samples_parser, scan
from tests.scanning.servers import Minio, free_port
from tests.support import isolate_from_real_services

PARTS = ("rescan", "s3", "workers")
_LIST_AND_COPY = (
    "import sys, shutil, tempfile, fsspec\n"
    "fsspec.filesystem('file').find(sys.argv[1], detail=True)\n"
    "with tempfile.TemporaryDirectory() as copy: shutil.copytree(sys.argv[2], copy, dirs_exist_ok=True)"
)


def rescan(many: Path, scratch: Path, one: Path) -> None:
    command = *AUDITOR, "scan", many, "--out", scratch / "store", *RUNTIME
    run_once(*command)
    baseline = median(lambda: run_once(sys.executable, "-c", _LIST_AND_COPY, many, scratch / "store"))
    allowance = Timing(2 * baseline.seconds + scan(one).seconds, 0, 0)
    report(
        "rescan of 10,000 unchanged dumps", median(lambda: run_once(*command)), twice_listing_plus_start_up=allowance
    )


def delayed(port: int, seconds: float) -> int:
    """The port of a loopback proxy that holds back each request."""

    async def relay(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
        while data := await source.read(1 << 20):
            await asyncio.sleep(delay)
            sink.write(data)
        sink.close()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(relay(reader, requests, seconds), relay(answers, writer, 0), return_exceptions=True)

    loop, own_port = asyncio.new_event_loop(), free_port()
    loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", own_port, backlog=1024))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return own_port


def on_s3(dumps: list[Path], scratch: Path) -> None:
    import s3fs

    corpus, server = copies(dumps, 1000, scratch / "upload"), Minio(scratch)
    try:
        direct = s3fs.S3FileSystem(endpoint_url=server.endpoint)
        direct.mkdir("dumps")
        tables = [path for path in corpus.rglob("*") if path.suffix in (".csv", ".txt")]
        direct.put(str(corpus) + "/", "dumps", recursive=True, batch_size=16)
        slow = f"http://127.0.0.1:{delayed(int(server.endpoint.rpartition(':')[2]), 0.02)}"
        remote, started = s3fs.S3FileSystem(endpoint_url=slow), time.perf_counter()
        for path in tables[::10]:
            remote.cat_file(f"dumps/{path.relative_to(corpus)}")
        one_by_one = Timing(10 * (time.perf_counter() - started), 0, 0)
        ours = scan("s3://dumps", env=os.environ | {"AWS_ENDPOINT_URL": slow})
        report("1,000 small dumps on S3, 20 ms a request", ours, one_by_one_from_a_tenth=one_by_one)
    finally:
        server.stop()


def main() -> None:
    options = samples_parser(__doc__, PARTS).parse_args()
    parts = options.parts or PARTS
    isolate_from_real_services()

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        corpus = inputs.unpack_real(options.samples, scratch / "real")
        scan(corpus, repeats=1)  # compiles the routines and fills the page cache
        small = inputs.small_dumps(corpus)
        many = copies(small, 10_000, scratch / "many") if "rescan" in parts else scratch
        if "rescan" in parts:
            rescan(many, scratch, small[0])
        if "s3" in parts:
            on_s3(small, scratch)
        if "workers" in parts:
            large = copies([corpus], 10, scratch / "large")
            one, two = (scan(large, "--workers", workers, repeats=1) for workers in (1, 2))
            report("ten times the real samples, one worker", one, two_workers=two)
            shutil.rmtree(large)


if __name__ == "__main__":
    main()

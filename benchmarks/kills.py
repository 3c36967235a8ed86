"""What a kill costs a scan of S3 on a dask cluster. Each must end with the same rows. Needs `minio` on PATH."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import auditor
from benchmarks import inputs
from benchmarks.timing import AUDITOR, REPOSITORY, copies, samples_parser
from tests.scanning.servers import Cluster, Minio, stop, wait_for
from tests.support import comparable, isolate_from_real_services

PARTS = ("client", "worker", "scheduler", "s3")
_DUMPS = 150


def scan_through(kill: Callable[[subprocess.Popen, Cluster], object], folder: Path) -> float:
    """The seconds until a scan has finished. It is run again, on a new cluster if need be, if the kill ended it."""
    folder.mkdir()
    store = folder / "store"

    def start(cluster: Cluster) -> subprocess.Popen:
        command = [*AUDITOR, "scan", "s3://dumps", "--out", store, "--scheduler", cluster.address]
        return subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    with Cluster(folder) as cluster:
        started, first = time.perf_counter(), start(cluster)
        wait_for(lambda: list(store.glob("_work/*/*.part")))
        kill(first, cluster)
        if first.wait() < 0:
            start(cluster).wait()
    if first.returncode == 2:
        (folder / "again").mkdir()
        with Cluster(folder / "again") as cluster:
            start(cluster).wait()
    return time.perf_counter() - started


def main() -> None:
    import s3fs

    options = samples_parser(__doc__, PARTS).parse_args()
    isolate_from_real_services()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        corpus = copies(inputs.small_dumps(options.samples / "runtime" / "real"), _DUMPS, scratch / "dumps")
        expected, server = comparable(auditor.check(corpus), "trace"), Minio(scratch)
        kills: dict[str, Callable[[subprocess.Popen, Cluster], object]] = {
            "nothing": lambda *_: None,
            "client": lambda client, _: stop(client),
            "worker": lambda _, cluster: cluster.kill_a_worker(),
            "scheduler": lambda _, cluster: cluster.kill_the_scheduler(),
            "s3": lambda *_: (server.stop(), time.sleep(5), server.start()),
        }
        try:
            os.environ["AWS_ENDPOINT_URL"] = server.endpoint
            (fs := s3fs.S3FileSystem()).mkdir("dumps")
            fs.put(f"{corpus}/", "dumps", recursive=True, batch_size=16)
            seconds = {}
            for part in ("nothing", *(options.parts or PARTS)):
                seconds[part] = scan_through(kills[part], scratch / part)
                if comparable(auditor.open_store(scratch / part / "store").run(), "trace") != expected:
                    raise RuntimeError(f"the rows differ after a kill of the {part}")
                ratio = seconds[part] / seconds["nothing"]
                print(f"killing {part:10}{seconds[part]:6.1f} s, {ratio:.1f}x the time; the same rows", flush=True)
        finally:
            server.stop()


if __name__ == "__main__":
    main()

"""Lists `s3://dumps` as a scan does, or with s3fs, and writes the seconds to a file. `benchmarks.scale` runs it."""

import sys
import time
from contextlib import closing
from pathlib import Path

from auditor.kinds.registry import RULES, finder_for
from auditor.scanning.driver import Driver
from auditor.scanning.executors.cluster import ClusterPool
from auditor.scanning.executors.pool import Pool
from auditor.scanning.progress import Progress
from auditor.scanning.shards import Ticket
from auditor.scanning.steps import Job, Receipt
from auditor.settings import load_settings
from auditor.sources.source import open_sources


class OnlyListing(Driver):
    def _run_shard(self, pool: Pool, ticket: Ticket) -> list[Receipt]:
        return []


def timed(pool: Pool | None) -> tuple[float, int]:
    """The seconds, and the dumps that were found."""
    finder = finder_for(RULES)
    [source] = open_sources(["s3://dumps"], finder, finder.selection)
    driver, started = OnlyListing(Job(load_settings()), None, [source], Progress()), time.perf_counter()
    if pool:
        driver.run(pool)
    count = driver.tally.items if pool else sum(key.endswith("dyn_topo.txt") for key in source.fs.find("dumps"))
    return time.perf_counter() - started, count


def main(way: str, expected: str, result: str) -> None:
    if way == "s3fs":
        seconds, count = timed(None)
    else:
        with closing(ClusterPool(2, None, None, 600, 60)) as pool:
            timed(pool)  # the workers import and connect
            seconds, count = timed(pool)
    assert count == int(expected), count
    Path(result).write_text(str(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])

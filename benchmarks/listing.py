"""Lists `s3://dumps` as a scan does, or with s3fs, and writes the seconds to a file. `benchmarks.scale` runs it."""

import sys
import time
from contextlib import closing
from pathlib import Path

from auditor.kinds.registry import RULES, finder_for
from auditor.scanning.driver import Driver
from auditor.scanning.executors.base import Chain, Executor
from auditor.scanning.executors.local import LocalExecutor
from auditor.scanning.progress import Progress
from auditor.scanning.shards import PlannedShard
from auditor.scanning.steps import Job
from auditor.settings import load_settings
from auditor.sources.source import open_sources


class OnlyListing(Driver):
    def _audit(self, shard: PlannedShard, workers: int) -> Chain:
        self.tally.audited += shard.count
        yield from ()


def timed(executor: Executor | None) -> tuple[float, int]:
    """The seconds, and the dumps that were found."""
    finder = finder_for(RULES)
    [source] = open_sources(["s3://dumps"], finder, finder.selection)
    job = Job(load_settings(select=["write-write-race"]))
    driver, started = OnlyListing(job, None, [source], Progress()), time.perf_counter()
    if executor:
        driver.run(executor)
    count = driver.tally.audited if executor else sum(key.endswith("dyn_topo.txt") for key in source.fs.find("dumps"))
    return time.perf_counter() - started, count


def main(way: str, expected: str, result: str) -> None:
    if way == "s3fs":
        seconds, count = timed(None)
    else:
        with closing(LocalExecutor(0, 2, load_settings())) as executor:
            timed(executor)  # the workers import and connect
            seconds, count = timed(executor)
    assert count == int(expected), count
    Path(result).write_text(str(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])

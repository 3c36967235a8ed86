"""Runs upstream's two checkers on every dump under a folder, imported once into a pool of processes.

They write a report into each dump, so give them copies.
"""

import contextlib
import importlib
import logging
import multiprocessing
import os
import resource
import sys
from pathlib import Path


def load(checkers: str) -> None:
    sys.path.insert(0, checkers)
    logging.disable()
    resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))  # on a deep graph they would fill the machine
    sys.stdout = open(os.devnull, "w")  # noqa: SIM115


def run(job: tuple[str, str]) -> None:
    checker, dump = job
    sys.argv = [checker, dump]
    with contextlib.suppress(Exception):  # a crash is one of their answers
        importlib.import_module(checker).main()


if __name__ == "__main__":
    checkers, corpus = sys.argv[1:]
    dumps = sorted(str(path.parent) for path in Path(corpus).rglob("dyn_topo.txt"))
    jobs = [(checker, dump) for dump in dumps for checker in ("verify_dep_correctness", "memory_overlap_check")]
    with multiprocessing.Pool(len(os.sched_getaffinity(0)), load, (checkers,)) as pool:
        pool.map(run, jobs, chunksize=max(1, len(jobs) // 200))

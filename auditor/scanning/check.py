"""A check from start to end: on this machine, and without a store."""

import time
from collections.abc import Sequence

import polars as pl

from auditor.scanning.driver import Driver
from auditor.scanning.job import open_all, record_of, require_traces
from auditor.scanning.pools import run_here
from auditor.scanning.progress import Progress
from auditor.scanning.steps import Job
from auditor.settings import Settings
from auditor.store.schema import SCHEMAS, Tables, in_order
from auditor.triage.judgement import judge
from auditor.triage.results import Results


def check_sources(given: Sequence[str], settings: Settings, progress: Progress) -> Results:
    started, sources = time.time(), open_all(given, settings)
    driver = Driver(Job(settings), None, sources, progress)
    run_here(driver, settings)
    require_traces(driver, sources, settings)
    frames = {table: [SCHEMAS[table].to_frame()] for table in Tables._fields}
    for receipt in driver.receipts:
        for table, rows in receipt.rows:
            frames[table].append(rows)
    tables = {table: in_order(pl.concat(own)).lazy() for table, own in frames.items()}
    return judge(tables, record_of(given, settings, started))

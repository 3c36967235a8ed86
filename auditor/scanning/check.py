"""A check from start to end: on this machine, and without a store."""

import time
from collections.abc import Sequence
from contextlib import closing

from auditor.scanning.driver import Driver
from auditor.scanning.executors.choice import local_executor
from auditor.scanning.job import open_all, record_of, require_traces
from auditor.scanning.progress import Progress
from auditor.scanning.steps import Job
from auditor.settings import Settings
from auditor.store.merge import merge_rows
from auditor.store.schema import AUDIT_TABLES, SCHEMAS
from auditor.triage.judgement import judge
from auditor.triage.results import Results


def check_sources(given: Sequence[str], settings: Settings, progress: Progress) -> Results:
    started, sources = time.time(), open_all(given, settings)
    driver = Driver(Job(settings), None, sources, progress)
    with closing(local_executor(driver, settings)) as executor:
        driver.run(executor)
    require_traces(driver, sources, settings)
    frames = {table: [SCHEMAS[table].to_frame()] for table in AUDIT_TABLES}
    for result in driver.results:
        for table, rows in result.rows:
            frames[table].append(rows)
    tables = {table: merge_rows(own).lazy() for table, own in frames.items()}
    return judge(tables, record_of(given, settings, started))

"""The one fact of a dump's record that a finding can rest on: which arguments share memory."""

from datetime import UTC, datetime

from auditor.core.extractor import Files
from auditor.core.records import DUMP_RECORD, DumpRecord, RecordedTest, Run, SharedArgument, record_bytes

_NO_TIME = datetime(2000, 1, 1, tzinfo=UTC)


def bare_record(shared: list[SharedArgument]) -> Files:
    run, test = Run(id="extract", started=_NO_TIME), RecordedTest(case="extract")
    return {DUMP_RECORD: record_bytes(DumpRecord(run=run, test=test, time=_NO_TIME, shared=shared))} if shared else {}

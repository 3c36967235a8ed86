from datetime import UTC, datetime

import pytest

from auditor.core.records import DumpRecord, RecordedTest, Run, read_dump_record, record_bytes
from auditor.errors import UnreadableError
from auditor.io.files import HeldFile

NOW = datetime(2027, 1, 2, 7, 42, tzinfo=UTC)
RECORD = DumpRecord(run=Run(id="1", started=NOW), test=RecordedTest(case="t.py::test_é", dumps=1), time=NOW)


def read(data):
    return read_dump_record(HeldFile(len(data), 0, data))


def test_a_record_is_read_as_written_also_when_saved_again_or_with_more_fields():
    data = record_bytes(RECORD)
    assert read(data) == read(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")) == RECORD
    assert read(data.replace(b"{", b'{"later": 1,', 1)) == RECORD


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [(b'"format": 1', b'"format": 2', "has format 2"), (b":00Z", b":00", "timezone"), (b"[]\n}", b"", "cut short")],
)
def test_a_record_that_cannot_be_trusted_is_refused(old, new, complaint):
    with pytest.raises(UnreadableError, match=f"auditor_dump.json.*{complaint}"):
        read(record_bytes(RECORD).replace(old, new))

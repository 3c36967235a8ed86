"""The record's format, and what a run writes into it."""

import shutil
import subprocess
from datetime import UTC, datetime

import pytest

import auditor
from auditor.core.records import DumpRecord, RecordedTest, Run, read_dump_record, record_bytes
from auditor.errors import UnreadableError
from auditor.io.files import HeldFile
from tests.capture.conftest import GOOD, records, run_record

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


def test_each_test_is_recorded_with_its_outcome_and_dumps(write, python, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Shanghai")
    write(
        "test_k.py",
        f"""
        import pytest
        @pytest.fixture
        def untidy(): yield; raise OSError
        def test_passed(): {GOOD}; pypto.jit("atomic_add")()
        def test_failed(untidy): {GOOD}
        def test_skipped(): pytest.skip()
        @pytest.mark.xfail
        def test_xfailed(): assert False
        def test_unfinished(): os._exit(0)
        """,
    )
    ran = auditor.run([python, "-m", "pytest"], labels={"soc": "910b"})
    record = run_record(ran)
    assert all(test.case == f"test_k.py::test_{test.outcome}" for test in record.tests)
    dumps = {test.outcome: test.dumps for test in record.tests}
    assert dumps == {"passed": 2, "failed": 1, "skipped": 0, "xfailed": 0, "unfinished": 0}
    assert (ran.exit_code, record.run.labels["soc"]) == (3, "910b")
    assert all(dump.run == record.run and dump.test in record.tests for dump in records(ran))
    assert all(abs((dump.time - record.finished).total_seconds()) < 600 for dump in records(ran))
    packed = auditor.check(shutil.make_archive("packed", "gztar", ran.dumps))
    assert (packed.exit_code, "test_unfinished did not finish" in str(packed.traces["reason"].to_list())) == (3, True)


def test_only_an_unchanged_work_tree_is_its_commit(write, python):
    def build(**labels):
        run = run_record(auditor.run([python, "model.py"], labels=labels)).run
        return run.labels["commit"].replace(run.id, "ID"), run.commit_time

    def git(arguments):
        user = "-c user.name=n -c user.email=n@example.com"
        command = f"GIT_COMMITTER_DATE=2027-01-02T15:42:00+08:00 git {user} {arguments}"
        return subprocess.check_output(command, shell=True, text=True).strip()

    write("model.py", GOOD)
    assert build() == ("none+ID", None)
    git("init -q"), git("add model.py"), git("commit -qm first")
    commit = git("rev-parse HEAD")
    assert build() == (commit, NOW)
    assert (build(commit=commit[:8]), build(commit="v2")) == ((commit[:8], NOW), ("v2", None))
    write("kernels/new.py", "")
    assert build() == (f"{commit[:12]}+ID", None)
    git("add kernels")
    assert build() == (f"{commit[:12]}+ID", None)

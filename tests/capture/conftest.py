import os
import textwrap
from pathlib import Path

import msgspec
import pytest

from auditor.core.records import DUMP_RECORD, RUN_RECORD, DumpRecord, RunRecord
from tests.support import EXAMPLES, REPOSITORY, require

STAND_IN = Path(__file__).parent / "stand_in"
GOOD, RACY = 'pypto.jit("producer_consumer")()', 'pypto.jit("war_buffer")()'


def user_python(name="user-python"):
    """A Python with pytest, pytest-forked and xdist, and nothing of ours."""
    python = REPOSITORY / ".tools" / name / "bin" / "python"
    require(python.exists(), f"no {python}; `.ci/run` makes it")
    return str(python)


@pytest.fixture
def python():
    return user_python()


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Enters a kernel author's folder, and writes files there."""
    for name in [name for name in os.environ if name.startswith(("PYTEST_", "TILE_FWK_", "ASCEND_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHONPATH", str(STAND_IN))
    monkeypatch.setenv("STAND_IN_EXAMPLES", str(EXAMPLES))
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("import os, sys, pypto\n" + textwrap.dedent(text))

    return write


def verdicts(ran):
    return sorted(ran.results.traces.filter(kind="runtime")["case", "verdict"].rows())


def records(ran):
    return [msgspec.json.decode(file.read_bytes(), type=DumpRecord) for file in sorted(ran.dumps.rglob(DUMP_RECORD))]


def run_record(ran):
    return msgspec.json.decode((ran.dumps / RUN_RECORD).read_bytes(), type=RunRecord)

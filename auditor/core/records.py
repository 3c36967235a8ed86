"""The record that `auditor run` writes beside its dumps: who made them, from which code, and what was lost.

    20270102_154200_123456/auditor_run.json                            a RunRecord
    20270102_154200_123456/case=TEST/output_.../auditor_dump.json      a DumpRecord

Each dump's file repeats what is known of the run, so a dump can be packed, moved or scanned by itself.
A field with a default may be added freely. Any other change needs a new `FORMAT`.
"""

from datetime import datetime
from typing import Annotated, Literal, TypeVar

from msgspec import Meta, Struct, json

from auditor.errors import UnreadableError
from auditor.io.files import File
from auditor.io.jsonfile import decode

RUN_RECORD = "auditor_run.json"
DUMP_RECORD = "auditor_dump.json"
# An empty file beside a kernel that was never launched. Traces are found by names alone, so no field could say this.
ONLY_COMPILED = "auditor_only_compiled"
FORMAT = 1

Time = Annotated[datetime, Meta(tz=True)]
Count = Annotated[int, Meta(ge=0, lt=1 << 62)]
Position = Annotated[int, Meta(ge=0, lt=1024)]
# Only `passed` says that a test ran to its end. `xfailed` failed as it was expected to.
TestOutcome = Literal["passed", "failed", "xfailed", "skipped", "unfinished"]


class Run(Struct, frozen=True, kw_only=True):
    """One `auditor run`.

    `labels` are the user's, with `pypto` for its version and `commit` for the build. Unless the user states that label,
    it is git's hash in an unchanged work tree. Otherwise it ends in the run's `id`, so that the run is a build of its
    own, and `commit_time` is None.
    """

    id: str
    started: Time
    labels: dict[str, str] = {}
    commit_time: Time | None = None
    no_device: bool = False


class RecordedTest(Struct, frozen=True, kw_only=True):
    """A test, or whatever else a kernel ran in: a script, a shared fixture, or a module as it was imported.

    Those others have no `outcome`. `dumps` counts the `output_*` folders that it made, also any that were lost.
    """

    case: str
    outcome: TestOutcome | None = None
    dumps: Count = 0


class SharedArgument(Struct, frozen=True, kw_only=True):
    """A tensor argument that starts `offset` bytes into the memory of the argument `owner`.

    Arguments count from 0. Of those that overlap, the one that starts first owns the others.
    """

    argument: Position
    name: str
    owner: Position
    owner_name: str
    offset: Annotated[int, Meta(ge=0, lt=1 << 45)]


class DumpRecord(Struct, frozen=True, kw_only=True):
    """One `output_*` folder. `shared` holds for each of its launches. With `gaps`, it may only look whole."""

    format: int = FORMAT
    run: Run
    test: RecordedTest
    time: Time
    shared: list[SharedArgument] = []
    gaps: list[str] = []


class RunRecord(Struct, frozen=True, kw_only=True):
    """A whole run. `tests` also has those that dumped nothing.

    Each of the `gaps` is a sentence on something that went unchecked, so a run with any is not clean. The file is first
    written before the command starts, with no `finished` and a gap that says so.
    """

    format: int = FORMAT
    run: Run
    finished: Time | None = None
    tests: list[RecordedTest] = []
    gaps: list[str] = []


class _Versioned(Struct):
    format: int


Record = TypeVar("Record", RunRecord, DumpRecord)


def read_run_record(file: File) -> RunRecord:
    """Raises `UnreadableError` if it is damaged, or of a later format."""
    return _read(file, RUN_RECORD, RunRecord)


def read_dump_record(file: File) -> DumpRecord:
    """Raises `UnreadableError` if it is damaged, or of a later format."""
    return _read(file, DUMP_RECORD, DumpRecord)


def record_bytes(record: RunRecord | DumpRecord) -> bytes:
    return json.format(json.encode(record)) + b"\n"


def _read(file: File, name: str, schema: type[Record]) -> Record:
    if (found := decode(file, name, _Versioned).format) != FORMAT:
        raise UnreadableError(f"{name}: has format {found}, and this auditor reads format {FORMAT}; upgrade it")
    return decode(file, name, schema)

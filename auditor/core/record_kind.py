"""The record of a run as a kind of trace, so that a scan finds it wherever it finds dumps."""

from collections.abc import Collection, Iterator, Sequence

from auditor.core.findings import Outcome
from auditor.core.kind import Kind, Trace, Tree
from auditor.core.records import DUMP_RECORD, RUN_RECORD, DumpRecord, RunRecord, read_dump_record, read_run_record


class RecordKind(Kind):
    """It has no rules, and gets a row in `traces` only if the run left something unchecked."""

    name = "record"
    rules = ()
    coverage = ""

    def wants(self, file_name: str) -> bool:
        return file_name in (RUN_RECORD, DUMP_RECORD)

    def recognise(self, tree: Tree) -> Iterator[Trace]:
        for folder, files in tree.items():
            if RUN_RECORD in files:
                yield Trace(self.name, folder, {RUN_RECORD: files[RUN_RECORD]})

    def audit(self, traces: Sequence[Trace], rules: Collection[str]) -> list[Outcome]:
        return [Outcome() for _ in traces]


KIND = RecordKind()


def add_record(trace: Trace, tree: Tree) -> None:
    """Gives a trace the record of the `output_*` folder that it is, or lies in."""
    folder = trace.path
    while DUMP_RECORD not in tree.get(folder, ()):
        if not folder:
            return
        folder = folder.rpartition("/")[0]
    trace.extras = trace.extras | {DUMP_RECORD: tree[folder][DUMP_RECORD]}


def record_of(trace: Trace) -> RunRecord | DumpRecord | None:
    """Raises `UnreadableError` if it is damaged."""
    if trace.kind == KIND.name:
        return read_run_record(trace.files[RUN_RECORD])
    return read_dump_record(trace.extras[DUMP_RECORD]) if DUMP_RECORD in trace.extras else None

"""The program kind, as a scan sees it."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from auditor.core.evidence import Evidence
from auditor.core.figures import Pipes
from auditor.core.findings import Outcome
from auditor.core.kind import Kind, Trace, Tree
from auditor.kinds.function_names import lasting_function
from auditor.kinds.program.rules import RULES
from auditor.kinds.program_file import PROGRAM

if TYPE_CHECKING:
    from auditor.core.extractor import Extractor


class ProgramKind(Kind):
    """A trace has the path of its folder, and so the case of the runtime dump beside it."""

    name = "program"
    coverage = "A clean program covers the pipes, flags and buffers inside each task, not the inside of an op."
    rules = RULES
    bytes_per_second = 500e6

    def wants(self, file_name: str) -> bool:
        return file_name.lower() == PROGRAM

    def recognise(self, tree: Tree) -> Iterator[Trace]:
        for folder, files in tree.items():
            if file := {name.lower(): file for name, file in files.items()}.get(PROGRAM):
                yield Trace(self.name, folder, {PROGRAM: file})

    def loops_of(self, evidence: Evidence) -> set[str]:
        """A kernel's loops differ only by counters that change between builds, so the opcodes help."""
        if not isinstance(figure := evidence.figure, Pipes):
            return set()
        loop = lasting_function(figure.leaf.rpartition("_leaf")[0])
        return {f"{loop}:{figure.steps[row]['opcode']}" for row in figure.marked}

    def extractor(self, trace: Trace) -> "Extractor":
        from auditor.kinds.program.extractor import ProgramExtractor

        return ProgramExtractor(trace)

    def audit(self, traces: Sequence[Trace], rules: Collection[str]) -> list[Outcome]:
        from auditor.kinds.program.audit import audit_programs

        return audit_programs(traces, list(RULES.only(rules)))


KIND = ProgramKind()

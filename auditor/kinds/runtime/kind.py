"""The runtime kind, as a scan sees it."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.core.findings import Outcome
from auditor.core.kind import DivisibleKind, Trace, Tree
from auditor.kinds.function_names import lasting_function
from auditor.kinds.runtime.layout import dumps_in, is_dump_file, is_part_of_dump
from auditor.kinds.runtime.rules import RULES

if TYPE_CHECKING:
    from auditor.core.extractor import Extractor
    from auditor.core.inspector import Inspector
    from auditor.kinds.runtime.audit import Examined
    from auditor.kinds.runtime.load.pieces import Piece
    from auditor.kinds.runtime.rule import RuntimeRule


class RuntimeKind(DivisibleKind):
    name = "runtime"
    coverage = (
        "A clean runtime dump covers the order between one rank's tasks. "
        "Of shared memory it covers waits and handles, not bytes or other ranks."
    )
    missing_input = "no mem_overview.txt, so the iterations of parallel loops were not compared"
    rules: "Sequence[RuntimeRule]" = RULES

    def wants(self, file_name: str) -> bool:
        return is_dump_file(file_name)

    def is_part(self, folder_name: str) -> bool:
        return is_part_of_dump(folder_name)

    def recognise(self, tree: Tree) -> Iterator[Trace]:
        return dumps_in(tree, self.name)

    def loops_of(self, evidence: Evidence) -> set[str]:
        """Most loops of a kernel differ only by a counter that changes between builds, so the root's number helps."""
        tasks = evidence.figure.tasks if isinstance(evidence.figure, Tasks) else []
        return {f"{lasting_function(task['function'] or '')}#{task['root']}" for task in tasks}

    def extractor(self, trace: Trace) -> "Extractor":
        from auditor.kinds.runtime.extract.extractor import RuntimeExtractor

        return RuntimeExtractor(trace)

    def inspector(self, trace: Trace, seq: int | None, launch: int | None) -> "Inspector":
        from auditor.kinds.runtime.inspector import RuntimeInspector

        return RuntimeInspector(trace, seq, launch)

    def audit(self, traces: Sequence[Trace], rules: Collection[str]) -> list[Outcome]:
        from auditor.kinds.runtime.audit import audit_whole

        return audit_whole(traces, self._enabled(rules))

    def split(self, trace: Trace) -> "list[Piece]":
        from auditor.kinds.runtime.load.pieces import split

        return split(trace)

    def examine(self, piece: "Piece", rules: Collection[str]) -> "Examined":
        from auditor.kinds.runtime.audit import examine_piece

        return examine_piece(piece, self._enabled(rules))

    def conclude(self, partials: "Sequence[Examined]", rules: Collection[str]) -> Outcome:
        from auditor.kinds.runtime.audit import conclude_pieces

        return conclude_pieces(partials, self._enabled(rules))

    def _enabled(self, names: Collection[str]) -> "list[RuntimeRule]":
        return [rule for rule in self.rules if rule.name in names]


KIND = RuntimeKind()

"""The graph kind, as a scan sees it."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from auditor.core.evidence import Evidence
from auditor.core.findings import Outcome
from auditor.core.kind import Kind, Trace, Tree
from auditor.core.rule_list import RuleList
from auditor.kinds.function_names import lasting_function
from auditor.kinds.graph.formats.names import without_build_numbers
from auditor.kinds.graph.formats.passes import histories, pass_file
from auditor.kinds.graph.rules import RULES

if TYPE_CHECKING:
    from auditor.core.extractor import Extractor
    from auditor.core.inspector import Inspector
    from auditor.kinds.graph.rule import GraphRule

_PART = re.compile(r"(?:Pass|Strategy)_\d+_")


class GraphKind(Kind):
    """A trace's `extras` are the other files of its function, which tell where a fault began."""

    name = "graph"
    coverage = "A clean graph covers one file and the rules of its phase, not the passes that were not dumped."
    rules: "RuleList[GraphRule]"

    def __init__(self, rules: "RuleList[GraphRule]" = RULES) -> None:
        self.rules = rules

    def narrowed_to(self, rules: Collection[str]) -> "GraphKind":
        return GraphKind(self.rules.only(rules))

    def wants(self, file_name: str) -> bool:
        return pass_file(file_name) is not None

    def is_part(self, folder_name: str) -> bool:
        return bool(_PART.match(folder_name))

    def recognise(self, tree: Tree) -> Iterator[Trace]:
        for steps in histories(tree):
            files = {step.path: step.file for step in steps}
            for step in steps:
                is_stop = step is steps[-1] and step.about.phase.side == "Before"
                if is_stop or any(rule.is_for(step.about.phase) for rule in self.rules):
                    others = files.copy()
                    yield Trace(self.name, step.path, {step.about.name: others.pop(step.path)}, others)

    def lasting_name(self, name: str) -> str:
        return without_build_numbers(name)

    def loops_of(self, evidence: Evidence) -> set[str]:
        return set(map(lasting_function, super().loops_of(evidence)))

    def extractor(self, trace: Trace) -> "Extractor":
        from auditor.kinds.graph.extractor import GraphExtractor

        return GraphExtractor(trace)

    def inspector(self, trace: Trace, seq: int | None, launch: int | None) -> "Inspector":
        from auditor.kinds.graph.inspector import GraphInspector

        return GraphInspector(trace, seq, launch)

    def audit(self, traces: Sequence[Trace], rules: Collection[str]) -> list[Outcome]:
        from auditor.kinds.graph.audit import audit_file

        enabled = list(self.rules.only(rules))
        return [audit_file(trace, enabled) for trace in traces]


KIND = GraphKind()

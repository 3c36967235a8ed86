"""The graph kind, as a scan sees it."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from auditor.core.findings import Outcome
from auditor.core.kind import Kind, Trace, Tree
from auditor.core.runner import Runner
from auditor.io.files import File
from auditor.kinds.function_names import kernel_of
from auditor.kinds.graph.evidence.blame import Blame, trace_back
from auditor.kinds.graph.evidence.findings import fault_of
from auditor.kinds.graph.evidence.sites import Sites
from auditor.kinds.graph.formats.names import without_build_numbers
from auditor.kinds.graph.formats.passes import PassFile, Step, histories, in_order, pass_file
from auditor.kinds.graph.model.reader import read_function
from auditor.kinds.graph.rule import GraphRule
from auditor.kinds.graph.rules import RULES

if TYPE_CHECKING:
    from auditor.core.inspector import Inspector

_FUNCTION_MAGIC = re.compile(r"_\d+$")


class GraphKind(Kind):
    """A trace's `extras` are its function's earlier files, for blame, and after a Before file the next one."""

    name = "graph"
    coverage = "A clean graph covers one file and the rules of its phase, not the passes that were not dumped."
    rules: Sequence[GraphRule]

    def __init__(self, rules: Sequence[GraphRule] = RULES) -> None:
        self.rules = rules

    def narrowed_to(self, rules: Collection[str]) -> "GraphKind":
        return GraphKind([rule for rule in self.rules if rule.name in rules])

    def wants(self, file_name: str) -> bool:
        return pass_file(file_name) is not None

    def recognise(self, tree: Tree) -> Iterator[Trace]:
        phases = {phase for rule in self.rules for phase in rule.phases}
        for steps in histories(tree):
            for index, (about, path, file) in enumerate(steps):
                is_before = about.phase.side == "Before"
                if about.phase in phases:
                    neighbours = steps[:index] + steps[index + 1 : index + 1 + is_before]
                    yield Trace(self.name, path, {about.name: file}, {step.path: step.file for step in neighbours})
                elif is_before and index == len(steps) - 1:
                    yield Trace(self.name, path, {about.name: file})

    def lasting_name(self, name: str) -> str:
        return without_build_numbers(name)

    def inspector(self, trace: Trace, seq: int | None, launch: int | None) -> "Inspector":
        from auditor.kinds.graph.inspector import GraphInspector

        return GraphInspector(trace, seq, launch)

    def audit(self, traces: Sequence[Trace], rules: Collection[str]) -> list[Outcome]:
        enabled = self.narrowed_to(rules).rules
        return [_audit(trace, enabled) for trace in traces]


def _audit(trace: Trace, enabled: Sequence[GraphRule]) -> Outcome:
    [own] = _steps(trace.files)
    about, neighbours = own.about, _steps(trace.extras)
    function = read_function(about, own.file, about.phase)
    rules = [rule for rule in enabled if about.phase in rule.phases]
    faults = [(rule, fault) for rule in rules for fault in rule.check(function)]

    sites = Sites(function)
    earlier = [step for step in neighbours if step.about.moment < about.moment]
    blames = [
        Blame(rule, fault, sites.of(fault), about)
        if earlier and rule.severity == "error" and rule.has_history
        else None
        for rule, fault in faults
    ]
    trace_back([blame for blame in blames if blame], earlier, about.phase)

    is_last = about.phase.side == "Before" and all(step.about.moment <= about.moment for step in neighbours)
    runner = Runner(enabled, [_why_last(trace, about)] if is_last else [])
    for rule in enabled:
        if about.phase not in rule.phases:
            runner.not_applicable(rule, "it is for the files of another pass")
    for (rule, fault), blame in zip(faults, blames, strict=True):
        runner.take(rule, [fault_of(rule, fault, function, sites, blame)])
    return runner.outcome(kernel_of(_FUNCTION_MAGIC.sub("", function.name)), tasks=len(function.ops))


def _steps(files: Mapping[str, File]) -> list[Step]:
    return in_order([Step(about, path, file) for path, file in files.items() if (about := pass_file(path))])


def _why_last(trace: Trace, about: PassFile) -> str:
    """A stop is stated as a fact only where the later passes would have been seen."""
    missing, stop = f"{about.name} has no After file", f"stopped in {about.phase.pass_name}"
    if trace.may_lack_files:
        return f"{missing}: it lies past the archive's cut, or the compilation {stop}"
    if "/" not in trace.path or not trace.sees_all_around:
        return f"{missing}: the compilation may have {stop}; give the run's folder, so that later passes are seen"
    return f"{missing} and no later pass: the compilation {stop}"


KIND = GraphKind()

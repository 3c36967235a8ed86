"""The audit of one pass file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial

from auditor.core.findings import Detection, Outcome
from auditor.core.kind import Trace
from auditor.core.runner import Runner
from auditor.io.files import File
from auditor.kinds.function_names import kernel_of
from auditor.kinds.graph.evidence.blame import Blame, trace_back
from auditor.kinds.graph.evidence.findings import fault_of
from auditor.kinds.graph.evidence.lineage import Lineage
from auditor.kinds.graph.evidence.sites import Site, Sites
from auditor.kinds.graph.formats.passes import PassFile, Step, after, in_order, pass_file
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.model.reader import read_function
from auditor.kinds.graph.rule import GraphRule, OpDetection

_FUNCTION_MAGIC = re.compile(r"_\d+$")


def audit_file(trace: Trace, enabled: Sequence[GraphRule]) -> Outcome:
    [own] = _steps(trace.files)
    about = own.about
    function = read_function(about, own.file, about.phase)
    runner = Runner(enabled, _lost_files(trace, about, enabled))
    faults: list[tuple[GraphRule, OpDetection]] = []
    for rule in enabled:
        if not rule.is_for(about.phase):
            runner.not_applicable(rule, "it is for the files of another pass")
        elif not function.is_empty_entry:
            with runner.running(rule):
                faults += [(rule, fault) for fault in rule.check(function)]
    for rule, fault in _with_blame(faults, function, own, _steps(trace.extras)) if faults else ():
        runner.take(rule, [fault])
    return runner.outcome(kernel_of(_FUNCTION_MAGIC.sub("", function.name)), tasks=len(function.ops))


def _with_blame(
    faults: list[tuple[GraphRule, OpDetection]], function: Function, own: Step, others: list[Step]
) -> Iterator[tuple[GraphRule, Detection]]:
    sites = Sites(function)
    earlier = [step for step in others if step.about.moment < own.about.moment]
    lineage = cache(partial(Lineage, [*earlier, own, *others[len(earlier) :]], len(earlier)))
    placed: list[tuple[Site, Blame | None]] = []
    untraced = []
    for rule, fault in faults:
        site, blame = sites.of(fault), None
        if rule.phases is None:
            site, blame = lineage(rule).follow(fault, site)
        elif earlier and rule.severity == "error" and rule.has_history:
            untraced.append(blame := Blame(rule, fault, site, own.about))
        placed.append((site, blame))
    trace_back(untraced, earlier, own.about.phase)
    for (rule, fault), (site, blame) in zip(faults, placed, strict=True):
        yield rule, fault_of(rule, fault, function, sites, site, blame)


def _steps(files: Mapping[str, File]) -> list[Step]:
    return in_order([Step(about, path, file) for path, file in files.items() if (about := pass_file(path))])


def _lost_files(trace: Trace, about: PassFile, enabled: Sequence[GraphRule]) -> list[str]:
    """What a Before file that lacks its After file means. Some passes write none and the compilation goes on."""
    if about.phase.side != "Before":
        return []
    later = [other for other in map(pass_file, trace.extras) if other and other.moment > about.moment]
    if not later:
        return [_why_last(trace, about)]
    wanted = after(about.phase.pass_name)
    if any(wanted in (rule.phases or ()) for rule in enabled) and all(other.phase != wanted for other in later):
        return [f"{about.name} has no After file although the compilation went on, so the rules {wanted} did not run"]
    return []


def _why_last(trace: Trace, about: PassFile) -> str:
    """A stop is stated as a fact only where the later passes would have been seen."""
    missing, stop = f"{about.name} has no After file", f"stopped in {about.phase.pass_name}"
    if trace.may_lack_files:
        return f"{missing}: it lies past the archive's cut, or the compilation {stop}"
    if "/" not in trace.path or not trace.sees_all_around:
        return f"{missing}: the compilation may have {stop}; give the output folder, so that later passes are seen"
    return f"{missing} and no later pass: the compilation {stop}"

"""The runtime kind, as the pipeline sees it."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from auditor.core.findings import Finding, Outcome, merge_repeats
from auditor.core.kind import DivisibleKind, Trace, Tree
from auditor.kinds.runtime.formats.tables import COMPILE_TIME, DUMP_FOLDER, OVERVIEW, PROGRAM, RUN_TIME, TOPO
from auditor.kinds.runtime.load.damage import set_damage_aside
from auditor.kinds.runtime.load.pieces import Piece, split
from auditor.kinds.runtime.load.reader import read_batch
from auditor.kinds.runtime.load.short_files import note_short_across_pieces
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.model.names import kernel_name
from auditor.kinds.runtime.rule import RuntimeRule
from auditor.kinds.runtime.rules import RULES

_DEBUG_FILES = {table.file for table in (*RUN_TIME, *COMPILE_TIME) if table is not TOPO} | {OVERVIEW}
_PASS_FOLDER = re.compile(r"(?:^|/)(?:computation_graph|Pass_\d+_[^/]*)(?=/|$)")


@dataclass
class Examined:
    """What is left of a batch once its sequences are checked. Each list has an entry for each dump."""

    dumps: list[Dump]
    tasks: list[int]
    sequences: list[int]
    findings: list[list[Finding]]
    collected: dict[str, Operands]


class RuntimeKind(DivisibleKind):
    name = "runtime"
    rules: Sequence[RuntimeRule] = RULES

    def wants(self, file_name: str) -> bool:
        return file_name.lower() in _DEBUG_FILES or file_name.lower() in (TOPO.file, PROGRAM)

    def recognise(self, tree: Tree) -> Iterator[Trace]:
        compiled = {folder[: match.start()] for folder in tree for match in _PASS_FOLDER.finditer(folder)}
        traces: dict[str, Trace] = {}
        with_debug_folder = set()
        for folder, listed in tree.items():
            files = {name.lower(): file for name, file in listed.items()}
            parent, base = posixpath.split(folder)
            if base.lower() == DUMP_FOLDER:
                with_debug_folder.add(parent)
                own = {name: file for name, file in files.items() if name in _DEBUG_FILES}
                traces.setdefault(parent, Trace(self.name, parent, {})).files.update(own)
            elif TOPO.file in files:
                traces.setdefault(folder, Trace(self.name, folder, {})).files[TOPO.file] = files[TOPO.file]
        for path, trace in traces.items():
            if path in with_debug_folder or path not in compiled:
                beside = tree.get(path, {})
                trace.extras = {name.lower(): beside[name] for name in beside if name.lower() == PROGRAM}
                yield trace

    def audit(self, traces: Sequence[Trace], rules: Collection[str]) -> list[Outcome]:
        return self._conclude([self._examine([Piece(Dump(trace)) for trace in traces], rules)], rules)

    def split(self, trace: Trace) -> list[Piece]:
        return split(trace)

    def examine(self, piece: Piece, rules: Collection[str]) -> Examined:
        # Each piece finds its own gaps, so that its results do not depend on which pieces went before.
        return self._examine([replace(piece, dump=piece.dump.afresh())], rules)

    def conclude(self, partials: Sequence[Examined], rules: Collection[str]) -> Outcome:
        note_short_across_pieces([partial.dumps[0] for partial in partials])
        return self._conclude(partials, rules)[0]

    def _examine(self, pieces: Sequence[Piece], rules: Collection[str]) -> Examined:
        batch = read_batch(pieces)
        set_damage_aside(batch)
        counts = ([survey.tasks for survey in batch.surveys], [len(survey.sequences) for survey in batch.surveys])
        result = Examined(batch.dumps, *counts, [[] for _ in pieces], {})
        for rule in self.rules:
            if rule.name not in rules:
                continue
            for dump_index, finding in rule.check(batch) if rule.check else ():
                result.findings[dump_index].append(finding)
            if rule.collect and (operands := rule.collect(batch)):
                result.collected[rule.name] = operands.compact()
        return result

    def _conclude(self, partials: Sequence[Examined], rules: Collection[str]) -> list[Outcome]:
        """The partial results are all of the same dumps, in the order of their pieces."""
        first = partials[0]
        dumps, findings = first.dumps, [list(own) for own in first.findings]
        for partial in partials[1:]:
            for dump, other, own, more in zip(dumps, partial.dumps, findings, partial.findings, strict=True):
                dump.gaps |= other.gaps
                dump.failure = dump.failure or other.failure
                own += more
        enabled = [rule for rule in self.rules if rule.name in rules]
        for rule in enabled:
            collected = [partial.collected[rule.name] for partial in partials if rule.name in partial.collected]
            for dump_index, finding in (
                rule.conclude(Operands.concat(collected), dumps) if collected and rule.conclude else ()
            ):
                findings[dump_index].append(finding)

        outcomes = []
        for dump_index, dump in enumerate(dumps):
            damaged = {gap.file for gap in dump.gaps}
            finished = [
                rule.name
                for rule in enabled
                if rule.applies(dump) and not (damaged and any(table.file in damaged for table in (TOPO, *rule.reads)))
            ]
            outcomes.append(
                Outcome(
                    kernel=kernel_name(dump.roots),
                    findings=merge_repeats(findings[dump_index]),
                    rules_run=finished,
                    gaps=list(dict.fromkeys(gap.reason for gap in dump.gaps)),
                    failure=dump.failure,
                    tasks=first.tasks[dump_index],
                    sequences=sum(partial.sequences[dump_index] for partial in partials),
                )
            )
        return outcomes

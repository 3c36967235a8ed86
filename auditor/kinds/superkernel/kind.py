"""The SuperKernel kind, as a scan sees it."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from auditor.core.findings import Outcome
from auditor.core.kind import Kind, Trace, Tree
from auditor.core.runner import Runner
from auditor.kinds.superkernel.formats.captured import GRAPH_FILE
from auditor.kinds.superkernel.formats.logs import DEVICE_LOG, MEMBER_LOG
from auditor.kinds.superkernel.formats.queues import QUEUE_FILE
from auditor.kinds.superkernel.model.dump import Dump
from auditor.kinds.superkernel.model.names import model_name
from auditor.kinds.superkernel.rule import ScopeRule
from auditor.kinds.superkernel.rules import RULES
from auditor.kinds.superkernel.stages import audit_scope

if TYPE_CHECKING:
    from auditor.core.inspector import Inspector

_PROCESS_FOLDER = re.compile(r"(?<![^/])\d+/(?=model_[^/]*$)")  # sk_meta/<pid>/model_<id>
_ALWAYS_READ = (QUEUE_FILE, GRAPH_FILE, DEVICE_LOG)


class SuperKernelKind(Kind):
    name = "superkernel"
    coverage = "A clean SuperKernel dump covers the order that its queues enforce, not what its kernels do."
    rules: Sequence[ScopeRule] = RULES
    key_files: tuple[str, ...] = (QUEUE_FILE,)  # any of these makes a folder a trace

    def wants(self, file_name: str) -> bool:
        return file_name.lower() in (*_ALWAYS_READ, MEMBER_LOG)

    def recognise(self, tree: Tree) -> Iterator[Trace]:
        for folder, listed in tree.items():
            files = {name.lower(): file for name, file in listed.items() if self.wants(name)}
            # The queue file is absent when nothing was fused, but then no queue is logged either.
            if files.keys() & self.key_files or (DEVICE_LOG in files and files[DEVICE_LOG].size):
                extras = {MEMBER_LOG: files.pop(MEMBER_LOG)} if MEMBER_LOG in files else {}
                yield Trace(self.name, folder, files, extras)

    def lasting_name(self, name: str) -> str:
        return _PROCESS_FOLDER.sub("", name)

    def inspector(self, trace: Trace, seq: int | None, launch: int | None) -> "Inspector":
        from auditor.kinds.superkernel.inspector import SuperKernelInspector

        return SuperKernelInspector(trace, seq, launch)

    def audit(self, traces: Sequence[Trace], rules: Collection[str]) -> list[Outcome]:
        return [self._audit(Dump(trace), rules) for trace in traces]

    def _audit(self, dump: Dump, rules: Collection[str]) -> Outcome:
        enabled = [rule for rule in self.rules if rule.name in rules]
        runner = Runner(enabled, dump.gaps)
        for scope in dump.scopes:
            audit_scope(scope, enabled, runner)
        for rule in enabled:
            if dump.gaps and (rule.argues_from_absence or not dump.scopes):
                runner.damaged(rule, dump.gaps[0])
        tasks = sum(len(scope.tasks) for scope in dump.scopes)
        return runner.outcome(model_name(dump.model) if dump.model else None, tasks, len(dump.scopes))


KIND = SuperKernelKind()

"""The SuperKernel kind, as the pipeline sees it."""

from collections.abc import Collection, Iterator, Sequence

from auditor.core.findings import Outcome
from auditor.core.kind import Kind, Trace, Tree
from auditor.kinds.superkernel.formats.captured import GRAPH_FILE
from auditor.kinds.superkernel.formats.logs import DEVICE_LOG, MEMBER_LOG
from auditor.kinds.superkernel.formats.queues import QUEUE_FILE
from auditor.kinds.superkernel.model.dump import Dump
from auditor.kinds.superkernel.model.names import model_name
from auditor.kinds.superkernel.rule import ScopeRule
from auditor.kinds.superkernel.rules import RULES
from auditor.kinds.superkernel.stages import audit_scope

_ALWAYS_READ = (QUEUE_FILE, GRAPH_FILE, DEVICE_LOG)


class SuperKernelKind(Kind):
    name = "superkernel"
    rules: Sequence[ScopeRule] = RULES
    key_files: tuple[str, ...] = (QUEUE_FILE,)  # any of these makes a folder a trace

    def wants(self, file_name: str) -> bool:
        return file_name.lower() in (*_ALWAYS_READ, MEMBER_LOG)

    def recognise(self, tree: Tree) -> Iterator[Trace]:
        for folder, listed in tree.items():
            files = {name.lower(): file for name, file in listed.items() if self.wants(name)}
            if files.keys() & self.key_files:
                extras = {MEMBER_LOG: files.pop(MEMBER_LOG)} if MEMBER_LOG in files else {}
                yield Trace(self.name, folder, files, extras)

    def audit(self, traces: Sequence[Trace], rules: Collection[str]) -> list[Outcome]:
        return [self._audit(Dump(trace), rules) for trace in traces]

    def _audit(self, dump: Dump, rules: Collection[str]) -> Outcome:
        results = [audit_scope(scope, rules) for scope in dump.scopes]
        finished = set(rules).intersection(*(result.finished for result in results)) if results else set()
        return Outcome(
            kernel=model_name(dump.model) if dump.model else None,
            findings=[finding for result in results for finding in result.findings],
            rules_run=[rule.name for rule in self.rules if rule.name in finished],
            gaps=dump.gaps + [gap for result in results for gap in result.gaps],
            tasks=sum(len(scope.tasks) for scope in dump.scopes),
            sequences=len(dump.scopes),
        )

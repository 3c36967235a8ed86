"""The SuperKernel kind, as a scan sees it."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from auditor.core.findings import Outcome
from auditor.core.kind import Kind, Trace, Tree
from auditor.kinds.superkernel.formats.names import DEVICE_LOG, GRAPH_FILE, MEMBER_LOG, QUEUE_FILE
from auditor.kinds.superkernel.rules import RULES

if TYPE_CHECKING:
    from auditor.core.extractor import Extractor
    from auditor.core.inspector import Inspector
    from auditor.kinds.superkernel.rule import ScopeRule

_PROCESS_FOLDER = re.compile(r"(?<![^/])\d+/(?=model_[^/]*$)")  # sk_meta/<pid>/model_<id>
_WANTED = {QUEUE_FILE, GRAPH_FILE, DEVICE_LOG, MEMBER_LOG}


class SuperKernelKind(Kind):
    name = "superkernel"
    coverage = "A clean SuperKernel dump covers the order that its queues enforce, not what its kernels do."
    rules: "Sequence[ScopeRule]" = RULES
    key_files: tuple[str, ...] = (QUEUE_FILE,)  # any of these makes a folder a trace

    def wants(self, file_name: str) -> bool:
        return file_name.lower() in _WANTED

    def recognise(self, tree: Tree) -> Iterator[Trace]:
        for folder, listed in tree.items():
            if _WANTED.isdisjoint(map(str.lower, listed)):
                continue
            files = {name.lower(): file for name, file in listed.items() if self.wants(name)}
            # The queue file is absent when nothing was fused, but then no queue is logged either.
            if files.keys() & self.key_files or (DEVICE_LOG in files and files[DEVICE_LOG].size):
                extras = {MEMBER_LOG: files.pop(MEMBER_LOG)} if MEMBER_LOG in files else {}
                yield Trace(self.name, folder, files, extras)

    def lasting_name(self, name: str) -> str:
        return _PROCESS_FOLDER.sub("", name)

    def extractor(self, trace: Trace) -> "Extractor":
        from auditor.kinds.superkernel.extractor import SuperKernelExtractor

        return SuperKernelExtractor(trace)

    def inspector(self, trace: Trace, seq: int | None, launch: int | None) -> "Inspector":
        from auditor.kinds.superkernel.inspector import SuperKernelInspector

        return SuperKernelInspector(trace, seq, launch)

    def audit(self, traces: Sequence[Trace], rules: Collection[str]) -> list[Outcome]:
        from auditor.kinds.superkernel.audit import audit_dump

        enabled = [rule for rule in self.rules if rule.name in rules]
        return [audit_dump(trace, enabled) for trace in traces]


KIND = SuperKernelKind()

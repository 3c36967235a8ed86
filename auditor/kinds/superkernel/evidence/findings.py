"""From a rule's fault to one that can be told and drawn from the store alone."""

from collections import Counter

from msgspec import UNSET

from auditor.core.evidence import Evidence
from auditor.core.figures import QueuedTask, QueuePlace, Queues
from auditor.core.findings import Detection
from auditor.kinds.superkernel.evidence.listing import Listing
from auditor.kinds.superkernel.formats.queues import BOTH, EXIT, QUEUE_NAMES, Place
from auditor.kinds.superkernel.model.names import stem, task_labels
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.rule import ScopeDetection, ScopeRule


class Reporter:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._listings = [Listing(scope, queue) for queue in BOTH]
        self._labels = task_labels(scope.tasks.values()) | {EXIT: "exit"}
        kernels = [scope.tasks[index].name for index in self._labels if index != EXIT and scope.tasks[index].kernel]
        # Scope ids change between runs, so a scope goes by its first and last kernel.
        self._scope_name = f"{stem(kernels[0])}..{stem(kernels[-1])}" if kernels else None
        self._alike: Counter[tuple[str | None, ...]] = Counter()

    def fault(self, rule: ScopeRule, fault: ScopeDetection) -> Detection:
        scope = self._scope
        tasks = [scope.entry(place).node_index for place in fault.entries] if fault.tasks is None else fault.tasks
        involved = [self._involved(index) for index in tasks]
        marked = {*fault.entries, *fault.marked}
        queues = {
            QUEUE_NAMES[queue]: listing.window([at for own, at in marked if own == queue], tasks)
            for queue, listing in enumerate(self._listings)
        }
        evidence = Evidence(
            problem=f"Scope {scope.id}: {fault.problem}.",
            doubt=fault.doubt or UNSET,
            remedy=fault.remedy,
            figure=Queues(queues=queues, tasks=involved, entries=list(map(place_record, fault.entries)), **fault.drawn),
            details={
                "scope": self._scope_name,
                "nodeIds": [one["node"] for one in involved],
                **fault.details,
            },
        )
        site = (*map(self._labels.get, tasks), *(QUEUE_NAMES[place.queue] for place in fault.entries))
        self._alike[rule.name, *site] += 1
        return Detection(
            is_doubtful=bool(fault.doubt),
            site=(self._scope_name, *site, self._alike[rule.name, *site]),
            tasks=list(tasks),
            occurrences=fault.occurrences,
            seq=scope.id,
            function=next((one["name"] for one in involved if one["kernel_type"]), None),
            evidence=evidence,
        )

    def _involved(self, index: int) -> QueuedTask:
        task = self._scope.tasks.get(index)
        return {
            "task": index,
            "node": task.node.node_id if task and task.node else None,
            "name": task.name if task else "exit event" if index == EXIT else None,
            "kernel_type": task.kernel.kernel_type if task and task.kernel else None,
        }


def place_record(place: Place) -> QueuePlace:
    return {"queue": QUEUE_NAMES[place.queue], "position": place.position}

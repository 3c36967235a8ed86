"""Whether both queues can run to their ends."""

from collections.abc import Iterable
from typing import NamedTuple

from auditor.kinds.superkernel.formats.queues import BOTH, Place
from auditor.kinds.superkernel.model.order import NEVER, STRIDE, Syncs


class Gate(NamedTuple):
    """`queue` stands at `step` until `other_queue`, which may be itself, is past `other_step`."""

    queue: int
    step: int
    other_queue: int
    other_step: int

    @property
    def place(self) -> Place:
        return Place(self.queue, self.step // STRIDE)


def pair_gates(syncs: Syncs) -> list[Gate]:
    return [
        Gate(1 - queue, wait, queue, sent)
        for queue in BOTH
        for sent, wait in zip(syncs.sets[queue].tolist(), syncs.waits[queue].tolist(), strict=True)
    ]


def blocked(gates: Iterable[Gate]) -> list[Gate]:
    """The gate at which each queue is stuck for good, if it is."""
    ahead: tuple[list[Gate], list[Gate]] = [], []
    for gate in sorted(gates, reverse=True):
        ahead[gate.queue].append(gate)

    def is_open(gate: Gate) -> bool:
        other = ahead[gate.other_queue]
        return (other[-1].step if other else NEVER) > gate.other_step

    moved = True
    while moved:
        moved = False
        for own in ahead:
            while own and is_open(own[-1]):
                own.pop()
                moved = True
    return [own[-1] for own in ahead if own]

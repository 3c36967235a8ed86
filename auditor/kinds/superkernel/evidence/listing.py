"""Queues as rows for people: whole for a plan, or a window around a finding."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from itertools import accumulate

import msgspec

from auditor.core.figures import QueueWindow
from auditor.kinds.superkernel.formats.queues import EXIT
from auditor.kinds.superkernel.model.ops import PRELOAD
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.model.tasks import OP_OF_ENTRY
from auditor.kinds.superkernel.plan.planner import TaskId

_ROWS_AROUND = 4
_MARKS_SHOWN = 4


class Row(msgspec.Struct, gc=False):
    """`name` is set for tasks only. A sync's `task` is the one that it follows or, for a wait, precedes."""

    position: int
    op: str
    task: TaskId | None
    name: str | None = None

    @property
    def is_sync(self) -> bool:
        return self.op not in OP_OF_ENTRY.values()


class Listing:
    """One queue without its preloads, which order nothing."""

    def __init__(self, scope: Scope, queue: int) -> None:
        entries = scope.queues[queue].entries
        self._length, self._is_idle = len(entries), scope.queues[queue].is_idle
        self.rows = []
        for position, (entry, op) in enumerate(zip(entries, scope.ops[queue], strict=True)):
            if op != PRELOAD:
                index = entry.node_index
                name = None if entry.type == "SYNC" else "exit event" if index == EXIT else scope.tasks[index].name
                self.rows.append(Row(position, op, index, name))
        self._positions = [row.position for row in self.rows]
        self._highest_task = list(accumulate((entries[position].node_index for position in self._positions), max))

    def window(self, marked: Collection[int], tasks: Sequence[int]) -> QueueWindow:
        """The rows around the marked positions or, without any, around where the queue gets to these tasks."""
        shown = sorted(marked)[:_MARKS_SHOWN]
        centres = [bisect_left(self._positions, position) for position in shown]
        centres = centres or [bisect_left(self._highest_task, min(tasks, default=0))]
        near = {row for centre in centres for row in range(centre - _ROWS_AROUND, centre + _ROWS_AROUND + 1)}
        numbers = [row for row in sorted(near) if 0 <= row < len(self.rows)]
        stretches: list[list[Row]] = []
        for row in numbers:
            if not row or row - 1 not in near:
                stretches.append([])
            stretches[-1].append(self.rows[row])
        return {
            "length": self._length,
            "idle": self._is_idle,
            "marked": shown,
            "runs": msgspec.to_builtins(stretches),
            "more_before": bool(numbers) and numbers[0] > 0,
            "more_after": bool(numbers) and numbers[-1] < len(self.rows) - 1,
        }

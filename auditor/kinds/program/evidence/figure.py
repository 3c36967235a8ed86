"""The figure of a finding: the steps at fault among their neighbours, and who holds the bytes."""

from functools import cached_property
from itertools import islice
from typing import Any, cast

import numpy as np
from msgspec import UNSET

from auditor.algorithms.arrays import Ints
from auditor.core.figures import Pipes
from auditor.core.steps import Buffer, Holder, Step
from auditor.kinds.program.evidence.statements import Statements
from auditor.kinds.program.evidence.words import core_text, memory_text, pipe_text, shared_bytes, tensor_text
from auditor.kinds.program.model.batch import Batch
from auditor.kinds.program.model.forms import DDR, Role, Scope
from auditor.kinds.program.rule import Argument, Mark

# A picture has room for so many steps and lanes. Neighbours are looked for among so many steps on either side.
_ROWS, _LANES, _REACH = 18, 8, 40
_NEIGHBOURS = 3


class Figures:
    def __init__(self, batch: Batch, statements: Statements) -> None:
        self._batch, self._statements = batch, statements

    def of(self, argument: Argument) -> Pipes:
        batch = self._batch
        marks = {mark.step: mark for mark in reversed(argument.marks)}
        uses = {access: self._uses(access) for access in argument.holders}
        steps = self._in_order(
            self._chosen([*marks, *argument.context, *(step for own in uses.values() for step in own)])
        )
        row_of = {step: row for row, step in enumerate(steps)}
        waits = [(step, self._partner[step]) for step in steps if batch.form(step).role is Role.WAIT]
        unit = batch.units[batch.steps["unit"][steps[0]]]
        return Pipes(
            leaf=unit.name,
            is_wrap=unit.is_wrap,
            steps=[self._record(step, marks.get(step)) for step in steps],
            marked=list(dict.fromkeys(row_of[mark.step] for mark in argument.marks)),
            flags=[(row_of[one], row_of[wait]) for wait, one in waits if one in row_of],
            unordered=(row_of[argument.missing[0]], row_of[argument.missing[1]]) if argument.missing else UNSET,
            buffer=self._buffer(argument, uses, row_of) if uses else UNSET,
        )

    @cached_property
    def _partner(self) -> Ints:
        """For each set its wait, and for each wait its set, or -1."""
        signals, partner = self._batch.signals, np.full(len(self._batch.steps), -1)
        partner[signals["step"]] = np.where(signals["partner"] >= 0, signals["step"][signals["partner"]], -1)
        return partner

    @cached_property
    def _lives(self) -> tuple[Ints, Ints]:
        """For each value, the first and the last step that uses it."""
        values = self._batch.accesses.groups("value")
        return values.least(self._batch.accesses["step"]), values.greatest(self._batch.accesses["step"])

    def _uses(self, access: int) -> list[int]:
        value, step = (int(column[access]) for column in self._batch.accesses.arrays("value", "step"))
        return [step, *(int(ends[value]) for ends in self._lives)]

    def _chosen(self, needed: list[int]) -> list[int]:
        """These steps, and as far as there is room their neighbours on the same pipes, each flag with its partner."""
        batch, chosen = self._batch, dict.fromkeys(needed)
        cores, pipes, parts = batch.steps.arrays("core", "start", "part")
        lanes = {(cores[step], pipes[step]) for step in chosen}
        near: list[tuple[int, int]] = []
        for step in needed:
            first, end = batch.part_starts[parts[step] : parts[step] + 2].tolist()
            for side in (range(step - 1, max(first, step - _REACH) - 1, -1), range(step + 1, min(end, step + _REACH))):
                own = (one for one in side if (cores[one], pipes[one]) in lanes or pipe_text(pipes[one]) == "ALL")
                near += enumerate(islice(own, _NEIGHBOURS))
        for _, step in sorted(near):
            added = [step, int(self._partner[step])] if self._partner[step] >= 0 else [step]
            wider = lanes | {(cores[one], pipes[one]) for one in added}
            if len(chosen.keys() | added) <= _ROWS and len(wider) <= _LANES:
                chosen, lanes = chosen | dict.fromkeys(added), wider
        return sorted(chosen)

    def _in_order(self, steps: list[int]) -> list[int]:
        """Each core's steps as it lists them, and the cores woven so that flags between them point down."""
        ranks, parts = self._batch.order.rank(np.array(steps)), self._batch.steps["part"][steps]
        for part in set(parts.tolist()):
            ranks[parts == part] = np.maximum.accumulate(ranks[parts == part])
        return [steps[at] for at in np.argsort(ranks, kind="stable")]

    def _record(self, step: int, mark: Mark | None) -> Step:
        batch, line = self._batch, self._statements.line(step)
        op, form = batch.ops[step], batch.form(step)
        record = Step(
            op=op.opmagic,
            opcode=op.opcode,
            role=cast(Any, form.role.name.lower()),
            core=core_text(batch, step),
            pipe=form.start.name,
            position=step - int(batch.part_starts[batch.steps["part"][step]]),
            source=str(line) if line else None,
            near=bool(line and line.near),
        )
        for flag in form.flags[:1]:
            record["flag"] = "{}>{} {}".format(*flag.ends, flag.event) if flag.scope is not Scope.FFTS else "all cores"
        if mark:
            record["does"] = mark.does
        # A borrowed line says something of what a copy moves in DDR, but nothing of its buffer.
        if mark and mark.access is not None and (not record["near"] or batch.accesses["memory"][mark.access] == DDR):
            record["access"] = "write" if batch.accesses["writes"][mark.access] else "read"
        return record

    def _buffer(self, argument: Argument, uses: dict[int, list[int]], row_of: dict[int, int]) -> Buffer:
        accesses = [self._batch.accesses.record(access) for access in uses]
        holders = [
            Holder(
                name=tensor_text(self._batch, access),
                low=access["low"],
                high=access["high"],
                first=min(row_of[step] for step in uses[access["access"]]),
                last=max(row_of[step] for step in uses[access["access"]]),
                state=argument.holders[access["access"]],
            )
            for access in accesses
        ]
        return Buffer(memory=memory_text(self._batch, accesses[0]), bytes=shared_bytes(*accesses), holders=holders)

"""The units of some programs as tables. A call into NumPy costs more than a small unit, so all share the tables."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from auditor.algorithms.arrays import Bools, Ints, index_in_stretch, offsets, unroll
from auditor.algorithms.columns import Columns
from auditor.algorithms.dag import Graph
from auditor.algorithms.groups import grouped
from auditor.errors import UnreadableError
from auditor.kinds.program.model.forms import DDR, UB, Flag, Form, Role, Scope
from auditor.kinds.program.model.order import PIPES, Order
from auditor.kinds.program.model.rows import (
    ACCESS_FIELDS,
    ALIAS_FIELDS,
    FOREIGN_FIELDS,
    PART_FIELDS,
    TENSOR_FIELDS,
    Rows,
)
from auditor.kinds.program.opcodes import Pipe
from auditor.kinds.program_file import PROGRAM

# Past any offset or size of a real tensor, and far from overflowing.
FAR = 1 << 60


class Batch:
    """`steps` has a row for each op, set, wait and barrier, in the order in which each core lists them.

    `accesses` has one for each operand of an op, with the columns of its step and of its tensor, and these:

    - `space`: a memory of one unit, the UB of one core, the unit's workspace, or any other tensor in DDR;
    - `is_placed`: whether it lies on chip or in the workspace, and so has a range from `low` to `high`;
    - `value`: what the bytes hold, which aliases share;
    - `family`: a value as one raw tensor lays it out, so that windows can be compared;
    - `kind`: equal for accesses that the order and the rules treat alike.
    """

    def __init__(self, rows: Rows) -> None:
        self.units, self.ops, self.tensors, self.raws = rows.units, rows.ops, rows.tensors, rows.raws
        self._rows, self._forms = rows, list(rows.forms)
        self._form_of = np.array(rows.step_forms, np.int64)
        parts = table(rows.part_rows, PART_FIELDS)
        part = np.repeat(np.arange(len(parts)), parts["steps"])
        forms = table([field for form in self._forms for field in form[:4]], Form._fields[:4])
        self.part_starts = offsets(parts["steps"])
        self.steps = parts.select("unit", "core").take(part).beside(forms.take(self._form_of))
        self.steps = self.steps.with_columns(part=part, step=np.arange(len(part)))

    def form(self, step: int) -> Form:
        return self._forms[self._form_of[step]]

    @cached_property
    def signals(self) -> Columns:
        """A row for each set or wait of a flag, sorted by flag, role and step. It is the `nth` flag of its step.

        The flag has `own` rows in this role and `opposite` ones in the other. This row is their `turn`, from 0, and
        `partner` is the row of the same turn in the other role, or -1.
        """
        counts = np.array([len(form.flags) for form in self._forms], np.int64)
        flags = table([field for form in self._forms for flag in form.flags for field in flag], Flag._fields)
        flags = flags.with_columns(name=flags.groups().number)
        step, nth = unroll(counts[self._form_of])
        rows = flags.take(offsets(counts)[self._form_of[step]] + nth).beside(self.steps.take(step))
        flag = grouped(np.where(rows["scope"] == Scope.CORE, rows["part"], -1 - rows["unit"]), rows["name"]).number
        side = 2 * flag + (rows["role"] == Role.WAIT)
        in_order = np.argsort(side, kind="stable")
        side, sizes = side[in_order], np.bincount(side, minlength=2 * (flag.max(initial=0) + 1))
        turn = index_in_stretch(side)
        partner = np.where(turn < sizes[side ^ 1], offsets(sizes)[side ^ 1] + turn, -1)
        rows = rows.with_columns(nth=nth).take(in_order)
        return rows.with_columns(turn=turn, partner=partner, own=sizes[side], opposite=sizes[side ^ 1])

    @cached_property
    def order(self) -> Order:
        signals, steps = self.signals, self.steps
        sets = signals.where((signals["role"] == Role.SET) & (signals["partner"] >= 0))
        v_is_in_order = np.array([unit.program.chip != "910" for unit in self.units], np.bool_)[steps["unit"]]
        is_in_order = (steps["start"] == Pipe.S) | ((steps["start"] == Pipe.V) & v_is_in_order)
        return Order(steps, is_in_order, sets["step"], signals["step"][sets["partner"]])

    @cached_property
    def hangs(self) -> Bools:
        """For each unit. In one that hangs, nothing can be said to come before anything."""
        hangs = np.zeros(len(self.units), np.bool_)
        hangs[[self.steps["unit"][cycle[0]] for cycle in self.order.cycles]] = True
        return hangs

    @cached_property
    def is_listed_in_order(self) -> Bools:
        """For each unit, whether it is on one core and lists each set before its wait."""
        waits = self.signals.where((self.signals["role"] == Role.WAIT) & (self.signals["partner"] >= 0))
        is_listed = np.array([not unit.is_wrap for unit in self.units], np.bool_)
        is_listed[waits["unit"][waits["step"] < self.signals["step"][waits["partner"]]]] = False
        return is_listed

    @cached_property
    def accesses(self) -> Columns:
        rows, foreign = table(self._rows.access_rows, ACCESS_FIELDS), table(self._rows.foreign_rows, FOREIGN_FIELDS)
        tensors = self._tensor_table()
        rows = rows.beside(self.steps.take(rows["step"])).beside(tensors.take(rows["tensor"]))
        owner, place = rows["core"].copy(), rows["tensor"].copy()
        owner[foreign["access"]], place[foreign["access"]] = foreign["core"], foreign["place"]
        low, high = tensors["low"][place], tensors["high"][place]
        is_placed = low < high
        within = np.where(is_placed, np.where(rows["memory"] == UB, owner, 0), -1 - rows["value"])
        space = grouped(rows["unit"], rows["memory"], within).number
        value = grouped(space, rows["value"]).number
        lanes = (rows["core"] * PIPES + rows["start"]) * PIPES + rows["end"]
        return rows.with_columns(
            access=np.arange(len(rows)),
            writes=rows["writes"] == 1,
            owner=owner,
            is_placed=is_placed,
            low=np.where(is_placed, low, 0),
            high=np.where(is_placed, high, 1),
            space=space,
            value=value,
            family=grouped(value, np.where(rows["memory"] == DDR, 0, rows["raw"])).number,
            kind=(rows["traits"] << 9 | lanes) << 1 | rows["writes"],
        )

    @cached_property
    def uses_memory(self) -> Bools:
        """By unit and memory, up to DDR, of which only the workspace counts."""
        accesses = self.accesses.where(self.accesses["is_placed"] & (self.accesses["memory"] <= DDR))
        uses = np.zeros((len(self.units), DDR + 1), np.bool_)
        uses[accesses["unit"], accesses["memory"]] = True
        return uses

    def turns_on_pipe(self, is_counted: Bools) -> Ints:
        """Numbers that differ by one for counted steps of a core that follow each other on the same pipes."""
        lane = (self.steps["part"] * (PIPES + 1) + self.steps["start"]) * (PIPES + 1) + self.steps["end"]
        in_order, turns = np.argsort(lane, kind="stable"), np.empty_like(lane)
        turns[in_order] = np.cumsum(is_counted[in_order])
        return turns

    def _tensor_table(self) -> Columns:
        """An alias joins two values only if their memories and their first bytes agree."""
        tensors, aliases = table(self._rows.tensor_rows, TENSOR_FIELDS), table(self._rows.alias_rows, ALIAS_FIELDS)
        raw = np.where(tensors["memory"] == DDR, -FAR, tensors["raw"])
        tensors = tensors.with_columns(value=grouped(tensors["unit"], tensors["mem_id"], raw).number)
        one, other = map(tensors.take, aliases.arrays())
        joins = (one["memory"] == other["memory"]) & (one["low"] == other["low"]) & (one["value"] != other["value"])
        ends = one["value"][joins], other["value"][joins]
        joined = Graph(len(tensors), np.concatenate(ends), np.concatenate(ends[::-1])).position
        return tensors.with_columns(value=joined[tensors["value"]])


def table(numbers: Sequence[int], fields: Sequence[str]) -> Columns:
    """From rows that lie end to end."""
    try:
        rows = np.array(numbers, np.int64).reshape(-1, len(fields))
    except OverflowError:
        raise UnreadableError(f"{PROGRAM}: a leaf has a number that does not fit 64 bits") from None
    return Columns(dict(zip(fields, np.ascontiguousarray(rows.T), strict=True)))

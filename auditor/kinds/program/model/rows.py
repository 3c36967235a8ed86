"""One pass over the ops and tensors of some units, which leaves flat lists of numbers."""

from auditor.kinds.program.model.forms import (
    AIV0,
    DDR,
    STORES,
    SYNCS,
    Form,
    NotUnderstoodError,
    core_of,
    op_form,
    sync_form,
)
from auditor.kinds.program.model.units import Unit
from auditor.kinds.program.opcodes import ALIASES, MARKERS, PIPES_OF
from auditor.kinds.program_file.schema import NO_OPERANDS, Function, Operation, RawTensor, Tensor

TENSOR_FIELDS = "unit", "magic", "memory", "mem_id", "raw", "low", "high"
ACCESS_FIELDS = "step", "tensor", "writes"
PART_FIELDS = "unit", "core", "steps"
# Only copies from the cube core into a vector core's UB have such a row. `place` is the tensor with the range.
FOREIGN_FIELDS = "access", "core", "place"
ALIAS_FIELDS = "input", "output"


class Rows:
    """The lists of numbers hold their rows end to end, with the fields that are named above.

    `ops` and `step_forms` have an item for each step, and `tensors` and `raws` one for each tensor.
    """

    def __init__(self) -> None:
        self.units: list[Unit] = []
        self.ops: list[Operation] = []
        self.tensors: list[Tensor] = []
        self.raws: list[RawTensor] = []
        self.forms: dict[Form, int] = {}
        self.step_forms: list[int] = []
        self.tensor_rows: list[int] = []
        self.access_rows: list[int] = []
        self.part_rows: list[int] = []
        self.foreign_rows: list[int] = []
        self.alias_rows: list[int] = []
        self._known: dict[tuple[int, tuple[int, ...]], dict[object, int]] = {}

    def add(self, unit: Unit) -> None:
        """A unit that is not understood leaves no rows."""
        lengths = [(rows, len(rows)) for rows in vars(self).values() if isinstance(rows, list)]
        try:
            cores = tuple(core_of(leaf.operations) for leaf in unit.parts) if unit.is_wrap else ()
            if len(set(cores)) < len(cores):
                raise NotUnderstoodError("is a wrap with two parts on one core")
            if 0 < len(cores) < 3 and unit.program.absent_leaves:
                raise NotUnderstoodError("is a wrap that may have lost a part")
            for leaf, core in zip(unit.parts, cores or [0], strict=True):
                first = len(self.ops)
                self._add_ops(leaf, self._add_tensors(leaf), core, cores)
                self.part_rows += len(self.units), core, len(self.ops) - first
        except NotUnderstoodError:
            for rows, length in lengths:
                del rows[length:]
            raise
        self.units.append(unit)

    def _add_tensors(self, leaf: Function) -> dict[int, int]:
        """Returns the row of each magic."""
        if key := leaf.absent_key:
            raise NotUnderstoodError(f"lacks the key {key}")
        raws, unit, first = {raw.rawmagic: raw for raw in leaf.raw_tensors}, len(self.units), len(self.tensors)
        rows, unplaced = self.tensor_rows, set[int]()
        for one in leaf.tensors:
            raw, memory, span = raws.get(one.rawtensor), one.mem_type.asis, one.mem_range
            if span is None or one.mem_id is None or memory < 0 or one.offset is None or one.shape is None:
                key = next((key for key in ("mem_range", "mem_id", "offset", "shape") if getattr(one, key) is None), "")
                raise NotUnderstoodError(f"lacks the key {key or 'mem_type.asis'} of tensor {one.magic}")
            if raw is None or raw.rawshape is None:
                raise NotUnderstoodError(f"lacks the raw tensor {one.rawtensor}, or its rawshape")
            if span[0] >= span[1] and memory != DDR:
                unplaced.add(one.magic)
            rows += unit, one.magic, memory, one.mem_id, one.rawtensor, span[0], span[1]
            self.raws.append(raw)
        for op in leaf.operations if unplaced else ():
            if op.opcode in PIPES_OF and (used := unplaced.intersection(op.ioperands + op.ooperands)):
                raise NotUnderstoodError(f"gives no address to tensor {min(used)}, which lies on chip")
        self.tensors += leaf.tensors
        return {one.magic: row for row, one in enumerate(leaf.tensors, first)}

    def _add_ops(self, leaf: Function, row_of: dict[int, int], core: int, cores: tuple[int, ...]) -> None:
        known, ops, accesses = self._known.setdefault((core, cores), {}), self.ops, self.access_rows
        try:
            for op in leaf.operations:
                opcode = op.opcode
                if opcode in SYNCS:
                    form = known.get(key := (opcode, op.sync_queue))
                    if form is None:
                        form = known[key] = self._number(sync_form(op, core, cores))
                elif opcode in MARKERS:
                    continue
                elif op.ioperands is NO_OPERANDS or op.ooperands is NO_OPERANDS:
                    raise NotUnderstoodError(f"lacks the key ioperands or ooperands of op {op.opmagic}")
                elif opcode in ALIASES:
                    self.alias_rows += [row_of[end] for a in op.ioperands for b in op.ooperands[:1] for end in (a, b)]
                    continue
                else:
                    form = self._store_form(op, row_of) if opcode in STORES else known.get(opcode)
                    if form is None:
                        form = known[opcode] = self._number(op_form(op))
                    step = len(ops)
                    for magic in op.ioperands:
                        accesses += step, row_of[magic], 0
                    if cores and opcode.startswith("L0C_COPY_UB"):
                        self._add_foreign(op, row_of)
                    for magic in op.ooperands:
                        accesses += step, row_of[magic], 1
                ops.append(op)
                self.step_forms.append(form)
        except KeyError as error:
            raise NotUnderstoodError(f"lacks the tensor {error}, which op {op.opmagic} names") from None

    def _number(self, form: Form) -> int:
        return self.forms.setdefault(form, len(self.forms))

    def _store_form(self, op: Operation, row_of: dict[int, int]) -> int:
        sides = op.ioperands, op.ooperands
        return self._number(op_form(op, *(self.tensors[row_of[own[0]]].mem_type.asis if own else DDR for own in sides)))

    def _add_foreign(self, op: Operation, row_of: dict[int, int]) -> None:
        """A copy with two outputs writes one on each vector core, both at the range of the first."""
        named = op.op_attr.vector_core if op.op_attr else None
        targets = [0, 1] if op.opcode.endswith("DUAL_DST") else [named]
        if len(targets) != len(op.ooperands) or targets[0] not in (0, 1):
            raise NotUnderstoodError(f"does not say which vector core {op.opcode} {op.opmagic} writes to")
        for access, target in enumerate(targets, len(self.access_rows) // len(ACCESS_FIELDS)):
            self.foreign_rows += access, AIV0 + int(target or 0), row_of[op.ooperands[0]]

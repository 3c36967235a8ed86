"""What to call a tensor: the name that its author gave it, or else its shape and the line that writes it."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import filterfalse

from auditor.kinds.runtime.formats.program import Output
from auditor.kinds.runtime.model.dump import Dump

# Names that the compiler makes up.
_GENERATED = re.compile(
    r"(?:IN|OUT)CAST_[A-Z_]*\d|.*_hiddenfunc\d|TENSOR_|(?:View|ViewType|Assemble)_|assemble_(?:seq|parallel)_out$"
    r"|(?:Tensor(?:C|Out|Out3Dim|InputNz|WeightFz)|cTensorSingleBatch|batchResult2D)$"
)


def given_name(*symbols: str | None) -> str | None:
    """The first of these that an author chose. The slot table joins several with `;`."""
    names = (";".join(filterfalse(_GENERATED.match, symbol.split(";"))) for symbol in symbols if symbol)
    return next(filter(None, names), None)


def slot_term(dump: Dump, slot: int | None) -> str | None:
    """A slot's name in a fingerprint. The number in a reader's made-up name changes between builds."""
    symbols = _symbols(dump, slot)
    lasting = [symbol for symbol in symbols if not symbol.startswith("INCAST_")]
    return next((symbol for symbol in reversed(lasting) if given_name(symbol)), lasting[-1] if lasting else None)


def own_name(dump: Dump, slot: int | None) -> str | None:
    return given_name(*reversed(_symbols(dump, slot)))


def slot_name(dump: Dump, slot: int | None) -> str | None:
    """Its own name, or that of the tensor of which it is a view."""
    return next(filter(None, (own_name(dump, one) for one, _ in _origins(dump, slot))), None)


def slot_description(dump: Dump, slot: int | None) -> str | None:
    """For a slot without a name, if the program tells."""
    outputs = [output for _, output in _origins(dump, slot) if output]
    shape, source = (outputs[-1].tensor.shape, outputs[-1].source) if outputs else (None, None)
    return description(shape, source) if shape and source else None


def slot_label(dump: Dump, slot: int) -> str:
    return slot_name(dump, slot) or slot_description(dump, slot) or f"tensor in slot {slot}"


def slot_text(dump: Dump, slot: int) -> str:
    return f"'{name}'" if (name := slot_name(dump, slot)) else f"the {slot_label(dump, slot)}"


def description(shape: Sequence[int], source: str | None, writes: bool = True, noun: str = "tensor") -> str:
    size = "x".join(str(length) if length >= 0 else "?" for length in shape)
    place = f" {'written' if writes else 'read'} at {posixpath.basename(source)}" if source else ""
    return f"{size} {noun}{place}"


def _symbols(dump: Dump, slot: int | None) -> list[str]:
    """The newer front end leaves names out of the slot table, and then the program may have them."""
    known = dump.slots.get(slot) if slot is not None else None
    if known and not known.tensor and dump.program:
        return dump.program.symbols.get(known.frontend_slot, [])
    return [known.tensor] if known and known.tensor else []


def _origins(dump: Dump, slot: int | None) -> Iterator[tuple[int, Output | None]]:
    """The slot, then the one of which it is a view, and so on. Each comes with what its first writer puts there."""
    seen = set()
    while slot is not None and slot not in seen:
        seen.add(slot)
        output = None if own_name(dump, slot) else _output(dump, slot)
        yield slot, output
        viewed = dump.runtime_slots.get(output.viewed) if output and output.viewed is not None else None
        slot = viewed[0] if viewed else None


def _output(dump: Dump, slot: int) -> Output | None:
    if not (dump.program and slot in dump.slots and (writers := dump.writers_of(slot))):
        return None
    return dump.program.output(dump.roots[min(writers)].hash, dump.slots[slot].frontend_slot)

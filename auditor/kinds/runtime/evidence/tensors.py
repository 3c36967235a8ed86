"""What to call a tensor: the name that its author gave it, or else its shape and the line that writes it."""

import posixpath
import re
from functools import lru_cache
from itertools import filterfalse
from weakref import WeakKeyDictionary

from auditor.kinds.runtime.formats.program import Output
from auditor.kinds.runtime.model.dump import Dump

# Names that the compiler makes up.
_GENERATED = re.compile(
    r"(?:IN|OUT)CAST_[A-Z_]*\d|.*_hiddenfunc\d|TENSOR_|(?:View|ViewType|Assemble)_|assemble_(?:seq|parallel)_out$"
    r"|(?:Tensor(?:C|Out|Out3Dim|InputNz|WeightFz)|cTensorSingleBatch|batchResult2D)$"
)
# A slot's name and its description.
_Called = tuple[str | None, str | None]
_known: WeakKeyDictionary[Dump, dict[int | None, _Called]] = WeakKeyDictionary()


@lru_cache(maxsize=4096)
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
    return _called(dump, slot)[0]


def slot_description(dump: Dump, slot: int | None) -> str | None:
    """For a slot without a name, if the program tells."""
    return _called(dump, slot)[1]


def slot_label(dump: Dump, slot: int) -> str:
    return slot_name(dump, slot) or slot_description(dump, slot) or f"tensor in slot {slot}"


def slot_text(dump: Dump, slot: int) -> str:
    return f"'{name}'" if (name := slot_name(dump, slot)) else f"the {slot_label(dump, slot)}"


@lru_cache(maxsize=4096)
def description(shape: tuple[int, ...], source: str | None, writes: bool = True, noun: str = "tensor") -> str:
    size = "x".join(str(length) if length >= 0 else "?" for length in shape)
    place = f" {'written' if writes else 'read'} at {posixpath.basename(source)}" if source else ""
    return f"{size} {noun}{place}"


def _symbols(dump: Dump, slot: int | None) -> list[str]:
    """The newer front end leaves names out of the slot table, and then the program may have them."""
    known = dump.slots.get(slot) if slot is not None else None
    if known and not known.tensor and dump.program:
        return dump.program.symbols.get(known.frontend_slot, [])
    return [known.tensor] if known and known.tensor else []


def _called(dump: Dump, slot: int | None) -> _Called:
    known = _known.setdefault(dump, {})
    if slot not in known:
        name = own_name(dump, slot)
        known[slot] = name, None  # also ends a cycle of views
        if not name and slot is not None and (output := _output(dump, slot)):
            if output.viewed in dump.runtime_slots:
                known[slot] = _called(dump, dump.runtime_slots[output.viewed][0])
            elif output.tensor.shape and output.source:
                known[slot] = None, description(output.tensor.shape, output.source)
    return known[slot]


def _output(dump: Dump, slot: int) -> Output | None:
    if not (dump.program and slot in dump.slots and (writers := dump.writers_of(slot))):
        return None
    return dump.program.output(dump.roots[min(writers)].hash, dump.slots[slot].frontend_slot)

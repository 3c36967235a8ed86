"""The positional `attr` of a copy and of a `CALL`, and the expressions in them."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec

from auditor.kinds.program_file.schema import Operation

# A constant, a symbol, or an operator followed by its operands.
Scalar = int | str | tuple[Any, ...]

PLUS, NEGATE, ADD, SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, CALL, MIN, MAX = 0, 1, 3, 4, 5, 6, 7, 16, 17, 18
DEVICE_VALUE = "RUNTIME_GetTensorData"
# Calls that stand for an argument of the leaf, each with its group among an operand's arguments.
_ARGUMENTS = {f"RUNTIME_COA_GET_PARAM_{name}": at for name, at in (("OFFSET", 0), ("RAW_SHAPE", 2), ("VALID_SHAPE", 3))}
# What an `attr` of another form raises. It then counts as missing, which only makes boxes less certain.
_OTHER_FORM = (StopIteration, LookupError, TypeError, ValueError, RecursionError, msgspec.DecodeError)
_ENTRIES = msgspec.json.Decoder(list[msgspec.Raw])
# The copies and arguments of a kernel repeat, so this many of each are remembered.
_KEPT = 4096


class Position(msgspec.Struct, frozen=True, order=True):
    """Stands for an argument of the `CALL`, counting from 1."""

    number: int


Item = Scalar | Position


class Copy(NamedTuple):
    offset: list[Item]
    tile: list[Item]
    extent: list[Item]
    valid: list[Item]


class Call:
    """It has a list of arguments for each operand. Few are ever asked for, so they stay as the program has them."""

    def __init__(self, lists: list[list[msgspec.Raw]]) -> None:
        self._lists, self._arguments = lists, list(chain.from_iterable(lists))

    @property
    def tile_place(self) -> tuple[Scalar | None, ...]:
        """The lists of one item, which tell the tiles of a layout conversion apart."""
        place = tuple(_argument(bytes(own[0])) for own in self._lists if len(own) == 1)
        return () if None in place else place

    def resolve(self, item: Item) -> Scalar | None:
        if not isinstance(item, Position):
            return item
        is_given = 0 < item.number <= len(self._arguments)
        return _argument(bytes(self._arguments[item.number - 1])) if is_given else None


def copy_of(op: Operation) -> Copy | None:
    return _copy(bytes(op.attr))


@lru_cache(maxsize=_KEPT)
def _copy(attr: bytes) -> Copy | None:
    with suppress(*_OTHER_FORM):
        entries = iter(msgspec.json.decode(attr)[2:])
        rank = next(entries)
        offset, tile, extent = [[_item(entries) for _ in range(rank)] for _ in range(3)]
        return Copy(offset, tile, extent, [_item(entries) for _ in range(next(entries, 0))])
    return None


def call_of(op: Operation | None) -> Call:
    with suppress(*_OTHER_FORM):
        entries, lists = iter(_ENTRIES.decode(op.attr)[1:] if op else ()), []
        for _ in range(int(bytes(next(entries)))):
            count = int(bytes(next(entries)))
            lists.append(list(islice(entries, count)))
            if len(lists[-1]) < count:
                return Call([])
        return Call(lists)
    return Call([])


@lru_cache(maxsize=_KEPT)
def _argument(text: bytes) -> Scalar | None:
    try:
        return _scalar(iter(msgspec.json.decode(text)))
    except _OTHER_FORM:
        return None


def is_computed_on_device(item: Item) -> bool:
    if isinstance(item, tuple):
        return any(map(is_computed_on_device, item))
    return isinstance(item, str) and item.startswith(DEVICE_VALUE)


def _item(entries: Iterator[Any]) -> Item:
    if next(entries) == 2:
        return Position(int(next(entries)))
    match scalar := _scalar(iter(next(entries))):
        case (16, str(name), int(rank), int(first), int(axis)) if name in _ARGUMENTS:
            return Position(first + 1 + _ARGUMENTS[name] * rank + axis)
    return scalar


def _scalar(entries: Iterator[Any]) -> Scalar:
    form, head = next(entries), next(entries)
    if form == 0:
        return (int(head) + (1 << 63)) % (1 << 64) - (1 << 63)
    if form == 1:
        return str(head)
    count = 1 if head < ADD else 2 if head < CALL else next(entries)
    return head, *[_scalar(entries) for _ in range(count)]

"""The positional `attr` of a copy and of a `CALL`, and the expressions in them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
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

    def __init__(self, lists: list[list[Any]]) -> None:
        self._lists, self._arguments = lists, list(chain.from_iterable(lists))

    @property
    def tile_place(self) -> tuple[Scalar | None, ...]:
        """The lists of one item, which tell the tiles of a layout conversion apart."""
        place = tuple(_argument(own[0]) for own in self._lists if len(own) == 1)
        return () if None in place else place

    def resolve(self, item: Item) -> Scalar | None:
        if not isinstance(item, Position):
            return item
        return _argument(self._arguments[item.number - 1]) if 0 < item.number <= len(self._arguments) else None


def copy_of(op: Operation) -> Copy | None:
    with suppress(*_OTHER_FORM):
        entries = iter(msgspec.json.decode(op.attr)[2:])
        rank = next(entries)
        offset, tile, extent = [[_item(entries) for _ in range(rank)] for _ in range(3)]
        return Copy(offset, tile, extent, [_item(entries) for _ in range(next(entries, 0))])
    return None


def call_of(op: Operation | None) -> Call:
    with suppress(*_OTHER_FORM):
        entries, lists, at = msgspec.json.decode(op.attr) if op else [], [], 2
        for _ in range(entries[1]):
            end = at + 1 + entries[at]
            if not at < end <= len(entries):
                raise ValueError("a list does not fit")
            lists.append(entries[at + 1 : end])
            at = end
        return Call(lists)
    return Call([])


def _argument(entries: Any) -> Scalar | None:
    try:
        if entries[0] == 0 and type(entries[1]) is int and 0 <= entries[1] < 1 << 63:  # nearly all are
            return entries[1]
        return _scalar(iter(entries))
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

"""The positional attributes of views and assembles, and the scalars in them."""

from typing import Any, NamedTuple

import msgspec

from auditor.kinds.graph.formats.schema import Op, Tensor

Vector = tuple[int, ...]


class Placement(NamedTuple):
    """`offset` is the effective one: None where only the run knows it. `rank` is that of the static offset."""

    memory: int
    rank: int
    offset: Vector | None


def placement(op: Op) -> Placement | None:
    """None if the op has no `attr`, or one that does not parse."""
    items = _decoded(op.attr)
    if type(items) is not list or not items or type(items[0]) is not int:
        return None
    groups, at = [], 1
    for item_type in (int, list, list):
        if at >= len(items) or type(count := items[at]) is not int:
            return None
        group = items[at + 1 : at + 1 + count]
        if len(group) != count or not {item_type}.issuperset(map(type, group)):
            return None
        groups.append(group)
        at += 1 + count
    static, dynamic, _ = groups
    return Placement(items[0], len(static), _constants(dynamic) if dynamic else tuple(static))


def valid_size(tensor: Tensor) -> Vector | None:
    """The part of the shape that holds data, or None where only the run knows it."""
    scalars = _decoded(tensor.dynvalidshape)
    if not scalars:
        return tensor.shape
    valid = _constants(scalars) if type(scalars) is list else None
    return tuple(map(min, tensor.shape, valid)) if valid and len(valid) == len(tensor.shape) else None


def adds_atomically(op: Op) -> bool:
    named = _decoded(op.op_attr)
    return type(named) is dict and bool(named.get("op_attr_atomic_add"))


def _constants(scalars: list[Any]) -> Vector | None:
    values = []
    for scalar in scalars:
        match scalar:
            case [0, int(value)]:
                values.append(value - (1 << 64) if value >= 1 << 63 else value)
            case _:
                return None
    return tuple(values)


def _decoded(raw: msgspec.Raw) -> Any:
    try:
        return msgspec.json.decode(raw)
    except (ValueError, RecursionError):  # well formed, but a number or the nesting is out of range
        return None

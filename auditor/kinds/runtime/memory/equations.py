"""Evaluating the program's expressions, and solving them for loop indices and argument sizes.

A value here is an array with an entry for each instance of one root, and NaN where it is unknown.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.kinds.program_file import scalars
from auditor.kinds.program_file.scalars import Scalar

Values = NDArray[np.float64]
Known = dict[Scalar, Values]

_OPERATORS: dict[int, Callable[..., Any]] = {
    scalars.PLUS: np.positive,
    scalars.NEGATE: np.negative,
    scalars.ADD: np.add,
    scalars.SUBTRACT: np.subtract,
    scalars.MULTIPLY: np.multiply,
    scalars.DIVIDE: lambda left, right: np.trunc(np.divide(left, right)),
    scalars.REMAINDER: np.fmod,
    scalars.MIN: lambda *operands: reduce(np.minimum, operands),
    scalars.MAX: lambda *operands: reduce(np.maximum, operands),
}


def solve_for(wanted: set[Scalar], equations: Iterable[tuple[Scalar, Values]]) -> Known:
    """Equations are costly to come by, so no more are taken than is needed."""
    taken: dict[Scalar, Values] = {}
    for count, (scalar, values) in enumerate(equations if wanted else (), start=1):
        taken.setdefault(scalar, values)
        if count.bit_count() == 1 and wanted <= (known := _solve(taken)).keys():
            return known
    return _solve(taken)


def _solve(equations: dict[Scalar, Values]) -> Known:
    """Solve each equation that is linear in one remaining unknown, until none is left."""
    known: Known = {}
    pending = {scalar: unknowns(scalar) for scalar in equations}
    count = -1
    while len(known) > count:
        count = len(known)
        for scalar, own in list(pending.items()):
            if len(left := own - known.keys()) > 1:
                continue
            del pending[scalar]
            for unknown in left:
                with np.errstate(all="ignore"):
                    factor, rest = _linear(scalar, unknown, known)
                    value = (equations[scalar] - rest) / factor
                if (is_whole := np.isfinite(value) & (value == np.trunc(value))).any():
                    known[unknown] = np.where(is_whole, value, np.nan)
    return known


def evaluate(scalar: Scalar | None, known: Known, instances: int) -> Values:
    with np.errstate(all="ignore"):
        return np.full(instances, _value(scalar, known))


def unknowns(scalar: Scalar) -> set[Scalar]:
    """Its symbols and calls."""
    if isinstance(scalar, int):
        return set()
    if isinstance(scalar, str) or scalar[0] == scalars.CALL:
        return {scalar}
    return set().union(*map(unknowns, scalar[1:]))


def _value(scalar: Scalar | None, known: Known) -> Any:
    if isinstance(scalar, int):
        return np.float64(scalar)
    if isinstance(scalar, tuple) and scalar[0] in _OPERATORS and len(scalar) > 1:
        return _OPERATORS[scalar[0]](*(_value(operand, known) for operand in scalar[1:]))
    return np.nan if scalar is None else known.get(scalar, np.nan)


def _linear(scalar: Scalar, unknown: Scalar, known: Known) -> tuple[Any, Any]:
    """The factor of the unknown and the rest, which is NaN unless the scalar is linear in it."""
    if scalar == unknown:
        return 1.0, 0.0
    if not isinstance(scalar, tuple) or unknown not in unknowns(scalar):
        return 0.0, _value(scalar, known)
    operator, parts = scalar[0], [_linear(operand, unknown, known) for operand in scalar[1:]]
    if operator in (scalars.PLUS, scalars.NEGATE, scalars.ADD, scalars.SUBTRACT):
        sides: Iterable[tuple[Any, ...]] = zip(*parts, strict=True)
        factor, rest = (_OPERATORS[operator](*side) for side in sides)
        return factor, rest
    if operator == scalars.MULTIPLY:
        (a, b), (c, d) = parts
        return a * d + b * c, np.where(a * c == 0, b * d, np.nan)
    return 0.0, np.nan

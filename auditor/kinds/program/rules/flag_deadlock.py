"""Waits of a task wait for one another.

**Proves:** the order that the flags and barriers give has a cycle, so the task hangs. The rules that need an order
pass over that task.

**Can miss:** nothing.

**Remedy:** report it to PyPTO with `auditor extract`.
"""

from functools import partial

from auditor.core.wording import count, few
from auditor.kinds.program.evidence.words import op_text
from auditor.kinds.program.model.forms import Role
from auditor.kinds.program.rule import COMPILER_SYNCS, Argument, Code, Mark, ProgramRule, Suspect, Suspects

_SHOWN = 6


def check(code: Code) -> Suspects:
    first_waits: dict[int, int] = {}
    for members in code.order.cycles:
        wait = int(members[code.steps["role"][members] == Role.WAIT][0])
        unit = int(code.steps["unit"][wait])
        first_waits[unit] = min(wait, first_waits.get(unit, wait))
    return [Suspect((wait,), partial(_argument, code, wait)) for wait in first_waits.values()]


def _argument(code: Code, wait: int) -> Argument:
    cycle = code.order.cycle_through(wait)
    # Of the waits on the way, only those that are reached by their sets make the cycle.
    pairs = [(one, other) for one, other in zip(cycle[-1:] + cycle, cycle, strict=False) if _is_pair(code, one, other)]
    waits = [op_text(code, other) for _, other in pairs]
    marks = [Mark(other, f"waits for {code.form(other).flags[0]}") for _, other in pairs[: _SHOWN // 2]]
    marks += [Mark(one, f"would set {code.form(one).flags[0]}") for one, _ in pairs[: _SHOWN // 2]]
    subject = (
        f"{count(len(waits), 'wait')} hold back one another's sets" if waits[1:] else "a wait holds back its own set"
    )
    return Argument(
        problem=f"The task hangs, since {subject}: {few(waits, _SHOWN)}.",
        marks=marks,
        cause=COMPILER_SYNCS,
        at_fault="PyPTO",
    )


def _is_pair(code: Code, one: int, other: int) -> bool:
    return (code.form(one).role, code.form(other).role) == (Role.SET, Role.WAIT)


RULE = ProgramRule(name="flag-deadlock", severity="error", text=__doc__, check=check, needs_order=False)

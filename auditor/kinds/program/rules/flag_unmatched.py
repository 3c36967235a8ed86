"""A flag is set more often than it is waited for, or less often.

**Proves:** a wait with no set hangs its pipe. A set with no wait stays raised, and lets a wait of a later task through
too early.

**Can miss:** nothing.

**Remedy:** report it to PyPTO with `auditor extract`.
"""

from functools import partial

from auditor.algorithms.columns import Record
from auditor.core.wording import count
from auditor.kinds.program.evidence.words import core_text, signal_mark
from auditor.kinds.program.model.forms import Role, Scope
from auditor.kinds.program.rule import COMPILER_SYNCS, Argument, Code, ProgramRule, Suspect, Suspects


def check(code: Code) -> Suspects:
    for signal in code.signals.where(code.signals["turn"] == code.signals["opposite"]).records():
        ends = code.form(signal["step"]).flags[signal["nth"]].ends
        yield Suspect((signal["step"],), partial(_argument, code, signal), " ".join((Role(signal["role"]).name, *ends)))


def _argument(code: Code, signal: Record) -> Argument:
    flag, is_set = code.form(signal["step"]).flags[signal["nth"]], signal["role"] == Role.SET
    sets, waits = (signal["own"], signal["opposite"])[:: 1 if is_set else -1]
    owner = f" of {core_text(code, signal['step'])}" if code.units[signal["unit"]].is_wrap else ""
    effect = "It stays raised for a later task" if is_set else "The task waits for ever"
    return Argument(
        problem=f"The {flag}{owner * (flag.scope is Scope.CORE)} has {count(sets, 'set')} and {count(waits, 'wait')}. "
        f"{effect}: a {'wait' if is_set else 'set'} is missing.",
        marks=[signal_mark(code, signal)],
        cause=COMPILER_SYNCS,
        at_fault="PyPTO",
    )


RULE = ProgramRule(name="flag-unmatched", severity="error", text=__doc__, check=check, needs_order=False)

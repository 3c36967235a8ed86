"""A flag is used again while its last use may still be under way.

**Proves:** between cores, two sets of one flag are unordered, or two of its waits are, so a wait can take the other's
signal. Within a core, the flag is set again before it is waited for. That is an error if the two sets, or the two
waits, follow each other on their pipe. Otherwise it is a warning, since Huawei's msSanitizer lets such sets queue.

**Can miss:** nothing.

**Remedy:** report it to PyPTO with `auditor extract`.
"""

from functools import partial

import numpy as np

from auditor.algorithms.columns import Record
from auditor.kinds.program.evidence.words import signal_mark
from auditor.kinds.program.model.forms import Role, Scope
from auditor.kinds.program.rule import COMPILER_SYNCS, Argument, Code, ProgramRule, Suspect, Suspects

_EARLY_SET = "is set again before it is waited for"
_LOOSE_SETS = "is set twice, and nothing orders the two sets"
_LOOSE_WAITS = "is waited for twice, and nothing orders the two waits, so the later can take the earlier's signal"


def check(code: Code) -> Suspects:
    signals = code.signals
    is_again = (signals["role"] == Role.SET) & (signals["turn"] > 0) & (signals["own"] == signals["opposite"])
    again = np.flatnonzero(is_again)
    sets = signals.take(again - 1), signals.take(again)
    waits = signals.take(sets[0]["partner"]), signals.take(sets[1]["partner"])
    is_in_core = sets[0]["scope"] == Scope.CORE
    if len(early := np.flatnonzero(is_in_core & (sets[1]["step"] < waits[0]["step"]))):
        turns = code.turns_on_pipe(code.steps["role"] != Role.BARRIER)
        are_apart = np.all([turns[two[1]["step"]] - turns[two[0]["step"]] > 1 for two in (sets, waits)], axis=0)
        for row in early.tolist():
            yield _suspect(code, sets[0].record(row), sets[1].record(row), _EARLY_SET, bool(are_apart[row]))
    between = np.flatnonzero(~is_in_core & ~code.hangs[sets[0]["unit"]])
    for two, are_ordered, how in (
        (sets, code.order.are_in_order, _LOOSE_SETS),
        (waits, code.order.are_held_back, _LOOSE_WAITS),
    ):
        for row in between[~are_ordered(two[0]["step"][between], two[1]["step"][between])].tolist():
            yield _suspect(code, two[0].record(row), two[1].record(row), how)


def _suspect(code: Code, first: Record, second: Record, how: str, is_doubtful: bool = False) -> Suspect:
    argue = partial(_argument, code, first, second, how, is_doubtful)
    return Suspect((first["step"], second["step"]), argue, is_doubtful=is_doubtful)


def _argument(code: Code, first: Record, second: Record, how: str, is_doubtful: bool) -> Argument:
    return Argument(
        problem=f"The {code.form(first['step']).flags[first['nth']]} {how}: the second use needs a flag of its own.",
        marks=[signal_mark(code, second), signal_mark(code, first)],
        context=code.signals["step"][[first["partner"], second["partner"]]].tolist(),
        missing=None if how == _EARLY_SET else (first["step"], second["step"]),
        doubt="Huawei's msSanitizer lets sets queue that have other work between them" if is_doubtful else None,
        cause=None if is_doubtful else COMPILER_SYNCS,
        at_fault=None if is_doubtful else "PyPTO",
    )


RULE = ProgramRule(name="flag-reused", severity="error", text=__doc__, check=check)

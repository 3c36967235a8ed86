"""Which pass first shows a fault: its rule is run on ever earlier files, until the fault is gone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from auditor.errors import UnavailableError, UnreadableError
from auditor.kinds.graph.evidence.sites import Site, Sites
from auditor.kinds.graph.formats.passes import PassFile, Phase, Step, after
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.model.reader import read_function
from auditor.kinds.graph.rule import GraphRule, OpDetection


@dataclass(slots=True, eq=False)
class Blame:
    """The fault is in every file from `first` on, as `fault` in that one. It is not in `absent`."""

    rule: GraphRule
    fault: OpDetection
    site: Site
    first: PassFile
    absent: PassFile | None = None
    read_error: str | None = None

    @property
    def culprit(self) -> str | None:
        """The pass that brought the fault in, if the files on both of its sides are at hand."""
        is_one_pass = self.absent and self.first.phase == after(self.absent.phase.pass_name)
        return self.first.phase.pass_name if is_one_pass else None

    def sentence(self) -> str:
        if self.culprit:
            return f"it first shows {self.first.phase}, and is absent before that pass"
        if self.absent:
            return f"it first shows {self.first.phase}, and is absent {self.absent.phase}"
        if self.read_error:
            return f"it shows {self.first.phase}, and the file before that is unreadable ({self.read_error})"
        return f"it already shows {self.first.phase}, in the earliest file at hand"

    def evidence(self) -> dict[str, Any]:
        return {
            "pass": self.first.phase.pass_name,
            "phase": self.first.phase.side,
            "file": self.first.name,
            "absent_in": self.absent.name if self.absent else None,
            "introduced_by": self.culprit,
        }


def trace_back(blames: Sequence[Blame], earlier: Sequence[Step], phase: Phase) -> None:
    """One file is held at a time, and none is opened once every fault has its first."""
    for about, _, file in reversed(earlier):
        if not blames:
            return
        try:
            function = read_function(about, file, phase)
        except UnavailableError:
            raise  # the next scan may read it, and must not reuse this one's blame
        except UnreadableError as error:
            for blame in blames:
                blame.read_error = str(error)
            return
        sites = Sites(function)
        shown = {rule: _Shown(function, sites, rule) for rule in {blame.rule for blame in blames}}
        for blame in blames:
            if match := shown[blame.rule].match(blame):
                blame.first, (blame.fault, blame.site) = about, match
            else:
                blame.absent = about
        blames = [blame for blame in blames if not blame.absent]


class _Shown:
    """The faults of one rule in an earlier file."""

    def __init__(self, function: Function, sites: Sites, rule: GraphRule) -> None:
        found = [(fault, sites.of(fault)) for fault in rule.check(function)]
        self._ops = {op.magic for op in function.ops}
        self._by_op = {op.magic: match for match in found for op in match[0].culprits}
        self._by_site = {match[1]: match for match in found}

    def match(self, blame: Blame) -> tuple[OpDetection, Site] | None:
        """Ops keep their magics from pass to pass. Only where a pass made them anew does the site decide."""
        magics = [op.magic for op in blame.fault.culprits]
        if not magics and blame.fault.tensor is None:  # the whole function is at fault
            return next(iter(self._by_site.values()), None)
        if self._ops.isdisjoint(magics):
            return self._by_site.get(blame.site)
        return next((self._by_op[magic] for magic in magics if magic in self._by_op), None)

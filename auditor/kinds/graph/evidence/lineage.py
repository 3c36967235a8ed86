"""One cycle through all the files that show it, so that it is one cause with one pass to blame."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from auditor.errors import UnavailableError, UnreadableError
from auditor.kinds.graph.evidence.blame import Blame
from auditor.kinds.graph.evidence.sites import Site, Sites
from auditor.kinds.graph.formats.passes import Step
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.model.reader import read_function
from auditor.kinds.graph.rule import GraphRule, OpDetection


class _Marks(NamedTuple):
    """What a cycle is known by in another file."""

    magics: frozenset[int]
    lines: frozenset[tuple[str | None, int]]

    @classmethod
    def of(cls, fault: OpDetection) -> "_Marks":
        ops = fault.members or fault.culprits
        lines = frozenset((op.file, op.line) for op in ops if op.line)
        return cls(frozenset(op.magic for op in ops), lines or frozenset([(None, 0)]))


class _Cycles:
    """The cycles of one file, without the file."""

    def __init__(self, function: Function, rule: GraphRule) -> None:
        sites = Sites(function)
        found = [(_Marks.of(fault), sites.of(fault)) for fault in rule.check(function)][::-1]
        self._ops = {op.magic for op in function.ops}
        self._by_magic = {magic: site for marks, site in found for magic in marks.magics}
        self._by_line = {line: site for marks, site in found for line in marks.lines}

    def site_of(self, marks: _Marks) -> Site | None:
        """Ops keep their magics from pass to pass. Only where a pass made them anew do their lines decide."""
        if shared := marks.magics & self._by_magic.keys():
            return self._by_magic[min(shared)]
        lines = sorted(marks.lines, key=str)
        is_made_anew = self._ops.isdisjoint(marks.magics)
        return next((self._by_line[line] for line in lines if line in self._by_line and is_made_anew), None)


class Lineage:
    """The files of a function, as seen from the one at `index`.

    A cycle stays in every later file, and each of those asks where it began. So the search bisects.
    """

    def __init__(self, steps: Sequence[Step], index: int, rule: GraphRule) -> None:
        self._steps, self._index, self._rule = steps, index, rule
        self._cycles = cache(self._read)

    def follow(self, fault: OpDetection, site: Site) -> tuple[Site, Blame | None]:
        """The site that the cycle has in all its files, and the blame if there is an earlier file."""
        marks, steps = _Marks.of(fault), self._steps

        def site_in(at: int) -> Site | None:
            if at == self._index:
                return site
            cycles = self._cycles(at)
            return None if isinstance(cycles, UnreadableError) else cycles.site_of(marks)

        first = bisect_left(range(self._index), True, key=lambda at: site_in(at) is not None)
        blame = Blame(self._rule, fault, site, steps[first].about) if self._index else None
        if blame and first:
            if isinstance(before := self._cycles(first - 1), UnreadableError):
                blame.read_error = str(before)
            else:
                blame.absent = steps[first - 1].about
        anchors = [at for at, step in enumerate(steps) if at >= first and step.about.phase in self._rule.anchors]
        return next(filter(None, map(site_in, [*anchors, first])), site), blame

    def _read(self, at: int) -> _Cycles | UnreadableError:
        about, _, file = self._steps[at]
        try:
            return _Cycles(read_function(about, file, about.phase), self._rule)
        except UnavailableError:
            raise  # the next scan may read it, and must not reuse this one's blame
        except UnreadableError as error:
            return error.with_traceback(None)

"""One detection for each cause in each program."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property

import numpy as np
from msgspec import UNSET

from auditor.core.evidence import Evidence
from auditor.core.findings import Detection
from auditor.kinds.program.evidence.figure import Figures
from auditor.kinds.program.evidence.statements import Statements
from auditor.kinds.program.model.batch import Batch
from auditor.kinds.program.model.units import Program
from auditor.kinds.program.rule import Suspect

_Site = tuple[str | None, ...]


class Findings:
    def __init__(self, batch: Batch) -> None:
        self._batch, self._statements = batch, Statements(batch)
        self._figures = Figures(batch, self._statements)
        self._name = cache(self._statements.name)

    def of(self, suspects: Iterable[Suspect]) -> Iterator[tuple[Program, Detection]]:
        """A cause is in doubt only if all of its suspects are. The first of the others is its witness."""
        witnesses: dict[tuple[int, _Site], Suspect] = {}
        alike: dict[tuple[int, _Site], set[tuple[int, ...]]] = {}
        for suspect in suspects:
            site = *sorted(map(self._name, suspect.steps)), suspect.detail
            known = witnesses.setdefault(cause := (self._program_of[suspect.steps[0]], site), suspect)
            if (suspect.is_doubtful, suspect.steps) < (known.is_doubtful, known.steps):
                witnesses[cause] = suspect
            alike.setdefault(cause, set()).add(suspect.steps)
        for cause, witness in witnesses.items():
            yield self._batch.units[cause[0]].program, self._detection(witness, cause[1], len(alike[cause]))

    @cached_property
    def _program_of(self) -> list[int]:
        """For each step, the first unit of its program."""
        firsts: dict[Program, int] = {}
        of_units = np.array([firsts.setdefault(unit.program, at) for at, unit in enumerate(self._batch.units)])
        return of_units[self._batch.steps["unit"]].tolist()

    def _detection(self, suspect: Suspect, site: _Site, occurrences: int) -> Detection:
        argument, unit = suspect.argue(), self._batch.units[self._batch.steps["unit"][suspect.steps[0]]]
        figure = self._figures.of(argument)
        evidence = Evidence(
            problem=argument.problem,
            doubt=argument.doubt or UNSET,
            cause=argument.cause or UNSET,
            remedy=argument.remedy,
            figure=figure,
            details={
                "at_fault": argument.at_fault,
                "chip": unit.program.chip,
                "leaves": [str(leaf.hash) for leaf in unit.parts],
            },
        )
        return Detection(
            site=site,
            evidence=evidence,
            is_doubtful=suspect.is_doubtful,
            tasks=[figure.steps[row]["op"] for row in figure.marked],
            occurrences=occurrences,
            tensor=argument.tensor,
            function=unit.name,
            source=figure.steps[figure.marked[0]]["source"],
        )

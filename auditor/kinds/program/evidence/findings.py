"""One detection for each cause in each program."""

from collections.abc import Iterable, Iterator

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

    def of(self, suspects: Iterable[Suspect]) -> Iterator[tuple[Program, Detection]]:
        """A cause is in doubt only if all of its suspects are. The first of the others is its witness."""
        causes: dict[tuple[Program, _Site], dict[tuple[int, ...], Suspect]] = {}
        for suspect in sorted(suspects, key=lambda suspect: (suspect.is_doubtful, suspect.steps)):
            program = self._batch.units[self._batch.steps["unit"][suspect.steps[0]]].program
            site = *sorted(map(self._statements.name, suspect.steps)), suspect.detail
            causes.setdefault((program, site), {}).setdefault(suspect.steps, suspect)
        for (program, site), alike in causes.items():
            yield program, self._detection(next(iter(alike.values())), site, len(alike))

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

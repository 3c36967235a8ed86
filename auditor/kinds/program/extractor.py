"""One leaf or wrap of a program."""

from collections.abc import Iterator

from auditor.core.extractor import Cut, Extractor, Files
from auditor.core.findings import Finding
from auditor.kinds.program.model.units import Program, Unit
from auditor.kinds.program_file import PROGRAM
from auditor.kinds.program_file.cutting import ProgramCutter
from auditor.kinds.program_file.schema import Document
from auditor.kinds.pypto_aliases import PyptoAliases


class ProgramExtractor(Extractor):
    def cuts(self, finding: Finding) -> Iterator[Cut]:
        """No key names the chip, so a finding that holds on one chip alone may need other code that shows it."""
        file, details = self.trace.files[PROGRAM], finding.evidence.details
        cutter, own = ProgramCutter(file), details["leaves"]
        holds = "one wrap" if len(own) > 1 else "one leaf"
        yield Cut({PROGRAM: cutter.cut(own)}, holds)
        units = Program(Document(cutter.functions)).units()
        telling = (unit for unit in units if Program(Document(unit.parts)).chip == details["chip"])
        if details["chip"] and (smallest := min(telling, key=_size, default=None)):
            yield Cut(
                {PROGRAM: cutter.cut([*own, str(smallest.parts[0].hash)])}, f"{holds}, and code that shows the chip"
            )
        yield Cut({PROGRAM: file.read()}, "the whole program")

    def anonymised(self, files: Files) -> Files:
        return {PROGRAM: PyptoAliases().document(files[PROGRAM])}


def _size(unit: Unit) -> int:
    return sum(len(leaf.operations_text) for leaf in unit.parts)

"""What a rule on runtime dumps consists of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.core.findings import Fault
from auditor.core.rule import Gap, Rule
from auditor.kinds.runtime.evidence.witness import Row
from auditor.kinds.runtime.formats.tables import TOPO, Table
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Dump

# Faults and gaps, each with the index of its dump in the batch.
Faults = Iterable[tuple[int, Fault | Gap]]


@dataclass(frozen=True, kw_only=True)
class RuntimeRule(Rule):
    """Damage to a table that it `reads`, or to `dyn_topo.txt`, keeps it from running to the end.

    Without `reads`, any damage does. `inapplicable` says why the rule is not for a dump, if it is not.

    Most rules `check` each sequence by itself. One that compares sequences, which can lie in different
    pieces, instead has to `collect` rows from each batch and then `conclude` from all of them.
    """

    reads: tuple[Table, ...] | None = None
    inapplicable: Callable[[Dump], str | None] = lambda dump: None
    check: Callable[[Batch], Faults] | None = None
    collect: Callable[[Batch], Operands | None] | None = None
    conclude: Callable[[Operands, Sequence[Dump]], Faults] | None = None

    def damage_in(self, dump: Dump) -> str | None:
        files = None if self.reads is None else {table.file for table in (TOPO, *self.reads)}
        return next((damage.reason for damage in dump.damage if files is None or damage.file in files), None)

    def may_report_on(self, dump: Dump) -> bool:
        return not self.inapplicable(dump) and not (self.argues_from_absence and self.damage_in(dump))


def without_memory_files(dump: Dump) -> str | None:
    return "the dump has no mem_* files" if dump.predates_memory_files else None


def fault_about(
    task: Row, site: tuple[str | int | None, ...], evidence: Evidence, /, **columns: Any
) -> tuple[int, Fault]:
    """A fault in the sequence of `task`, located at the first task of its evidence unless `columns` differ."""
    named = evidence.figure.tasks if isinstance(evidence.figure, Tasks) else []
    defaults = {
        "launch": task["launch"],
        "seq": task["seq"],
        "tasks": [one["task"] for one in named],
        "function": named[0]["function"] if named else None,
        "source": next((one["source"] for one in named if one["source"]), None),
    }
    return task["dump_index"], Fault(site=site, evidence=evidence, **defaults | columns)

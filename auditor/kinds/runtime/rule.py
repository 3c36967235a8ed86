"""What a rule on runtime dumps consists of."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.core.findings import Detection
from auditor.core.rule import Gap, Rule
from auditor.core.tasks import Task
from auditor.kinds.runtime.evidence.witness import Row, Site, access_evidence, sites_of
from auditor.kinds.runtime.formats.tables import MEMORY, OVERVIEW, TOPO, WORKSPACE, Table
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.touches import with_tasks
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Dump

# Detections and gaps, each with the index of its dump in the batch.
Detections = Iterable[tuple[int, Detection | Gap]]
_MEMORY_FILES = MEMORY.file, WORKSPACE.file, OVERVIEW


@dataclass(frozen=True, kw_only=True)
class RuntimeRule(Rule):
    """Damage to `dyn_topo.txt`, a table that it `reads` or a file that it `also_reads` keeps it from finishing.

    Without `reads` it reads every table, but the `mem_*` files only if it is of the group `memory`. That group also
    needs the program. `inapplicable` says why the rule is not for a dump, if it is not.

    Most rules `check` each sequence by itself. One that compares sequences, which can lie in different
    pieces, instead has to `collect` something picklable, or None, from each batch and then `conclude` from all of it.

    Scratch that repeats is left out of a batch once each rule that `judges_scratch` finds nothing in a batch of just
    one copy of it.
    """

    judges_scratch: bool = True
    reads: tuple[Table, ...] | None = None
    also_reads: tuple[str, ...] = ()
    inapplicable: Callable[[Dump], str | None] = lambda dump: None
    check: Callable[[Batch], Detections] | None = None
    collect: Callable[[Batch], Any] | None = None
    conclude: Callable[[Sequence[Any], Sequence[Dump]], Detections] | None = None

    def needs(self, file: str) -> bool:
        if self.reads is None:
            return self.is_on_bytes or file not in _MEMORY_FILES
        return file in self.also_reads or any(file == one.file for one in (TOPO, *self.reads))

    @property
    def is_on_bytes(self) -> bool:
        return self.group == "memory"

    def damage_in(self, dump: Dump) -> str | None:
        return next((damage.reason for damage in dump.damage if self.needs(damage.file)), None)

    def may_report_on(self, dump: Dump) -> bool:
        return not self.inapplicable(dump) and not (self.argues_from_absence and self.damage_in(dump))


# Is given a row of the operands, its site and its evidence. It returns None where there is nothing to report.
Argue = Callable[[Row, Site, Task], Evidence | None]


def access_detections(batch: Batch, operands: Operands, argue: Argue) -> Detections:
    """`detections_by_site` for some of a batch's `real_operands`."""
    return detections_by_site(with_tasks(batch, operands), batch.dumps, argue) if len(operands) else ()


def detections_by_site(operands: Operands, dumps: Sequence[Dump], argue: Argue) -> Iterator[tuple[int, Detection]]:
    """One for each kernel site and sequence among rows that went through `with_tasks`.

    One whose evidence has a `doubt` is doubtful.
    """
    site_of, sites = sites_of(operands, dumps)
    rows = operands.rows.with_columns(site=site_of)
    alike = rows.groups("dump_index", "launch", "seq", "site", "use")
    for row in rows.take(alike.firsts).with_columns(count=alike.count_distinct(rows["task"])).records():
        site = sites[row["site"]]
        if evidence := argue(row, site, access_evidence(dumps[row["dump_index"]], operands, row, site)):
            columns = {"occurrences": row["count"], "slot": site.slot, "tensor": site.tensor}
            yield detection_about(row, site.terms, evidence, is_doubtful=bool(evidence.doubt), **columns)


def detection_about(
    task: Row, site: tuple[str | int | None, ...], evidence: Evidence, /, **columns: Any
) -> tuple[int, Detection]:
    """A fault in the sequence of `task`, located at the first task of its evidence unless `columns` differ."""
    named = evidence.figure.tasks if isinstance(evidence.figure, Tasks) else []
    defaults = {
        "launch": task["launch"],
        "seq": task["seq"],
        "tasks": [one["task"] for one in named],
        "function": named[0]["function"] if named else None,
        "source": next((one["source"] for one in named if one["source"]), None),
    }
    return task["dump_index"], Detection(site=site, evidence=evidence, **defaults | columns)

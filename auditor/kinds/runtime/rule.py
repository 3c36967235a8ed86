"""What a rule on runtime dumps consists of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from auditor.core import argument
from auditor.core.findings import Finding, Severity
from auditor.core.kind import Rule
from auditor.kinds.runtime.evidence.witness import Row
from auditor.kinds.runtime.formats.tables import Table
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Dump

# Findings, each with the index of the dump that it belongs to.
Findings = Iterable[tuple[int, Finding]]


@dataclass(frozen=True, kw_only=True)
class RuntimeRule(Rule):
    """A gap in one of the files that it `reads`, or in `dyn_topo.txt`, means that it did not run to the end.

    Most rules `check` each sequence by itself. One that compares sequences, which can lie in different
    pieces, instead has to `collect` rows from each batch and then `conclude` from all of them.
    """

    reads: tuple[Table, ...] = ()
    applies: Callable[[Dump], bool] = lambda dump: True
    check: Callable[[Batch], Findings] | None = None
    collect: Callable[[Batch], Operands | None] | None = None
    conclude: Callable[[Operands, Sequence[Dump]], Findings] | None = None


def has_memory_files(dump: Dump) -> bool:
    return not dump.predates_memory_files


def finding_about(
    rule: str, severity: Severity, task: Row, site: tuple[str | int | None, ...], evidence: Row, **columns: Any
) -> tuple[int, Finding]:
    """A finding in the sequence of `task`, located at the first task of its evidence unless `columns` differ."""
    named = evidence.get("tasks") or [{}]
    defaults = {
        "launch": task["launch"],
        "seq": task["seq"],
        "tasks": [one["task"] for one in evidence.get("tasks", ())],
        "function": named[0].get("function"),
        "source": next((one["source"] for one in named if one.get("source")), None),
    }
    message = argument.message(evidence)
    return task["dump_index"], Finding(
        rule=rule, severity=severity, site=site, message=message, evidence=evidence, **defaults | columns
    )

"""Steps on shared memory as evidence."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from auditor.core.tasks import Task, accessed_text
from auditor.kinds.runtime.evidence.witness import Row, Site, name_tensor, sites_of, task_evidence
from auditor.kinds.runtime.memory.ranks import Role, Steps
from auditor.kinds.runtime.model.dump import Dump

_VERBS = {Role.BIND: "makes", Role.SIGNAL: "signals on", Role.WAIT: "waits on", Role.READ: "reads"}


class Step(NamedTuple):
    row: Row
    site: Site
    task: Task


def described(steps: Steps, chosen: pl.Series, dumps: Sequence[Dump]) -> Iterator[Step]:
    if chosen.is_empty():
        return
    operands = steps.operands.take(chosen.to_numpy())
    site_of, sites = sites_of(operands, dumps)
    for row, site in zip(operands.rows.records(), map(sites.__getitem__, site_of), strict=True):
        dump = dumps[row["dump_index"]]
        task: Task = {**task_evidence(dump, row), "source": site.source}
        name_tensor(task, dump, row, site, operands.vectors[row["extent"]])
        task["does"] = f"{_VERBS[row['role']]} {accessed_text(task)}"
        yield Step(row, site, task)

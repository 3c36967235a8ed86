"""Two buffers of shared memory have one handle.

**Proves:** one launch makes two different shared tensors and gives them the same handle, so what is put into one
overwrites the other. A statement that runs again, in a later iteration, makes the same tensor.

**Can miss:** buffers that overlap under different handles. The extents of correct signal buffers overlap too.

**Remedy:** PyPTO hands out the handles, so report it with `auditor extract`.
"""

from collections.abc import Sequence
from itertools import groupby

import polars as pl

from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.kinds.runtime.evidence.ranks import Step, described
from auditor.kinds.runtime.evidence.witness import loop_label
from auditor.kinds.runtime.formats.tables import MEMORY
from auditor.kinds.runtime.memory.ranks import Collected, Role, Steps, collect_steps
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.rule import Detections, RuntimeRule, detection_about


def conclude(collected: Sequence[Collected], dumps: Sequence[Dump]) -> Detections:
    steps = Steps(collected)
    facts = steps.operands.rows.frame("root", "magic", "end").with_row_index("step")
    made = steps.of(Role.BIND).join(facts, on="step").filter(pl.col("end") > pl.col("base")).sort("run", "base", "step")
    made = made.filter(pl.struct("run", "base", "root", "magic").is_first_distinct())
    twice = described(steps, made.filter(pl.len().over("run", "base") > 1)["step"], dumps)
    for _, (first, *others) in groupby(twice, lambda step: (step.row["run"], step.row["base"])):
        dump = dumps[first.row["dump_index"]]
        if others := [other for other in others if not _is_one_statement(dump, first, other)]:
            second = others[0]
            evidence = Evidence(
                problem=f"Two shared tensors have the handle {first.row['base']:#x}, so they overwrite each other.",
                remedy="report it to PyPTO with `auditor extract`, which hands out the handles",
                figure=Tasks(tasks=[first.task, second.task]),
                details={"at_fault": "PyPTO"},
            )
            site = (*min(first.site.terms, second.site.terms), *max(first.site.terms, second.site.terms))
            columns = {"occurrences": len(others), "slot": second.site.slot, "tensor": second.site.tensor}
            yield detection_about(second.row, site, evidence, **columns)


def _is_one_statement(dump: Dump, first: Step, second: Step) -> bool:
    """As compiled for two unroll factors or branch paths of a loop."""
    roots = first.row["root"], second.row["root"]
    is_one_loop = roots[0] != roots[1] and loop_label(dump, roots[0]) == loop_label(dump, roots[1])
    return is_one_loop and first.site.source is not None and first.site.terms == second.site.terms


RULE = RuntimeRule(
    name="shared-memory-alias",
    severity="error",
    text=__doc__,
    category="ConcurrentWriteOverlap",
    argues_from_absence=False,
    group="memory",
    reads=(MEMORY,),
    judges_scratch=False,
    collect=collect_steps,
    conclude=conclude,
)

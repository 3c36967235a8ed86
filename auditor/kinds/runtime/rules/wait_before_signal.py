"""Every signal on a shared buffer follows a wait on it.

**Proves:** this rank sends no signal on the buffer until a wait on it has ended. If all ranks do the same, none ever
sends, and the kernel hangs. It is a warning, because the dump shows one rank, and another may signal first.

**Can miss:** a hang in a later round on the same buffer, and a wait for more signals than the ranks send.

**Remedy:** signal before the wait, or take the wait's result out of what the signal's `pred` depends on.
"""

from collections.abc import Sequence

import polars as pl

from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.core.tasks import accessed_text
from auditor.kinds.runtime.evidence.ranks import described
from auditor.kinds.runtime.formats.tables import MEMORY
from auditor.kinds.runtime.memory.ranks import Collected, Role, Steps, collect_steps
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.rule import Detections, RuntimeRule, detection_about

_BUFFER = "run", "base"


def conclude(collected: Sequence[Collected], dumps: Sequence[Dump]) -> Detections:
    steps = Steps(collected)
    signals = steps.of(Role.SIGNAL).with_columns(other="base")
    early = signals.join(steps.after(Role.WAIT, signals), on="step", how="anti")
    stuck = signals.join(early, on=_BUFFER, how="anti").group_by(_BUFFER).agg(signal=pl.col("step").min())
    stuck = stuck.join(steps.of(Role.WAIT).group_by(_BUFFER).agg(wait=pl.col("step").min()), on=_BUFFER).sort("wait")
    for wait, signal in zip(*(described(steps, stuck[side], dumps) for side in ("wait", "signal")), strict=True):
        evidence = Evidence(
            problem=f"Every signal on {accessed_text(wait.task)} follows a wait on it, "
            "so the kernel hangs if all ranks do the same.",
            doubt="the dump shows one rank, and another may signal first",
            remedy="signal before the wait, or take the wait's result out of what the signal's pred depends on",
            figure=Tasks(tasks=[wait.task, signal.task]),
        )
        yield detection_about(wait.row, wait.site.terms, evidence, slot=wait.site.slot, tensor=wait.site.tensor)


RULE = RuntimeRule(
    name="wait-before-signal",
    severity="warning",
    text=__doc__,
    group="memory",
    reads=(MEMORY,),
    judges_scratch=False,
    collect=collect_steps,
    conclude=conclude,
)

"""A task reads shared memory without waiting for the other ranks' data.

**Proves:** no `shmem_wait_until` comes before the read. Where this rank puts into that buffer, the other ranks are
taken to do the same, so a wait on a signal that it sends after none of those puts does not count. It is a
warning, because the dump shows one rank, and the task may read only what that rank put there.

**Can miss:** a wait for too few ranks or for the wrong tile, and a put that overwrites what another rank still reads.

**Remedy:** pass the result of `shmem_wait_until` to the read as its `pred`, and that of the put to the signal.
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


def conclude(collected: Sequence[Collected], dumps: Sequence[Dump]) -> Detections:
    steps = Steps(collected)
    reads = steps.of(Role.READ)
    waited = steps.after(Role.WAIT, reads.join(_announcing(steps), on=("run", "base")))
    for row, site, task in described(steps, reads.join(waited, on="step", how="anti")["step"].sort(), dumps):
        evidence = Evidence(
            problem=f"A read of {accessed_text(task)} follows no wait for the other ranks' data.",
            doubt="the dump shows one rank, and the task may read only what that rank put there",
            remedy="pass the result of shmem_wait_until to the read as its pred, and that of the put to the signal",
            figure=Tasks(tasks=[task]),
        )
        yield detection_about(row, site.terms, evidence, slot=site.slot, tensor=site.tensor)


def _announcing(steps: Steps) -> pl.DataFrame:
    """For each buffer that is read, as `base`, the `other` buffers on which a wait can mean that its data is there."""
    read = steps.of(Role.READ).select("run", "base").unique()
    sent = steps.after(Role.PUT, steps.of(Role.SIGNAL).join(read.rename({"base": "other"}), on="run"))
    sent = sent.select("run", base="other", other="base").unique()
    waits = read.join(steps.buffers(Role.WAIT), on="run")
    # This rank's own signals tell nothing about a buffer that it does not fill, or a signal that it never sends.
    unfilled = waits.join(steps.of(Role.PUT), on=("run", "base"), how="anti")
    unsent = waits.join(steps.buffers(Role.SIGNAL), on=("run", "other"), how="anti")
    return pl.concat([sent, unfilled, unsent]).unique()


RULE = RuntimeRule(
    name="shared-read-without-wait",
    severity="warning",
    text=__doc__,
    category="MissingDependency",
    group="memory",
    reads=(MEMORY,),
    judges_scratch=False,
    collect=collect_steps,
    conclude=conclude,
)

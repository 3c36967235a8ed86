"""What the rules that judge a whole launch have in common."""

from auditor.algorithms.arrays import Ints
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.model.batch import Batch, per_batch

# A buffer of a launch, whose number is called `run`.
BUFFER = "run", "base"


@per_batch
def launch_numbers(batch: Batch) -> Ints:
    """For each sequence, a number for its launch that is the same in every piece."""
    return batch.sequences["dump_index"] << 32 | batch.sequences["launch"]


def launches_of(batch: Batch, operands: Operands) -> Ints:
    return launch_numbers(batch)[operands["sequence"]]

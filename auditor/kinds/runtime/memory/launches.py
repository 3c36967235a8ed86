"""What the rules that judge a whole launch have in common."""

import numpy as np

from auditor.algorithms.arrays import Ints
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.model.batch import Batch, per_batch


@per_batch
def launch_numbers(batch: Batch) -> Ints:
    """For each sequence, a number for its launch that is the same in every piece."""
    return batch.sequences["dump_index"].to_numpy() << 32 | batch.sequences["launch"].to_numpy()


def launches_of(batch: Batch, operands: Operands) -> Ints:
    return launch_numbers(batch)[operands["sequence"]]


def repeating_launches(batch: Batch) -> set[int]:
    """Those with a repeated sequence, at which all addresses change. They cannot be judged as a whole."""
    return set(np.unique(launch_numbers(batch)[batch.sequences["epoch"].to_numpy() > 0]).tolist())

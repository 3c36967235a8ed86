"""What the rules that judge a whole launch have in common."""

from collections.abc import Iterable

import numpy as np

from auditor.algorithms.arrays import Ints, find
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.model.batch import Batch, per_batch


@per_batch
def launch_numbers(batch: Batch) -> Ints:
    """For each sequence, a number for its launch that is the same in every piece."""
    return batch.sequences["dump_index"] << 32 | batch.sequences["launch"]


def launches_of(batch: Batch, operands: Operands) -> Ints:
    return launch_numbers(batch)[operands["sequence"]]


def repeating_launches(batch: Batch) -> set[int]:
    """Those with a repeated sequence, at which all addresses change. They cannot be judged as a whole."""
    return set(launch_numbers(batch)[batch.sequences["epoch"] > 0].tolist())


def without_launches(operands: Operands, launches: Iterable[set[int]]) -> Operands:
    """The operands have the number of their launch as `run`."""
    return operands.where(find(np.array(sorted(set[int]().union(*launches)), np.int64), operands["run"]) < 0)

"""What one rank of a distributed kernel does with shared memory, and in which order.

A buffer is known by its handle. The dump does not say which rank an op addresses, so no bytes are compared.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl

from auditor.algorithms.dag import Graph
from auditor.kinds.runtime.formats.tables import SHARED_MEMORY
from auditor.kinds.runtime.memory.launches import launch_numbers
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.touches import with_tasks
from auditor.kinds.runtime.memory.uses import ops_on
from auditor.kinds.runtime.model.batch import Batch, per_batch
from auditor.kinds.runtime.model.dump import Dump


class Role(IntEnum):
    BIND = 0
    PUT = 1
    SIGNAL = 2
    WAIT = 3
    READ = 4


# By opcode and the operand's place. In any other place a shared tensor is only a token.
_ROLES = {
    ("BIND_TENSOR", 0): Role.BIND,
    ("SHMEM_PUT", 2): Role.PUT,
    ("SHMEM_STORE", 1): Role.PUT,
    ("SHMEM_SIGNAL", 1): Role.SIGNAL,
    ("SHMEM_WAIT_UNTIL", 1): Role.WAIT,
    ("SHMEM_GET", 1): Role.READ,
    ("SHMEM_LOAD", 1): Role.READ,
    ("COPY_IN", 0): Role.READ,
}
_OPERAND = "dump_index", "leaf_hash", "write", "ordinal"


class Collected(NamedTuple):
    """`steps` are rows with a `role` and the `run` of their launch.

    `earlier` has, for a `step`, the `role` and `base` of each put or wait that precedes it in its sequence.
    """

    steps: Operands
    earlier: pl.DataFrame


@per_batch
def collect_steps(batch: Batch) -> Collected | None:
    rows = batch.accesses.where(batch.accesses["base"] & SHARED_MEMORY > 0)
    if not len(rows):
        return None
    rows = rows.with_columns(leaf_hash=batch.tasks["leaf_hash"][rows["node"]])
    operands = rows.groups(*_OPERAND)
    roles = [_roles(batch.dumps[at], *operand) for at, *operand in rows.take(operands.firsts).tuples(*_OPERAND)]
    has_role = np.array([[role in own for role in Role] for own in roles])[operands.number]
    row, role = np.nonzero(has_role)
    if not len(row):
        return None
    rows = rows.take(row).with_columns(role=role).distinct("node", "role", "base", "magic")
    steps = Operands(rows.with_columns(run=launch_numbers(batch)[rows["sequence"]]), batch.vectors)
    return Collected(with_tasks(batch, steps).compact(), _earlier(batch, steps))


def _roles(dump: Dump, leaf_hash: int, writes: bool, ordinal: int) -> set[Role | None]:
    """Of the outputs only a binding's is the buffer itself."""
    leaf = dump.program.leaf(leaf_hash) if dump.program else None
    roles = {_ROLES.get((op.opcode, place)) for op, place in ops_on(leaf, writes, ordinal)} if leaf else set()
    return roles & {Role.BIND} if writes else roles


def _earlier(batch: Batch, steps: Operands) -> pl.DataFrame:
    """All puts or waits on one buffer get a common predecessor, so that one question asks about any of them."""
    frame = steps.rows.frame("sequence", "node", "role", "base").with_row_index("step")
    sources = frame.filter(pl.col("role").is_in([Role.PUT, Role.WAIT]))
    sources = sources.with_columns(origin=len(batch.tasks) - 1 + pl.struct("sequence", "role", "base").rank("dense"))
    edges = batch.edges.where(batch.edges["target"] >= 0)
    graph = Graph(
        len(batch.tasks) + len(sources),
        np.append(edges["node"], sources["origin"].to_numpy()),
        np.append(edges["target"], sources["node"].to_numpy()),
    )
    asking = frame.filter(pl.col("role").is_in([Role.SIGNAL, Role.READ])).select("step", "sequence", "node")
    pairs = asking.join(sources.drop("step", "node").unique(), on="sequence")
    is_before = graph.reaches(pairs["origin"].to_numpy().astype(np.int64), pairs["node"].to_numpy())
    return pairs.filter(is_before).select("step", "role", "base")


class Steps:
    """What all pieces collected. `table` has each row of `operands` as its `step`, `run`, `seq`, `role` and `base`."""

    def __init__(self, collected: Sequence[Collected]) -> None:
        self.operands = Operands.concat([one.steps for one in collected])
        self.table = self.operands.rows.frame("run", "seq", "role", "base").with_row_index("step")
        self._earlier = pl.concat(_renumbered(collected))

    def of(self, role: Role) -> pl.DataFrame:
        return self.table.filter(role=role).drop("role")

    def after(self, role: Role, steps: pl.DataFrame) -> pl.DataFrame:
        """Those of the `steps` before which something in this role happens to the buffer in their column `other`."""
        near = self._earlier.filter(role=role).select("step", other="base", is_near=True)
        firsts = self.of(role).group_by("run", other="base").agg(first=pl.col("seq").min())
        joined = steps.join(near, on=("step", "other"), how="left").join(firsts, on=("run", "other"))
        return joined.filter(pl.col("is_near") | (pl.col("first") < pl.col("seq"))).select(steps.columns)

    def buffers(self, role: Role) -> pl.DataFrame:
        """The `run` and, as `other`, the handle of each buffer that has a step in this role."""
        return self.of(role).select("run", other="base").unique()


def _renumbered(collected: Sequence[Collected]) -> Iterator[pl.DataFrame]:
    first = 0
    for steps, earlier in collected:
        yield earlier.with_columns(pl.col("step") + first)
        first += len(steps)

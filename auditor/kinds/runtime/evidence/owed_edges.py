"""Races that are errors although the read is only a bound.

The stitcher goes by the logged rows. So where an exact write and a later read of a slot that it tracks overlap as
logged, it owed them an edge, whichever part of its box the reader really touches.
"""

import numpy as np
from msgspec.structs import replace

from auditor.algorithms.arrays import Bools
from auditor.algorithms.groups import grouped
from auditor.kinds.runtime.evidence.causes import LOST_AFTER_WRITE, Side, proved_cause
from auditor.kinds.runtime.evidence.witness import sites_of
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.races import Races
from auditor.kinds.runtime.memory.uses import Use
from auditor.kinds.runtime.model.batch import Batch


def with_owed_edges(batch: Batch, races: Races) -> Races:
    operands, pairs = races.operands, races.pairs
    if pairs["is_certain"].all():
        return races
    (a, b), (writes, use) = pairs.arrays("a", "b"), operands.rows.arrays("write", "use")
    is_owed = ~pairs["is_certain"] & writes[a] & (use[a] == Use.PLAIN) & ~writes[b] & (use[b] < Use.UNKNOWN)
    for holds in (_overlap_as_logged, _would_be_lost_edges):
        if is_owed.any():
            is_owed[is_owed] = holds(batch, operands.take(a[is_owed]), operands.take(b[is_owed]))
    doubts = pairs["doubt"].copy()
    doubts[is_owed] = None
    return replace(
        races, pairs=pairs.with_columns(is_owed=is_owed, is_certain=pairs["is_certain"] | is_owed, doubt=doubts)
    )


def _overlap_as_logged(batch: Batch, writes: Operands, reads: Operands) -> Bools:
    vectors = batch.vectors
    write, read = (
        batch.accesses.take(side.rows.find_in(batch.accesses, "node", "write", "ordinal")) for side in (writes, reads)
    )
    lows = [vectors.matrix[side["offset"]] for side in (write, read)]
    highs = [low + vectors.matrix[side["shape"]] for low, side in zip(lows, (write, read), strict=True)]
    is_padding = np.arange(vectors.matrix.shape[1]) >= vectors.lengths[read["extent"], None]
    meet = ((np.maximum(*lows) < np.minimum(*highs)) | is_padding).all(axis=1)
    is_read_whole = ~lows[1].any(axis=1) & (read["shape"] == read["extent"])
    return np.where(write["extent"] == read["extent"], meet, is_read_whole)


def _would_be_lost_edges(batch: Batch, writes: Operands, reads: Operands) -> Bools:
    """Pairs that differ in nothing that a cause rests on are judged once."""
    (write_site, write_sites), (read_site, read_sites) = (sites_of(side, batch.dumps) for side in (writes, reads))
    facts = [side[name] for side in (writes, reads) for name in ("root", "magic", "base", "end", "extent", "overruns")]
    alike = grouped(writes["sequence"], write_site, read_site, writes["instance"] == reads["instance"], *facts)
    models = zip(*(side.rows.take(alike.firsts).records() for side in (writes, reads)), alike.firsts, strict=True)
    causes = [
        proved_cause(
            batch.dumps[write["dump_index"]],
            Side(write, write_sites[write_site[at]]),
            Side(read, read_sites[read_site[at]]),
        )
        for write, read, at in models
    ]
    return np.array([cause is LOST_AFTER_WRITE for cause in causes])[alike.number]

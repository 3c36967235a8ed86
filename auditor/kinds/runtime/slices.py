"""Who touches a slice of a tensor, and which of them race. The search for races is the rules' own."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from auditor.algorithms.arrays import Bools, marks, offsets
from auditor.algorithms.columns import Columns
from auditor.algorithms.geometry import shared_nibbles
from auditor.algorithms.groups import grouped
from auditor.core.order import Record
from auditor.core.slices import Accesses, Conflicts, Slice, Touches
from auditor.kinds.runtime.evidence.owed_edges import with_owed_edges
from auditor.kinds.runtime.evidence.witness import Site, access_evidence, sites_of
from auditor.kinds.runtime.formats.lists import Lists
from auditor.kinds.runtime.memory.operands import VECTORS, Operands
from auditor.kinds.runtime.memory.races import (
    PARTNERS_PER_ACCESS,
    Races,
    find_races,
    with_whole_conversions,
)
from auditor.kinds.runtime.memory.scratch import without_repeated_scratch
from auditor.kinds.runtime.memory.tensors import TENSOR
from auditor.kinds.runtime.memory.touches import program_gaps, real_operands, with_sizes, with_tasks
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.rules import cross_sequence_overlap

# Of one piece. So every pair is found among 2,000 accesses, even if all of them race.
MOST_PAIRS = 4_000_000
_PARALLEL = "the dump does not mark which sequences are iterations of a parallel loop"


@dataclass
class SliceSearch:
    """Is shown the pieces of one dump in turn. A tensor `is_found` only if it has a real access."""

    wanted: Slice
    note_gaps: Callable[[Iterable[str]], None]
    is_listed: bool = False
    is_found: bool = False
    _parallel: list[cross_sequence_overlap.Collected] = field(default_factory=list)
    _sites: dict[tuple[object, ...], Site] = field(default_factory=dict)

    @property
    def names(self) -> set[str]:
        """Of all the tensors so far."""
        return set(filter(None, map(_name, self._sites.values())))

    def within(self, batch: Batch, sequences: list[int]) -> Touches:
        if not len(tensors := self._named_tensors(batch)):
            return Touches()
        self.is_listed = True
        if not tensors["is_scratch"].any():
            batch = without_repeated_scratch(batch, [])
        self.note_gaps(gap.reason for _, gap in program_gaps(batch))
        operands = real_operands(batch)
        operands = operands.where(marks(len(batch.sequences), np.array(sequences))[operands["sequence"]])
        operands = self._near_the_tensor(batch, operands, tensors)
        if not len(operands):
            return Touches()
        self.is_found = True
        is_touching, is_on_tensor = _touching(operands, self.wanted)
        if not is_touching.any():
            return Touches()
        if seen := cross_sequence_overlap.collect(batch):
            own = seen.accesses.rows.find_in(operands.rows.where(is_on_tensor), "node", "write", "ordinal") >= 0
            self._parallel += [seen._replace(accesses=seen.accesses.where(own))] * bool(own.any())

        searched = operands.with_columns(place=np.arange(len(operands)))
        searched = searched.where(with_whole_conversions(operands, is_touching))
        searched = searched.in_regions(searched.rows.groups("sequence", "arena").number)
        partners = _partners(len(searched))
        races = find_races(searched, batch.graph, batch.leaders, batch.dumps, lambda suspects: suspects, partners)
        first, second, doubts = self._conflicts(with_owed_edges(batch, races), partners)
        first, second = (races.operands["place"][side] for side in (first, second))
        is_kept = is_touching[first] & is_touching[second] & (is_on_tensor[first] | is_on_tensor[second])
        first, second = first[is_kept], second[is_kept]

        # Other tensors that had these addresses for a while are listed only if they race with this one.
        is_listed = is_on_tensor | marks(len(operands), np.append(first, second))
        listed, place = operands.where(is_listed), np.cumsum(is_listed) - 1
        buffers, describe = listed.rows.groups("sequence", "base").number, _describer(listed, batch.dumps)
        accesses = Accesses(batch.graph, listed["node"], listed["task"], buffers, listed["write"], describe)
        return accesses.touches(Conflicts(place[first], place[second], np.array(doubts, object)[is_kept].tolist()))

    def between_sequences(self, dump: Dump) -> Touches:
        if not self._parallel:
            return Touches()
        partners = _partners(sum(len(one.accesses) for one in self._parallel))
        races = cross_sequence_overlap.races_between(self._parallel, [dump], partners)
        first, second, doubts = self._conflicts(races, partners)
        conflicts = Conflicts(first, second, [doubt or _PARALLEL for doubt in doubts])
        return Touches(conflicts=conflicts.told(_describer(races.operands, [dump])))

    def _named_tensors(self, batch: Batch) -> Columns:
        """The tensors of roots to which the name leads. Each is looked up once, however many pieces have it."""
        models = batch.accesses.distinct(*TENSOR)
        tensors = models.tuples(*TENSOR)
        if len(fresh := models.where(np.array([tensor not in self._sites for tensor in tensors], np.bool_))):
            site_of, sites = sites_of(with_tasks(batch, Operands(fresh, batch.vectors)), batch.dumps)
            self._sites.update(zip(fresh.tuples(*TENSOR), map(sites.__getitem__, site_of), strict=True))
        name, number, own = self.wanted.tensor, self.wanted.number, map(self._sites.__getitem__, tensors)
        return models.where(
            np.array([name in (_name(one), one.subject) or number in one.slots for one in own], np.bool_)
        )

    def _near_the_tensor(self, batch: Batch, operands: Operands, tensors: Columns) -> Operands:
        """All that may share a byte with the buffers of these tensors. Another root may use another name."""
        if not (is_named := operands.rows.find_in(tensors, *TENSOR) >= 0).any():
            return operands.where(is_named)
        # The workspace is recycled between sequences, while an argument lasts for its launch.
        sequence, launch = operands["sequence"], batch.sequences.groups("launch", "epoch").number
        lifetime = np.where(operands["is_made_up"], -1 - launch[sequence], sequence)
        operands = operands.with_columns(is_named=is_named).in_regions(grouped(lifetime, operands["arena"]).number)
        return with_sizes(with_tasks(batch, operands.where(operands.sharing("region", is_named))), batch.dumps)

    def _conflicts(self, races: Races, partners: int) -> Conflicts:
        """One for each two tasks and what they do, and a certain one if there is any."""
        if not len(pairs := races.pairs):
            return Conflicts(pairs["a"], pairs["b"], [])
        if np.bincount(np.append(pairs["a"], pairs["b"])).max() >= partners:
            self.note_gaps([f"only {partners:,} rivals of each access were sought; narrow the slice, or give --seq"])
        deed = races.operands.rows.groups("launch", "seq", "task", "write").number
        order = np.argsort(~pairs["is_certain"], kind="stable")
        pairs = pairs.take(np.sort(order[grouped(deed[pairs["a"][order]], deed[pairs["b"][order]]).firsts]))
        return Conflicts(pairs["a"], pairs["b"], pairs["doubt"].tolist())


def _name(site: Site) -> str:
    """A tensor with no name and no known slot goes by what it is, such as scratch."""
    if site.tensor and not site.is_view:
        return site.tensor
    return f"slot {min(site.slots)}" if site.slots else site.subject


def _partners(accesses: int) -> int:
    return max(PARTNERS_PER_ACCESS, min(accesses, MOST_PAIRS // accesses))


def _describer(operands: Operands, dumps: list[Dump]) -> Callable[[int], Record]:
    @cache
    def describe(place: int) -> Record:
        row, (site_of, sites) = operands.rows.record(place), all_sites()
        return {"launch": row["launch"], **access_evidence(dumps[0], operands, row, sites[site_of[place]])}

    all_sites = cache(lambda: sites_of(operands, dumps))
    return describe


def _touching(operands: Operands, wanted: Slice) -> tuple[Bools, Bools]:
    """Which touch a byte of the slice, and which of those are on the tensor's own buffer. A reshaped view counts."""
    buffers = operands.rows.groups("region", "base", "end")
    if not wanted.axes:  # a name alone also asks for what overruns the tensor
        return np.ones(len(operands), np.bool_), buffers.having(operands["is_named"])[buffers.number]
    models = np.flatnonzero(operands["is_named"])
    models = models[grouped(buffers.number[models]).firsts]
    rows = operands.rows.with_columns(place=np.arange(len(operands))).frame("region", "place")
    place, named = rows.join(rows[models], on="region")["place", "place_right"].to_numpy().T
    layouts, number = np.unique(operands["extent"][named], return_inverse=True)
    vectors = [vector for code in layouts for vector in (*wanted.box(operands.vectors[code]), operands.vectors[code])]
    kept = np.flatnonzero(np.array([all(shape) for shape in vectors[1::3]])[number])
    if len(kept):
        lists = Lists(offsets(np.array(list(map(len, vectors)))), np.concatenate(vectors).astype(np.int64))
        codes = {name: 3 * number[kept] + at for at, name in enumerate(VECTORS)}
        views = Operands.concat(
            [operands, Operands(operands.rows.take(named[kept]).with_columns(**codes), lists)]
        ).views
        kept = kept[shared_nibbles(views.take(place[kept]), views.take(np.arange(len(kept)) + len(rows)))[1] > 0]
    place, named = place[kept], named[kept]
    return marks(len(rows), place), marks(len(rows), place[buffers.number[place] == buffers.number[named]])
